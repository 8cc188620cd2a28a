/* Reductions over any set of axes. How the work is split depends on the shape alone, so the threads
 * and the order of tiles cannot change a sum. */
#include "record.h"

enum { LANES = 32, FEW_LANES = 16, ARGMAX_BLOCK = 64, COLUMNS = 512, CHUNK = 2048 };

/* Neighbouring outputs that are reduced together. */
struct columns {
  double value[COLUMNS];
  int64_t index[COLUMNS];
};

struct loops {
  /* Takes `count` elements into one output; the first has the index `first`. */
  void (*along)(struct partial *partial, const float *x, int64_t count, int64_t first);
  /* Takes one element, of the given index, into each of `count` outputs. */
  void (*across)(struct columns *columns, const float *x, int64_t count, int64_t index);
};

#define ISA_BODY "plugins/math/reduce_loops.h"
#include "plugins/common/each_isa.h"

/* The fewest elements in a part, and the most parts in a job. They bound the scratch. */
enum { CPU_SHORTEST_PART = 128, CPU_PARTIALS = 1 << 14 };
enum { CUDA_SHORTEST_PART = 32, CUDA_PARTIALS = 1 << 18 };

struct reduce_task {
  struct reduce_job job;
  const struct loops *loops;
};

/* One part of a range of outputs. */
struct share {
  int64_t part, begin, end;
  int64_t output, output_end;
};

/* Whether to go along one output at a time, rather than across several: whichever reads longer
 * runs. */
static bool runs_along(const struct reduce_job *job) {
  return (job->reduced.stride[0] == 1 || job->kept.size[0] < 8) &&
         job->length >= min_i64(job->outputs, 16);
}

static void reduce_along(const struct reduce_task *task, struct share share) {
  const struct reduce_job *job = &task->job;
  _Alignas(64) float buffer[CHUNK];
  for (int64_t output = share.output; output < share.output_end; output++) {
    const float *in = job->in + walk_offset(&job->kept, output);
    struct partial partial = partial_none(job->reduction);
    for (int64_t at = share.begin; at < share.end; at += CHUNK) {
      int64_t count = min_i64(share.end - at, CHUNK);
      task->loops->along(&partial, compact_floats(in, &job->reduced, at, count, buffer), count, at);
    }
    partial_store(job, output, share.part, job->parts, partial);
  }
}

static void reduce_across(const struct reduce_task *task, struct share share) {
  const struct reduce_job *job = &task->job;
  _Alignas(64) struct columns columns;
  _Alignas(64) float buffer[COLUMNS];
  for (int64_t output = share.output; output < share.output_end; output += COLUMNS) {
    int64_t width = min_i64(share.output_end - output, COLUMNS);
    for (int64_t at = 0; at < width; at++)
      columns.value[at] = partial_none(job->reduction).value, columns.index[at] = 0;
    for (int64_t at = share.begin; at < share.end; at++) {
      const float *in = job->in + walk_offset(&job->reduced, at);
      task->loops->across(&columns, compact_floats(in, &job->kept, output, width, buffer), width,
                          at);
    }
    for (int64_t at = 0; at < width; at++)
      partial_store(job, output + at, share.part, job->parts,
                    (struct partial){columns.value[at], columns.index[at]});
  }
}

static stitch_status reduce_tile(const void *args, size_t tile, size_t worker,
                                 stitch_error *error) {
  (void)worker, (void)error;
  const struct reduce_task *task = args;
  const struct reduce_job *job = &task->job;
  int64_t part = (int64_t)tile % job->parts,
          output = (int64_t)tile / job->parts * job->tile_outputs;
  int64_t step = job->length / job->parts, longer = job->length % job->parts;
  int64_t begin = part * step + min_i64(part, longer);
  struct share share = {part, begin, begin + step + (part < longer), output,
                        min_i64(output + job->tile_outputs, job->outputs)};
  (runs_along(job) ? reduce_along : reduce_across)(task, share);
  return STITCH_OK;
}

static stitch_status merge_parts(const void *args, size_t tile, size_t worker,
                                 stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  const struct reduce_job *job = args;
  for (int64_t output = 0; output < job->outputs; output++) {
    struct partial merged = partial_none(job->reduction);
    for (int64_t part = 0; part < job->parts; part++)
      merged = partial_merge(job->reduction, merged, job->partials[output * job->parts + part]);
    partial_store(job, output, 0, 1, merged);
  }
  return STITCH_OK;
}

static int64_t most_partials(const stitch_call *call, int64_t elements) {
  if (elements < TILE_ELEMENTS) return 0;
  return on_cuda(call) ? min_i64(elements / CUDA_SHORTEST_PART, CUDA_PARTIALS)
                       : min_i64(elements / CPU_SHORTEST_PART, CPU_PARTIALS);
}

size_t reduce_scratch_bytes(const stitch_call *call, int64_t elements) {
  return most_partials(call, elements) * sizeof(struct partial);
}

/* As many parts as are wanted, as far as the scratch holds them. */
static int64_t count_parts(const stitch_call *call, const struct reduce_job *job, int64_t wanted) {
  int64_t room = most_partials(call, job->outputs * job->length) / max_i64(job->outputs, 1);
  return max_i64(min_i64(wanted, room), 1);
}

static stitch_status record_tasks(const stitch_call *call, stitch_recorder *recorder,
                                  struct reduce_job job) {
  static const struct loops *const sum[ISA_COUNT] = ISA_VARIANTS(&sum_loops);
  static const struct loops *const argmax[ISA_COUNT] = ISA_VARIANTS(&argmax_loops);
  int64_t width = runs_along(&job) ? 1 : max_i64(min_i64(job.outputs, COLUMNS), 1);
  job.parts = count_parts(call, &job, job.length * width / (2 * TILE_ELEMENTS));
  int64_t part_length = max_i64(job.length / job.parts, 1);
  job.tile_outputs = width * ceil_div(TILE_ELEMENTS, width * part_length);

  int64_t outputs = min_i64(job.tile_outputs, job.outputs), elements = outputs * part_length;
  bool gathers = (runs_along(&job) ? job.reduced : job.kept).stride[0] != 1;
  int64_t vectors = elements / (4 << isa_of(call));
  uint64_t cost_ns = 30 + outputs + 2 * vectors + (gathers ? elements / 3 : 0);
  struct reduce_task task = {job, (job.reduction == REDUCE_SUM ? sum : argmax)[isa_of(call)]};
  recorder->task(recorder, STITCH_TASK(.run = reduce_tile, .args = &task, .args_bytes = sizeof task,
                                       .tiles = job.parts * ceil_div(job.outputs, job.tile_outputs),
                                       .cost_ns = cost_ns));
  return recorder->task(recorder,
                        STITCH_TASK(.run = merge_parts, .args = &job, .args_bytes = sizeof job,
                                    .tiles = job.parts > 1, .cost_ns = job.outputs * job.parts));
}

static int32_t team_for(int64_t length) {
  return length >= 8 * BLOCK_THREADS ? BLOCK_THREADS : length >= 16 ? 32 : 1;
}

static stitch_status record_kernels(const stitch_call *call, stitch_recorder *recorder,
                                    struct reduce_job job) {
  /* Neighbouring threads read neighbouring floats: of one output, or else of several. */
  job.team = runs_along(&job) ? team_for(job.length) : 1;
  int64_t idle = CUDA_PARTIALS / max_i64(job.outputs * job.team, 1);
  job.parts = count_parts(call, &job, min_i64(job.length / (job.team * 16), idle));
  record_kernel(recorder, job.reduction == REDUCE_SUM ? "math_sum" : "math_argmax",
                grid_for(job.outputs * job.parts, BLOCK_THREADS / job.team), &job, sizeof job);
  job.team = team_for(job.parts);
  return record_kernel(recorder, "math_merge_parts",
                       grid_for(job.parts > 1 ? job.outputs : 0, BLOCK_THREADS / job.team), &job,
                       sizeof job);
}

stitch_status record_reduce(const stitch_call *call, stitch_recorder *recorder,
                            const struct reduce *reduce) {
  struct reduce_job job = {.out = reduce->out,
                           .in = reduce->in,
                           .partials = reduce->scratch,
                           .kept = walk_line(reduce->shape ? 1 : 0, 1),
                           .reduced = walk_line(1, 1),
                           .reduction = reduce->reduction};
  for (int axis = reduce->shape ? reduce->shape->ndim - 1 : -1; axis >= 0; axis--)
    walk_add(reduce->axes >> axis & 1 ? &job.reduced : &job.kept, reduce->shape->shape[axis],
             reduce->shape->strides[axis]);
  job.outputs = walk_count(&job.kept);
  job.length = walk_count(&job.reduced);
  return (on_cuda(call) ? record_kernels : record_tasks)(call, recorder, job);
}
