/* The arguments of the mock's kernel, with the meaning that cuBLAS gives them. */
#ifndef TESTS_BLAS_MOCK_H
#define TESTS_BLAS_MOCK_H

struct mock_operand {
  const float *data;
  long long stride;
  int leading, transposed;
};

struct mock_product {
  struct mock_operand a, b;
  float *c, *workspace;
  long long c_stride;
  int c_leading, k;
  float alpha;
};

#endif
