/* For headers that both the C compiler and nvcc read. */
#ifndef PLUGINS_COMMON_PORTABLE_H
#define PLUGINS_COMMON_PORTABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define PORTABLE static __host__ __device__ __forceinline__
#else
#define PORTABLE static inline __attribute__((always_inline, unused))
#endif

PORTABLE int64_t ceil_div(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

PORTABLE int64_t min_i64(int64_t a, int64_t b) {
  return a < b ? a : b;
}

PORTABLE int64_t max_i64(int64_t a, int64_t b) {
  return a > b ? a : b;
}

#endif
