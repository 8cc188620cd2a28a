#include "base/arena.h"

enum { MAX_ALIGNMENT = 16, FIRST_BLOCK_BYTES = 1024 };

/* A block is larger only if one allocation needs that. */
#ifndef STITCH__LARGEST_BLOCK_BYTES
#define STITCH__LARGEST_BLOCK_BYTES (1 << 20)
#endif

struct stitch__arena_block {
  struct stitch__arena_block *next;
  _Alignas(MAX_ALIGNMENT) char bytes[];
};

static bool add_block(stitch__arena *arena, size_t needed) {
  size_t capacity = STITCH__MAX(arena->capacity * 2, (size_t)FIRST_BLOCK_BYTES);
  capacity = STITCH__MIN(capacity, (size_t)STITCH__LARGEST_BLOCK_BYTES);
  capacity = STITCH__MAX(capacity, needed);
  struct stitch__arena_block *block =
      stitch__allocate_aligned(arena->allocator, sizeof *block + capacity, MAX_ALIGNMENT);
  if (!block) return false;
  block->next = arena->blocks;
  *arena = (stitch__arena){arena->allocator, block, 0, capacity};
  return true;
}

static void *take_bytes(stitch__arena *arena, size_t bytes, size_t alignment) {
  size_t start = stitch__align_up(arena->used, alignment);
  if (!arena->blocks || start + bytes > arena->capacity) {
    if (!add_block(arena, bytes)) return NULL;
    start = 0;
  }
  arena->used = start + bytes;
  return arena->blocks->bytes + start;
}

static void *take(stitch__arena *arena, size_t count, size_t item_bytes) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX) return NULL;
  size_t with_limit = (item_bytes & ~(size_t)1) | MAX_ALIGNMENT; /* plain bytes may hold anything */
  return take_bytes(arena, bytes, with_limit & -with_limit);
}

void *stitch__arena_allocate(stitch__arena *arena, size_t count, size_t item_bytes) {
  void *memory = take(arena, count, item_bytes);
  return memory ? memset(memory, 0, count * item_bytes) : NULL;
}

void *stitch__arena_copy(stitch__arena *arena, const void *items, size_t count, size_t item_bytes) {
  void *memory = take(arena, count, item_bytes);
  return memory && count && item_bytes ? memcpy(memory, items, count * item_bytes) : memory;
}

char *stitch__arena_string(stitch__arena *arena, const char *text) {
  size_t bytes = strlen(text) + 1;
  char *copy = take_bytes(arena, bytes, 1);
  return copy ? memcpy(copy, text, bytes) : NULL;
}

char *stitch__arena_format(stitch__arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = length < 0 ? NULL : take_bytes(arena, (size_t)length + 1, 1);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

static void free_blocks(const stitch_allocator *allocator, struct stitch__arena_block *block) {
  while (block) {
    struct stitch__arena_block *next = block->next;
    stitch__free(allocator, block);
    block = next;
  }
}

void stitch__arena_free(stitch__arena *arena) {
  stitch__arena old = *arena; /* emptied first, for a child that is forked meanwhile */
  *arena = (stitch__arena){.allocator = old.allocator};
  free_blocks(old.allocator, old.blocks);
}

void stitch__arena_reset(stitch__arena *arena) {
  arena->used = 0;
  if (!arena->blocks || !arena->blocks->next) return;
  free_blocks(arena->allocator, arena->blocks->next);
  arena->blocks->next = NULL;
}
