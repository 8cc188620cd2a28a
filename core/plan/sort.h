/* Sorting without memory: the C library's qsort may allocate behind the host's back. */
#ifndef STITCH_PLAN_SORT_H
#define STITCH_PLAN_SORT_H

#include "base/base.h"

/* Sorts indices by their `keys`, or with NULL by themselves. Equal keys go by index. */
void stitch__sort_indices(uint32_t *indices, size_t count, const uint64_t *keys);

#endif
