#include "base/layout.h"

#include <stdlib.h>

stitch__layout stitch__compact_layout(const stitch_type *type) {
  stitch__layout layout = {*type};
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    layout.strides[axis] = stride;
    stride *= STITCH__MAX(type->shape[axis], 1);
  }
  return layout;
}

stitch__layout stitch__layout_of(const DLTensor *tensor) {
  stitch_type type = stitch_type_of(tensor);
  if (!tensor->strides) return stitch__compact_layout(&type);
  stitch__layout layout = {type};
  for (int axis = 0; axis < type.rank; axis++)
    layout.strides[axis] = tensor->strides[axis];
  return layout;
}

bool stitch__layout_is_compact(const stitch__layout *layout) {
  bool is_compact = true;
  int64_t elements = 1;
  for (int axis = layout->type.rank - 1; axis >= 0; elements *= layout->type.shape[axis--])
    is_compact &= layout->type.shape[axis] == 1 || layout->strides[axis] == elements;
  return is_compact || !elements;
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
