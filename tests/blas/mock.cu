#include "tests/blas/mock.h"

static __device__ float element(const mock_operand &x, int row, int column) {
  const int index = x.transposed ? column + row * x.leading : row + column * x.leading;
  return x.data[blockIdx.z * x.stride + index];
}

// A column-major product. It writes the workspace, so that sharing one shows as a race.
extern "C" __global__ void product(mock_product p) {
  const int row = (int)threadIdx.x, column = (int)blockIdx.x;
  float sum = 0;
  for (int i = 0; i < p.k; i++)
    sum += element(p.a, row, i) * element(p.b, i, column);
  p.c[blockIdx.z * p.c_stride + row + column * p.c_leading] = p.alpha * sum;
  *p.workspace = sum;
}
