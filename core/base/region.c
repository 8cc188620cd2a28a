#include "base/region.h"

enum { MAX_ALIGNMENT = 16, FIRST_BLOCK_BYTES = 1024 };

/* A block is larger only if one allocation needs that. */
#ifndef STITCH__LARGEST_BLOCK_BYTES
#define STITCH__LARGEST_BLOCK_BYTES (1 << 20)
#endif

struct stitch__region_block {
  struct stitch__region_block *next;
  _Alignas(MAX_ALIGNMENT) char bytes[];
};

static bool add_block(stitch__region *region, size_t needed) {
  size_t capacity = STITCH__MAX(region->capacity * 2, (size_t)FIRST_BLOCK_BYTES);
  capacity = STITCH__MIN(capacity, (size_t)STITCH__LARGEST_BLOCK_BYTES);
  capacity = STITCH__MAX(capacity, needed);
  struct stitch__region_block *block =
      stitch__allocate_aligned(region->allocator, sizeof *block + capacity, MAX_ALIGNMENT);
  if (!block) return false;
  block->next = region->blocks;
  *region = (stitch__region){region->allocator, block, 0, capacity};
  return true;
}

static void *take_bytes(stitch__region *region, size_t bytes, size_t alignment) {
  size_t start = stitch__align_up(region->used, alignment);
  if (!region->blocks || start + bytes > region->capacity) {
    if (!add_block(region, bytes)) return NULL;
    start = 0;
  }
  region->used = start + bytes;
  return region->blocks->bytes + start;
}

static void *take(stitch__region *region, size_t count, size_t item_bytes) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX) return NULL;
  size_t with_limit = (item_bytes & ~(size_t)1) | MAX_ALIGNMENT; /* plain bytes may hold anything */
  return take_bytes(region, bytes, with_limit & -with_limit);
}

void *stitch__region_allocate(stitch__region *region, size_t count, size_t item_bytes) {
  void *memory = take(region, count, item_bytes);
  return memory ? memset(memory, 0, count * item_bytes) : NULL;
}

void *stitch__region_copy(stitch__region *region, const void *items, size_t count,
                          size_t item_bytes) {
  void *memory = take(region, count, item_bytes);
  return memory && count && item_bytes ? memcpy(memory, items, count * item_bytes) : memory;
}

char *stitch__region_string(stitch__region *region, const char *text) {
  size_t bytes = strlen(text) + 1;
  char *copy = take_bytes(region, bytes, 1);
  return copy ? memcpy(copy, text, bytes) : NULL;
}

char *stitch__region_format(stitch__region *region, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  char *text = length < 0 ? NULL : take_bytes(region, (size_t)length + 1, 1);
  if (!text) return NULL;
  va_start(arguments, format);
  vsnprintf(text, (size_t)length + 1, format, arguments);
  va_end(arguments);
  return text;
}

static void free_blocks(const stitch_allocator *allocator, struct stitch__region_block *block) {
  while (block) {
    struct stitch__region_block *next = block->next;
    stitch__free(allocator, block);
    block = next;
  }
}

void stitch__region_free(stitch__region *region) {
  stitch__region old = *region; /* emptied first, for a child that is forked meanwhile */
  *region = (stitch__region){.allocator = old.allocator};
  free_blocks(old.allocator, old.blocks);
}

void stitch__region_reset(stitch__region *region) {
  region->used = 0;
  if (!region->blocks || !region->blocks->next) return;
  free_blocks(region->allocator, region->blocks->next);
  region->blocks->next = NULL;
}
