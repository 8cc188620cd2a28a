/* A layout: where each element of a tensor lies. */
#ifndef STITCH_BASE_LAYOUT_H
#define STITCH_BASE_LAYOUT_H

#include "base/types.h"

/* Strides are in elements, as in DLPack. */
typedef struct stitch__layout {
  stitch_type type;
  int64_t strides[STITCH_MAX_RANK];
} stitch__layout;

static inline void stitch__set_compact_strides(int64_t *strides, const int64_t *shape, int rank) {
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= STITCH__MAX(shape[axis], 1);
  }
}

/* Row-major with no gaps, as an empty tensor always is. */
static inline bool stitch__is_compact(const int64_t *strides, const int64_t *shape, int rank) {
  bool is_compact = true;
  int64_t elements = 1;
  for (int axis = rank - 1; axis >= 0; elements *= shape[axis--])
    is_compact &= shape[axis] == 1 || strides[axis] == elements;
  return is_compact || !elements;
}

static inline bool stitch__layout_is_compact(const stitch__layout *layout) {
  return stitch__is_compact(layout->strides, layout->type.shape, layout->type.rank);
}

stitch__layout stitch__compact_layout(const stitch_type *type);
/* Of a tensor that has strides. */
stitch__layout stitch__layout_of(const DLTensor *tensor);

/* The bytes from its first element to its lowest one, and to the end of its highest; both 0 if it
 * is empty. False if that overflows. */
bool stitch__layout_span(const stitch__layout *layout, int64_t *out_start, int64_t *out_end);
/* False if each axis steps over all that those with shorter strides reach, so that no two elements
 * can be one. The span does not overflow. */
bool stitch__layout_may_repeat(const stitch__layout *layout);

#endif
