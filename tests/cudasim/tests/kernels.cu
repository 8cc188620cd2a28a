// Kernels for the stand-in's own tests: planted faults, and a sample of what nvcc emits.
#include <cassert>
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

static __device__ int thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

// Most kernels take (out, in, n), so that one helper launches them.
KERNEL add(int *out, const int *in, int n) {
  out[thread_number()] = in[thread_number()] + n;
}

KERNEL scatter(int *out, const int *in, int n) {
  out[thread_number() * 2 + n] = in[0];
}

KERNEL copy_vectors(int4 *out, const int4 *in, int) {
  out[thread_number()] = in[thread_number()];
}

KERNEL check(int *, const int *, int n) {
  assert(n > 0);
}

// Reverses a block through dynamic shared memory, with a barrier unless n is 0.
KERNEL reverse(int *out, const int *in, int n) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = in[thread_number()];
  if (n) __syncthreads();
  out[thread_number()] = staged[blockDim.x - 1 - threadIdx.x];
}

KERNEL desert_shuffle(int *out, const int *, int n) {
  if (threadIdx.x < n) out[threadIdx.x] = __shfl_xor_sync(~0U, n, 1);
  __syncthreads();
  out[threadIdx.x] += 1;
}

KERNEL __launch_bounds__(128) sum(int *out, const int *in, int n) {
  __shared__ int of_warp[4];
  int total = 0;
  for (int i = thread_number(); i < n; i += gridDim.x * blockDim.x)
    total += in[i];
  for (int step = 16; step; step /= 2)
    total += __shfl_down_sync(~0U, total, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(out, of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3]);
}

KERNEL collectives(int *out, const int *, int) {
  int lane = threadIdx.x % 32, *mine = out + 8 * threadIdx.x;
  mine[0] = __ballot_sync(~0U, lane % 3 == 0);
  mine[1] = __shfl_up_sync(~0U, lane, 3, 8);
  mine[2] = __shfl_sync(~0U, lane, 5, 16);
  mine[3] = __reduce_add_sync(lane < 16 ? 0xffffU : 0xffff0000U, lane);
  mine[4] = __syncthreads_count(threadIdx.x % 5 == 0);
  mine[5] = __match_any_sync(~0U, lane / 4);
  mine[6] = __all_sync(~0U, threadIdx.x < 40) + 2 * __any_sync(~0U, threadIdx.x == 40);
  mine[7] = lane & 1 ? __shfl_xor_sync(0xaaaaaaaaU, lane, 2) : -1;
}

KERNEL rotate_grid(int *out, int *in, int n) {
  in[thread_number()] = thread_number();
  cooperative_groups::this_grid().sync();
  out[thread_number()] = in[(thread_number() + n) % (gridDim.x * blockDim.x)];
}

KERNEL functions(float *out, const float *in, int) {
  float x = in[thread_number()], *mine = out + 8 * thread_number();
  mine[0] = expf(x);
  mine[1] = tanhf(x);
  mine[2] = erff(x);
  mine[3] = sinf(x);
  mine[4] = cosf(x);
  mine[5] = powf(1.25F, x);
  mine[6] = logf(x);
  mine[7] = sqrtf(x);
}

KERNEL double_functions(double *out, const float *in, int) {
  double x = in[thread_number()], *mine = out + 2 * thread_number();
  mine[0] = sin(x);
  mine[1] = pow(1.25, x);
}

KERNEL halves(float *out, const float *in, int) {
  __half2 twice = __hadd2(__floats2half2_rn(in[0], in[1]), __floats2half2_rn(in[0], in[1]));
  out[0] = __low2float(twice);
  out[1] = __high2float(twice);
  out[2] = __bfloat162float(__float2bfloat16(in[0]) * __float2bfloat16(in[1]));
}

struct table {
  char first;
  long long entries[6];
};

__constant__ int primes[6] = {2, 3, 5, 7, 11, 13};
__device__ int launches;

static __device__ __noinline__ long long divide(const long long *a, int b) {
  return *a / b;
}

KERNEL look_up(long long *out, const __grid_constant__ table values) {
  int i = threadIdx.x;
  long long local[6];
  for (int j = 0; j < 6; j++)
    local[j] = values.entries[(i + j) % 6];
  out[i] = divide(&local[5 - i], primes[i]) + values.first + atomicAdd(&launches, 0);
}
