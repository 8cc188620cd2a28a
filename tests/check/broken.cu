#include "tests/check/broken.h"

extern "C" __global__ void curve(job j) {
  int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (j.plan && *j.plan < j.count) j.count = *j.plan;
  if (i >= j.count + (j.fault == WRITES_PAST_RESULT) - (j.fault == SKIPS_LAST)) return;
  float x = i < j.count ? j.x[i * j.stride] : 0;
  j.y[i] = j.factor * x + x * x + (j.fault == KERNEL_DIFFERS ? 0.01F : 0);
  if (j.fault == WRITES_OPERAND && i == 2) const_cast<float *>(j.x)[i] = 7;
}
