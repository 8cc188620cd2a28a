/* Small things that every part of the library uses. */
#ifndef STITCH_BASE_BASE_H
#define STITCH_BASE_BASE_H

#include <stdatomic.h>
#include <stitch/stitch.h>
#include <string.h>
#include <time.h>

#define STITCH__NONE UINT32_MAX /* no index */
#define STITCH__BUFFER_ALIGNMENT 256
#define STITCH__COUNT(array) (sizeof(array) / sizeof *(array))
#define STITCH__MIN(a, b) ((a) < (b) ? (a) : (b))
#define STITCH__MAX(a, b) ((a) > (b) ? (a) : (b))

/* An invariant. Only the sanitized build of the tests checks it, and it must have no effects. */
#ifdef STITCH_CHECK_INVARIANTS
#define STITCH__ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define STITCH__ASSERT(condition) ((void)sizeof(!(condition)))
#endif

static inline size_t stitch__align_up(size_t value, size_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

/* Copies a struct that starts with its size, from a side that may be older or newer, or NULL. */
static inline void stitch__read_sized(void *to, size_t our_size, const void *from) {
  size_t known = from ? STITCH__MIN(*(const size_t *)from, our_size) : 0;
  if (known == our_size) { /* the usual case, as a copy of a constant size */
    memcpy(to, from, our_size);
  } else {
    if (known) memcpy(to, from, known);
    memset((char *)to + known, 0, our_size - known);
  }
  *(size_t *)to = our_size;
}

/* Likewise for a struct from the host. One whose `size` covers no member would be ignored whole,
 * so it is refused. */
static inline stitch_status stitch__read_options(void *to, size_t our_size, const void *from,
                                                 stitch_error *error) {
  stitch__read_sized(to, our_size, from);
  if (!from || *(const size_t *)from > sizeof(size_t)) return STITCH_OK;
  return stitch_fail(error, STITCH_INVALID_ARGUMENT,
                     "the `size` of the options is %zu; set it to the struct's sizeof",
                     *(const size_t *)from);
}

/* Fills as much of the caller's struct as both sides know, and leaves its size alone. */
static inline stitch_status stitch__write_sized(void *to, const void *from, size_t our_size,
                                                stitch_error *error) {
  size_t known = STITCH__MIN(*(size_t *)to, our_size);
  if (known <= sizeof(size_t))
    return stitch_fail(error, STITCH_INVALID_ARGUMENT, "set the struct's `size` to its sizeof");
  memcpy((size_t *)to + 1, (const size_t *)from + 1, known - sizeof(size_t));
  return STITCH_OK;
}

/* The length of a NULL-terminated list of pointers, which may itself be NULL. */
#define STITCH__LENGTH(list) stitch__length((const void *const *)(list))
static inline size_t stitch__length(const void *const *list) {
  size_t count = 0;
  while (list && list[count])
    count++;
  return count;
}

typedef _Atomic uint32_t stitch__refs;

static inline void stitch__ref(stitch__refs *refs) {
  atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* True if that was the last reference. */
static inline bool stitch__unref(stitch__refs *refs) {
  STITCH__ASSERT(*refs > 0);
  return atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

static inline uint64_t stitch__now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

#endif
