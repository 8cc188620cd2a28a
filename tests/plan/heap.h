/* An allocator that keeps count, and can fail. */
#ifndef TESTS_PLAN_HEAP_H
#define TESTS_PLAN_HEAP_H

#include <stdlib.h>
#include <stitch/stitch.h>

typedef struct counted_heap {
  long countdown;    /* the allocation that finds it at 0 fails */
  size_t byte_limit; /* on `total_bytes`, or 0 for none */
  size_t total_bytes;
  long outstanding;
} counted_heap;

static inline void *counted_allocate(void *user, size_t bytes, size_t alignment) {
  counted_heap *heap = user;
  heap->total_bytes += bytes;
  if (heap->countdown-- == 0 || (heap->byte_limit && heap->total_bytes > heap->byte_limit))
    return NULL;
  heap->outstanding++;
  return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static inline void counted_free(void *user, void *memory) {
  ((counted_heap *)user)->outstanding--;
  free(memory);
}

static inline stitch_allocator allocator_of(counted_heap *heap) {
  return (stitch_allocator){counted_allocate, counted_free, heap};
}

#endif
