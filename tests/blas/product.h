/* Products of random matrices, checked against double precision. */
#ifndef TESTS_BLAS_PRODUCT_H
#define TESTS_BLAS_PRODUCT_H

#include "tests/cudasim/cudasim.h"
#include "tests/support/support.h"

typedef struct product {
  DLTensor *a, *b, *c;
  bool transpose_a, transpose_b;
  double alpha;
} product;

product product_new(fixture *f, const char *a, const char *b, const char *c);
stitch_status product_invoke(fixture *f, const product *p);
void product_check(fixture *f, const product *p);

/* These skip the test where the library cannot run. */
void use_openblas(fixture *f);
void use_cublas(fixture *f);
void use_mock_cublas(fixture *f);
/* A counter of the mock's, such as "mock_handles". */
int mock_count(const char *name);

#define TEST_WITH(use, suite, name, body)                                                          \
  Test(suite, name) {                                                                              \
    fixture f;                                                                                     \
    use(&f);                                                                                       \
    body(&f);                                                                                      \
    fixture_close(&f);                                                                             \
  }

#define ON_EACH_LIBRARY(name)                                                                      \
  static void name(fixture *f);                                                                    \
  TEST_WITH(use_openblas, gemm, name##_cpu, name)                                                  \
  TEST_WITH(use_cublas, gemm, name##_cuda, name)                                                   \
  TEST_WITH(use_mock_cublas, gemm, name##_mock_cuda, name)                                         \
  static void name(fixture *f)

#endif
