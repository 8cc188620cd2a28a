/* Helpers of both halves of the stand-in. A test fixture may abort when the host runs out of
 * memory; tests get failures by asking for them. */
#ifndef CUDASIM_SUPPORT_H
#define CUDASIM_SUPPORT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

static inline void *must(void *memory) {
  if (memory) return memory;
  fputs("cudasim: out of host memory\n", stderr);
  abort();
}

static inline void *zeroed(size_t count, size_t size) {
  return must(calloc(count ? count : 1, size));
}

static inline void *duplicate(const void *bytes, size_t size) {
  void *copy = must(malloc(size ? size : 1));
  return size ? memcpy(copy, bytes, size) : copy;
}

static inline uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

/* A growing array. All zeros is the empty one. */
#define LIST(type)                                                                                 \
  struct {                                                                                         \
    __typeof__(type) *items;                                                                       \
    size_t count, capacity;                                                                        \
  }

static inline void *list_grown(void *items, size_t count, size_t *capacity, size_t size) {
  if (count < *capacity) return items;
  *capacity = count ? 2 * count : 2;
  return must(realloc(items, *capacity * size));
}

#define APPEND(list, ...)                                                                          \
  ((list).items = list_grown((list).items, (list).count, &(list).capacity, sizeof *(list).items),  \
   (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)

static inline int three_way(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

/* A number below `bound`, from a linear congruential generator's high bits. */
static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)((*state >> 32) * bound >> 32);
}

#endif
