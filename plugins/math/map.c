/* Elementwise formulas, with broadcasting. */
#include "record.h"

#define ISA_BODY "plugins/math/map_loops.h"
#include "plugins/common/each_isa.h"

static const struct {
  stitch_task_fn *task[ISA_COUNT];
  const char *kernel;
  int inputs, cost;
} formulas[FORMULA_COUNT] = {
#define X(name, inputs, cost, expression) {ISA_VARIANTS(map_##name), "math_" #name, inputs, cost},
    FORMULAS(X)
#undef X
};

enum { CHUNK = 1024 };

struct broadcast_task {
  struct broadcast_job job;
  stitch_task_fn *compact;
};

static stitch_status broadcast_tile(const void *args, size_t tile, size_t worker,
                                    stitch_error *error) {
  const struct broadcast_task *task = args;
  const struct map_job *whole = &task->job.map;
  int inputs = formulas[whole->formula].inputs;
  int64_t begin = (int64_t)tile * TILE_ELEMENTS, end = min_i64(begin + TILE_ELEMENTS, whole->count);
  _Alignas(64) float buffers[MAP_INPUTS][CHUNK];
  struct map_job chunk = *whole;
  for (int64_t at = begin; at < end; at += CHUNK) {
    chunk.out = whole->out + at;
    chunk.count = min_i64(end - at, CHUNK);
    for (int input = 0; input < inputs; input++)
      chunk.in[input] =
          compact_floats(whole->in[input], &task->job.walk[input], at, chunk.count, buffers[input]);
    task->compact(&chunk, 0, worker, error);
  }
  return STITCH_OK;
}

struct walk broadcast_walk(const DLTensor *tensor, const DLTensor *to) {
  struct walk walk = walk_line(1, 1);
  for (int axis = to->ndim - 1, own = tensor->ndim - 1; axis >= 0; axis--, own--)
    walk_add(&walk, to->shape[axis], own < 0 || tensor->shape[own] == 1 ? 0 : tensor->strides[own]);
  return walk;
}

static void bind(struct map_job *job, const struct map *map) {
  job->out = map->out;
  job->k = map->k;
  for (int input = 0; input < formulas[map->formula].inputs; input++)
    job->in[input] = map->in[input]->data;
}

static stitch_status record_task(const stitch_call *call, stitch_recorder *recorder,
                                 const struct map_job *job, stitch_task_fn *run, size_t bytes,
                                 int64_t extra_ns) {
  int64_t vectors = ceil_div(min_i64(job->count, TILE_ELEMENTS), 4 << isa_of(call));
  return recorder->task(
      recorder, STITCH_TASK(.run = run, .args = job, .args_bytes = bytes,
                            .tiles = ceil_div(job->count, TILE_ELEMENTS),
                            .cost_ns = 2 + extra_ns + vectors * formulas[job->formula].cost / 10));
}

static stitch_status record_broadcast(const stitch_call *call, stitch_recorder *recorder,
                                      const struct map *map, const struct map_job *job) {
  struct broadcast_task task = {.job.map = *job,
                                .compact = formulas[map->formula].task[isa_of(call)]};
  for (int input = 0; input < formulas[map->formula].inputs; input++)
    task.job.walk[input] = broadcast_walk(map->in[input], map->shape);
  if (on_cuda(call))
    return record_kernel(recorder, "math_broadcast", grid_for(job->count, BLOCK_THREADS), &task.job,
                         sizeof task.job);
  return record_task(call, recorder, &task.job.map, broadcast_tile, sizeof task,
                     30 + min_i64(job->count, TILE_ELEMENTS) / 12);
}

stitch_status record_map(const stitch_call *call, stitch_recorder *recorder,
                         const struct map *map) {
  struct map_job job = {.count = map->shape ? stitch_elements(map->shape) : 0,
                        .formula = map->formula};
  bind(&job, map);
  int inputs = formulas[map->formula].inputs;
  for (int input = 0; input < inputs; input++)
    if (map->shape && stitch_elements(map->in[input]) != job.count)
      return record_broadcast(call, recorder, map, &job);
  if (on_cuda(call))
    return record_kernel(recorder, formulas[map->formula].kernel,
                         grid_for(job.count, BLOCK_THREADS * THREAD_ELEMENTS), &job, sizeof job);
  return record_task(call, recorder, &job, formulas[map->formula].task[isa_of(call)],
                     offsetof(struct map_job, in) + inputs * sizeof job.in[0], 0);
}

stitch_status update_map(stitch_recorder *recorder, const struct map *map) {
  struct map_job *job = recorder->edit_args(recorder, 0);
  if (!job) return STITCH_RECORD_AGAIN;
  bind(job, map);
  return STITCH_OK;
}
