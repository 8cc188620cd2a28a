#include "axpy.h"

extern "C" __global__ void axpy(axpy_args a) {
  int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < a.count) a.out[i] = a.alpha * a.x[i] + a.y[i];
}
