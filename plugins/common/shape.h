/* Axes and shapes, for `infer` and `record`. */
#ifndef PLUGINS_COMMON_SHAPE_H
#define PLUGINS_COMMON_SHAPE_H

#include <inttypes.h>

#include <stitch/plugin.h>

#include "portable.h"

/* A negative axis counts from the end. */
static inline int axis_index(int64_t axis, int rank) {
  return (int)(axis < 0 ? axis + rank : axis);
}

static inline stitch_status axis_check(int64_t axis, int rank, stitch_error *error) {
  if (axis >= -rank && axis < rank) return STITCH_OK;
  if (rank == 0)
    return stitch_fail(error, STITCH_OUT_OF_RANGE,
                       "axis %" PRId64 " is out of range for a scalar, which has no axes", axis);
  return stitch_fail(error, STITCH_OUT_OF_RANGE,
                     "axis %" PRId64 " is out of range for rank %d, expected %d to %d", axis, rank,
                     -rank, rank - 1);
}

/* A compact tensor seen as [outer, length, inner] around one of its axes. */
struct axis_split {
  int64_t outer, length, inner;
};

static inline struct axis_split axis_split(const DLTensor *tensor, int axis) {
  struct axis_split split = {1, tensor->shape[axis], 1};
  for (int before = 0; before < axis; before++)
    split.outer *= tensor->shape[before];
  for (int after = axis + 1; after < tensor->ndim; after++)
    split.inner *= tensor->shape[after];
  return split;
}

static inline bool same_shape(const DLTensor *a, const DLTensor *b) {
  if (a->ndim != b->ndim) return false;
  for (int axis = 0; axis < a->ndim; axis++)
    if (a->shape[axis] != b->shape[axis]) return false;
  return true;
}

struct shape_text {
  char text[STITCH_MAX_RANK * 21 + 3];
};

/* "[2,3]", for a message: shape_text(rank, shape).text lasts until the end of the statement. */
static inline struct shape_text shape_text(int rank, const int64_t *shape) {
  struct shape_text out = {"["};
  size_t used = 1;
  for (int axis = 0; axis < rank && axis < STITCH_MAX_RANK; axis++)
    used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, axis ? "," : "",
                             shape[axis]);
  out.text[used] = ']';
  return out;
}

#endif
