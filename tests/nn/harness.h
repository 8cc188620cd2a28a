/* Runs handlers of the nn plugin on arrays of doubles, and compares results with references. */
#ifndef TESTS_NN_HARNESS_H
#define TESTS_NN_HARNESS_H

#include <math.h>

#include "tests/support/each_isa.h"

/* Values that its dtype holds exactly. It lives until the test's process ends. */
typedef struct array {
  stitch_type type;
  int64_t count;
  double *at;
  struct array *next;
} array;

/* Stands for an optional operand or result that is left out. */
extern array absent;

/* SHAPE(2, 3) is the two arguments `rank, shape`. */
#define SHAPE(...)                                                                                 \
  (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) {                   \
    __VA_ARGS__                                                                                    \
  }
#define ARRAYS(...) ((array *const[]){__VA_ARGS__, NULL})

extern const stitch_dtype weight_dtypes[3];

array *array_zeros(stitch_dtype dtype, int rank, const int64_t *shape);
array *array_like(const array *model);
array *array_copy(const array *model);
/* Floats from -2 to 2. */
array *array_random(stitch_dtype dtype, int rank, const int64_t *shape);
/* Integers from 0 to below `limit`. */
array *array_indices(stitch_dtype dtype, int64_t limit, int rank, const int64_t *shape);
/* Of a type such as "f32[2,3]", or `absent` for "". */
array *array_parse(const char *type);
/* Replaces one value in `period` with inf, -inf or NaN, by turns. */
array *with_specials(array *values, int64_t period);

/* A tensor with the array's values, `offset` elements into its allocation. */
DLTensor *array_upload(fixture *f, const array *values, size_t offset);
void array_download(fixture *f, DLTensor *tensor, array *values);

/* Fills the results, and reads the operands back. */
stitch_status invoke(fixture *f, const char *handler, array *const *operands, array *const *results,
                     const stitch_attr *attrs);
/* Likewise, but it must succeed, and give the same bits on tensors that are only element-aligned.
 */
void run(fixture *f, const char *handler, array *const *operands, array *const *results,
         const stitch_attr *attrs);

/* Each value is within the rounding errors of its dtype, relative to its size plus `scale`.
 * Infinities and NaNs must match. */
void expect_close(const array *got, const array *expected, double scale);
void expect_equal(const array *got, const array *expected);
void expect_nan_in_just_row(const array *got, int64_t row);

/* Checks a cotangent against the slope of `forward` along a random change of one operand. */
typedef array *reference_fn(array *const *operands, double attribute);
void expect_slope(reference_fn *forward, array *const *operands, double attribute, int operand,
                  const array *dy, const array *cotangent);

#endif
