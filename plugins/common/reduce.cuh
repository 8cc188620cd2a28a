// Reductions over a warp and over a block. Every thread takes part and gets the result, and the
// order of operations is fixed. Blocks are one-dimensional, and a whole number of warps.
#ifndef PLUGINS_COMMON_REDUCE_CUH
#define PLUGINS_COMMON_REDUCE_CUH

#include <math.h>
#include <stdint.h>

constexpr int WARP = 32;

struct Sum {
  template <class T> __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Skips NaN, as fmaxf does.
struct Max {
  __device__ float operator()(float a, float b) const {
    return fmaxf(a, b);
  }
};

// Overload this for a struct that is to be reduced.
template <class T> __device__ T shuffle_xor(T value, int lanes) {
  return __shfl_xor_sync(0xFFFFFFFF, value, lanes);
}

template <class T, class Combine> __device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int lanes = WARP / 2; lanes > 0; lanes /= 2)
    value = combine(value, shuffle_xor(value, lanes));
  return value;
}

// Synchronises the block, and may be called again at once.
template <class T, class Combine> __device__ T block_reduce(T value, Combine combine, T identity) {
  __shared__ T of_warp[WARP];
  const unsigned lane = threadIdx.x % WARP;
  value = warp_reduce(value, combine);
  if (lane == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = lane < blockDim.x / WARP ? of_warp[lane] : identity;
  __syncthreads();
  return warp_reduce(value, combine);
}

inline __device__ float warp_sum(float value) {
  return warp_reduce(value, Sum());
}

inline __device__ float warp_max(float value) {
  return warp_reduce(value, Max());
}

inline __device__ float block_sum(float value) {
  return block_reduce(value, Sum(), 0.0F);
}

inline __device__ float block_max(float value) {
  return block_reduce(value, Max(), -INFINITY);
}

// For a loop over items in which the whole grid strides.
inline __device__ int64_t grid_thread() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

inline __device__ int64_t grid_threads() {
  return static_cast<int64_t>(gridDim.x) * blockDim.x;
}

#endif
