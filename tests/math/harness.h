/* What the tests of the math plugin share. */
#ifndef TESTS_MATH_HARNESS_H
#define TESTS_MATH_HARNESS_H

#include <math.h>
#include <stdlib.h>

#include "tests/support/each_isa.h"

#define INTS(name, ...)                                                                            \
  STITCH_INTS(name, ((const int64_t[]){__VA_ARGS__}), COUNT(((const int64_t[]){__VA_ARGS__})))

/* Calls math.HANDLER, with SUFFIX "" or "_grad". */
stitch_status invoke(fixture *f, const char *handler, const char *suffix,
                     const DLTensor *const *operands, const DLTensor *const *results,
                     const stitch_attr *attrs);

/* Each of these tensors starts one element past an aligned address if `skewed` is set. */
extern bool skewed;
DLTensor *tensor_of(fixture *f, stitch_type type, const void *data);
DLTensor *blank_like(fixture *f, const DLTensor *tensor);
DLTensor *random_floats(fixture *f, stitch_type type, float low, float high);
DLTensor *random_bytes(fixture *f, stitch_type type);
void free_tensors(fixture *f);

/* The place of the element `index`, counted in row-major order, and back. An axis of size 1 takes
 * any place, as in broadcasting. */
void place_of(const stitch_type *type, int64_t index, int64_t *out_place);
int64_t index_of(const stitch_type *type, const int64_t *place);

/* Whether `got` is `expected` as an f32, or within `slack` of it. Zeros may differ in sign. */
bool is_close(float got, double expected, double slack);

/* As cr_assert, but silent and cheap when it holds, for loops over elements. */
#define CHECK(condition, ...)                                                                      \
  do {                                                                                             \
    if (!(condition)) cr_assert_fail(__VA_ARGS__);                                                 \
  } while (0)

#endif
