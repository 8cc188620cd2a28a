/* Comparing two tensors in host memory, allowing for rounding. */
#ifndef STITCH_EXEC_COMPARE_H
#define STITCH_EXEC_COMPARE_H

#include "base/types.h"

#define STITCH__REAL_DTYPES                                                                        \
  (STITCH_F32 | STITCH_F64 | STITCH_F16 | STITCH_BF16 | STITCH_F8E4M3 | STITCH_F8E5M2)
#define STITCH__COMPLEX_DTYPES (STITCH_C64 | STITCH_C128)

/* By how much two right answers of a handler may differ, relatively. */
static inline double stitch__tolerance(const stitch_handler *handler) {
  return handler->tolerance > 0 ? handler->tolerance : 1e-4;
}

/* The dtype of the numbers that make up an element: a complex element is two floats. */
stitch_dtype stitch__number_dtype(stitch_dtype dtype);
/* `dtype` is not complex. */
double stitch__read_number(stitch_dtype dtype, const void *numbers, size_t index);

stitch__text stitch__index_text(const stitch_type *type, size_t element); /* "[1,2]" */

typedef struct stitch__difference {
  size_t count, element; /* how many numbers differ, and the element of the first */
  double got, expected;
} stitch__difference;

/* Floats may differ by `tolerance` or two units in the last place, relative to their own size plus
 * the tensor's mean size, since sums cancel. NaN equals NaN. All else must be the same. */
stitch__difference stitch__compare(const stitch_type *type, const void *got, const void *expected,
                                   double tolerance);
/* "at [1,2], 3 instead of 4 (5 of 6 numbers differ)" */
stitch__text stitch__difference_text(const stitch_type *type, const stitch__difference *difference);

#endif
