/* A set of address ranges that finds overlaps in logarithmic time. Its nodes are the caller's. */
#ifndef STITCH_EXEC_RANGES_H
#define STITCH_EXEC_RANGES_H

#include "base/base.h"

typedef struct stitch__range {
  uintptr_t start, end; /* not empty, and unchanged while the range is in a set */
  uintptr_t highest_end;
  struct stitch__range *left, *right;
} stitch__range;

/* A set is a pointer to its root, NULL when it is empty. */
void stitch__ranges_insert(stitch__range **set, stitch__range *range);
void stitch__ranges_remove(stitch__range **set, const stitch__range *range);
/* Any range that shares a byte with [start, end), or NULL. */
stitch__range *stitch__ranges_find(stitch__range *set, uintptr_t start, uintptr_t end);

#endif
