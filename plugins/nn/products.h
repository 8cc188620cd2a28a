/* The two matrix products that carry nearly all arithmetic on the CPU. Each sum has an order that
 * depends on its length alone, so tiling, batching and alignment never change a result. */
#ifndef PLUGINS_NN_PRODUCTS_H
#define PLUGINS_NN_PRODUCTS_H

#include "nn.h"

/* y[row * y_stride + output] = x[row, :] . matrix[output, :], over `width` elements. */
struct dots {
  const float *x;
  const void *matrix;
  float *y;
  int64_t rows, outputs, width, y_stride;
  int64_t prefetch_bytes;
};
typedef void dots_fn(const struct dots *dots);

/* How far to read ahead in a whole matrix of this size: enough to hide the latency of memory, but
 * what is fetched past the end is wasted. */
static inline int64_t prefetch_bytes_for(int64_t matrix_bytes) {
  return min_i64(matrix_bytes / 16, 8192);
}

/* sums[:width] += factors[t * factor_stride] * matrix[t * matrix_stride + :width], for each t below
 * `terms`. */
struct mix {
  const float *factors;
  const void *matrix;
  float *sums;
  int64_t terms, width, factor_stride, matrix_stride;
};
typedef void mix_fn(const struct mix *mix);

/* For a matrix of one dtype. */
struct products {
  dots_fn *dots;
  mix_fn *mix;
};

const struct products *nn_products(enum isa isa, int64_t dtype, int64_t width);

#endif
