#include "base/layout.h"

#include <stdlib.h>

stitch__layout stitch__compact_layout(const stitch_type *type) {
  stitch__layout layout = {*type};
  stitch__set_compact_strides(layout.strides, type->shape, type->rank);
  return layout;
}

stitch__layout stitch__layout_of(const DLTensor *tensor) {
  stitch__layout layout = {{stitch_dtype_from_dlpack(tensor->dtype), tensor->ndim}};
  for (int axis = 0; axis < tensor->ndim; axis++) {
    layout.type.shape[axis] = tensor->shape[axis];
    layout.strides[axis] = tensor->strides[axis];
  }
  return layout;
}

bool stitch__layout_span(const stitch__layout *layout, int64_t *out_start, int64_t *out_end) {
  *out_start = *out_end = 0;
  if (!stitch__type_bytes(&layout->type)) return true;
  int64_t element = *out_end = (int64_t)stitch__dtype_bytes(layout->type.dtype);
  for (int axis = 0; axis < layout->type.rank; axis++) {
    int64_t reach;
    if (__builtin_mul_overflow(layout->strides[axis], (layout->type.shape[axis] - 1) * element,
                               &reach))
      return false;
    int64_t *side = reach < 0 ? out_start : out_end;
    if (__builtin_add_overflow(*side, reach, side)) return false;
  }
  return true;
}

bool stitch__layout_may_repeat(const stitch__layout *layout) {
  const int64_t *shape = layout->type.shape, *strides = layout->strides;
  if (!stitch__type_bytes(&layout->type)) return false;
  for (int axis = 0; axis < layout->type.rank; axis++) {
    if (shape[axis] == 1) continue;
    int64_t reach = 0;
    for (int other = 0; other < layout->type.rank; other++)
      if (other != axis && shape[other] > 1 && llabs(strides[other]) <= llabs(strides[axis]))
        reach += llabs(strides[other]) * (shape[other] - 1);
    if (llabs(strides[axis]) <= reach) return true;
  }
  return false;
}
