/* Turns jobs into commands, on the call's device. Each function records the same number and kinds
 * of commands at every size, so that a resize only patches them. */
#ifndef MATH_RECORD_H
#define MATH_RECORD_H

#include "jobs.h"
#include "plugins/common/kernels.h"

static inline bool on_cuda(const stitch_call *call) {
  return call->device->device.device_type == kDLCUDA;
}

stitch_status record_kernel(stitch_recorder *recorder, const char *name, uint32_t blocks,
                            const void *job, size_t job_bytes);

/* One command. */
struct map {
  enum formula formula;
  float k;
  float *out;
  const DLTensor *shape;          /* of `out`; the inputs broadcast to it. NULL for no work */
  const DLTensor *in[MAP_INPUTS]; /* as many as the formula takes */
};
stitch_status record_map(const stitch_call *call, stitch_recorder *recorder, const struct map *map);
/* Gives the first command new addresses and a new k. */
stitch_status update_map(stitch_recorder *recorder, const struct map *map);

/* Two commands. */
struct reduce {
  enum reduction reduction;
  void *out;
  const float *in;
  const DLTensor *shape; /* of `in`. NULL for no work */
  uint32_t axes;         /* a bit for each one that is reduced */
  void *scratch;
};
stitch_status record_reduce(const stitch_call *call, stitch_recorder *recorder,
                            const struct reduce *reduce);
/* Never more for fewer elements, so that a smaller size fits the plan. */
size_t reduce_scratch_bytes(const stitch_call *call, int64_t elements);

/* One command. */
struct region {
  const DLTensor *tensor; /* NULL, as a source, for zeros */
  int64_t start;
  struct walk walk;
};
stitch_status record_move(const stitch_call *call, stitch_recorder *recorder,
                          const struct region *to, const struct region *from);
stitch_status record_zeros(const stitch_call *call, stitch_recorder *recorder, const DLTensor *to);
struct region whole_tensor(const DLTensor *tensor);
/* Visits the elements of `tensor` as they are repeated to fill the shape of `to`. */
struct walk broadcast_walk(const DLTensor *tensor, const DLTensor *to);
/* For a task: `count` floats of a walk, side by side. They are gathered in `buffer` unless they lie
 * so already. */
const float *compact_floats(const float *from, const struct walk *walk, int64_t index,
                            int64_t count, float *buffer);

/* One command. */
stitch_status record_cast(const stitch_call *call, stitch_recorder *recorder, const DLTensor *to,
                          const DLTensor *from);

#endif
