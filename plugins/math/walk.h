/* The one way in which this plugin describes memory that is not compact. */
#ifndef MATH_WALK_H
#define MATH_WALK_H

#include <stitch/plugin.h>

#include "plugins/common/portable.h"

/* Maps an index, counted in row-major order, to an offset in elements. Axis 0 is the innermost. */
struct walk {
  int64_t rank; /* at least 1 */
  int64_t size[STITCH_MAX_RANK];
  int64_t stride[STITCH_MAX_RANK];
};

PORTABLE struct walk walk_line(int64_t size, int64_t stride) {
  struct walk walk = {1, {size}, {stride}};
  return walk;
}

/* Adds an outer axis, and merges it where it can. Start from walk_line(1, 1). */
PORTABLE void walk_add(struct walk *walk, int64_t size, int64_t stride) {
  int64_t last = walk->rank - 1;
  if (size == 1) return;
  if (walk->size[last] == 1) {
    walk->size[last] = size;
    walk->stride[last] = stride;
  } else if (stride == walk->size[last] * walk->stride[last]) {
    walk->size[last] *= size;
  } else {
    walk->size[walk->rank] = size;
    walk->stride[walk->rank++] = stride;
  }
}

PORTABLE int64_t walk_count(const struct walk *walk) {
  int64_t count = 1;
  for (int axis = 0; axis < walk->rank; axis++)
    count *= walk->size[axis];
  return count;
}

PORTABLE bool walk_is_compact(const struct walk *walk) {
  return walk->rank == 1 && walk->stride[0] == 1;
}

PORTABLE int64_t walk_offset(const struct walk *walk, int64_t index) {
  int64_t offset = 0;
  int axis = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (; axis < walk->rank - 1; axis++) {
    int64_t outer = index / walk->size[axis];
    offset += (index - outer * walk->size[axis]) * walk->stride[axis];
    index = outer;
  }
  return offset + index * walk->stride[axis];
}

/* Follows a walk with no division. */
struct cursor {
  const struct walk *walk;
  int64_t offset;
  int64_t at[STITCH_MAX_RANK];
};

PORTABLE void cursor_start(struct cursor *cursor, const struct walk *walk, int64_t index) {
  cursor->walk = walk;
  cursor->offset = 0;
  cursor->at[0] = 0;
  for (int axis = 0; axis < walk->rank; axis++) {
    int64_t outer = index < walk->size[axis] ? 0 : index / walk->size[axis];
    cursor->at[axis] = index - outer * walk->size[axis];
    cursor->offset += cursor->at[axis] * walk->stride[axis];
    index = outer;
  }
}

/* How many elements are left along the innermost axis. */
PORTABLE int64_t cursor_run(const struct cursor *cursor) {
  return cursor->walk->size[0] - cursor->at[0];
}

/* By no more than cursor_run. */
PORTABLE void cursor_advance(struct cursor *cursor, int64_t count) {
  const struct walk *walk = cursor->walk;
  for (int axis = 0; axis < walk->rank; axis++, count = 1) {
    cursor->at[axis] += count;
    cursor->offset += count * walk->stride[axis];
    if (cursor->at[axis] < walk->size[axis]) return;
    cursor->at[axis] = 0;
    cursor->offset -= walk->size[axis] * walk->stride[axis];
  }
}

#endif
