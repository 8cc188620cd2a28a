/* Many small allocations that are freed together. Start with {.allocator = ...}. */
#ifndef STITCH_BASE_REGION_H
#define STITCH_BASE_REGION_H

#include "base/memory.h"

typedef struct stitch__region {
  const stitch_allocator *allocator;
  struct stitch__region_block *blocks; /* the newest first */
  size_t used, capacity;               /* of the newest */
} stitch__region;

/* These return NULL only on failure. Memory is zeroed, and aligned for any type of that size;
 * items of one byte are aligned for any type at all. */
void *stitch__region_allocate(stitch__region *region, size_t count, size_t item_bytes);
#define STITCH__REGION_NEW(region, type, count)                                                    \
  ((type *)stitch__region_allocate(region, count, sizeof(type)))
void *stitch__region_copy(stitch__region *region, const void *items, size_t count,
                          size_t item_bytes);
char *stitch__region_string(stitch__region *region, const char *text);
__attribute__((format(printf, 2, 3))) char *stitch__region_format(stitch__region *region,
                                                                  const char *format, ...);

/* Frees everything; the region can be used again. */
void stitch__region_free(stitch__region *region);
/* Likewise, but keeps one block, so that steady use allocates nothing. */
void stitch__region_reset(stitch__region *region);

#endif
