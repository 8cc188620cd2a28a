/* Casts between dtypes. */
#if defined __GNUC__ && !defined __clang__
#pragma GCC optimize("no-trapping-math") /* or a conversion under a condition stays scalar */
#endif

#include "cast_rules.h"
#include "record.h"

#define ISA_BODY "plugins/math/cast_loops.h"
#include "plugins/common/each_isa.h"

typedef void cast_blocks_fn(const struct cast_job *job, char *to, const char *from, int64_t blocks);

struct cast_task {
  struct cast_job job;
  cast_blocks_fn *cast_blocks;
};

static stitch_status cast_tile(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  const struct cast_task *task = args;
  const struct cast_job *job = &task->job;
  int64_t begin = (int64_t)tile * TILE_ELEMENTS, count = min_i64(job->count - begin, TILE_ELEMENTS);
  char *to = (char *)job->to + begin * job->to_unit;
  const char *from = (const char *)job->from + begin * job->from_unit;
  task->cast_blocks(job, to, from, count / CAST_BLOCK);

  int64_t left = count % CAST_BLOCK, done = count - left;
  if (left == 0) return STITCH_OK;
  _Alignas(8) char last_from[8 * CAST_BLOCK] = {0}, last_to[8 * CAST_BLOCK];
  memcpy(last_from, from + done * job->from_unit, left * job->from_unit);
  task->cast_blocks(job, last_to, last_from, 1);
  memcpy(to + done * job->to_unit, last_to, left * job->to_unit);
  return STITCH_OK;
}

stitch_status record_cast(const stitch_call *call, stitch_recorder *recorder, const DLTensor *to,
                          const DLTensor *from) {
  static cast_blocks_fn *const variants[ISA_COUNT] = ISA_VARIANTS(cast_blocks);
  struct cast_job job = {.to = to->data,
                         .from = from->data,
                         .count = stitch_elements(to),
                         .to_dtype = stitch_dtype_from_dlpack(to->dtype),
                         .from_dtype = stitch_dtype_from_dlpack(from->dtype),
                         .to_unit = to->dtype.bits / 8,
                         .from_unit = from->dtype.bits / 8};
  if (on_cuda(call))
    return record_kernel(recorder, "math_cast", grid_for(job.count, BLOCK_THREADS), &job,
                         sizeof job);
  struct cast_task task = {job, variants[isa_of(call)]};
  return recorder->task(
      recorder, STITCH_TASK(.run = cast_tile, .args = &task, .args_bytes = sizeof task,
                            .tiles = ceil_div(job.count, TILE_ELEMENTS),
                            .cost_ns = 30 + (min_i64(job.count, TILE_ELEMENTS) >> isa_of(call))));
}
