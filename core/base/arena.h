/* Many small allocations that are freed together. Start with {.allocator = ...}. */
#ifndef STITCH_BASE_ARENA_H
#define STITCH_BASE_ARENA_H

#include "base/memory.h"

typedef struct stitch__arena {
  const stitch_allocator *allocator;
  struct stitch__arena_block *blocks; /* the newest first */
  size_t used, capacity;              /* of the newest */
} stitch__arena;

/* These return NULL only on failure. Memory is zeroed, and aligned for any type of that size;
 * items of one byte are aligned for any type at all. */
void *stitch__arena_allocate(stitch__arena *arena, size_t count, size_t item_bytes);
#define STITCH__ARENA_NEW(arena, type, count)                                                      \
  ((type *)stitch__arena_allocate(arena, count, sizeof(type)))
void *stitch__arena_copy(stitch__arena *arena, const void *items, size_t count, size_t item_bytes);
char *stitch__arena_string(stitch__arena *arena, const char *text);
__attribute__((format(printf, 2, 3))) char *stitch__arena_format(stitch__arena *arena,
                                                                 const char *format, ...);

/* Frees everything; the arena can be used again. */
void stitch__arena_free(stitch__arena *arena);
/* Likewise, but keeps one block, so that steady use allocates nothing. */
void stitch__arena_reset(stitch__arena *arena);

#endif
