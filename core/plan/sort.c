#include "plan/sort.h"

static bool goes_before(uint32_t a, uint32_t b, const uint64_t *keys) {
  return keys && keys[a] != keys[b] ? keys[a] < keys[b] : a < b;
}

static void sift_down(uint32_t *heap, size_t count, size_t at, const uint64_t *keys) {
  uint32_t sinking = heap[at];
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    if (child + 1 < count && goes_before(heap[child], heap[child + 1], keys)) child++;
    if (!goes_before(sinking, heap[child], keys)) break;
    heap[at] = heap[child];
  }
  heap[at] = sinking;
}

/* A heap sort, unless the indices are in order already, as they mostly are. */
void stitch__sort_indices(uint32_t *indices, size_t count, const uint64_t *keys) {
  size_t sorted = 1;
  while (sorted < count && goes_before(indices[sorted - 1], indices[sorted], keys))
    sorted++;
  if (sorted >= count) return;
  for (size_t at = count / 2; at-- > 0;)
    sift_down(indices, count, at, keys);
  while (--count) {
    uint32_t largest = indices[0];
    indices[0] = indices[count];
    indices[count] = largest;
    sift_down(indices, count, 0, keys);
  }
}
