// The kernels of nn.linear, and the weighted sums of the gradients.
#include "lanes.cuh"

// A group makes one output for up to ROWS rows. Neighbouring blocks take the same outputs, so that
// weights come from memory once.
template <stitch_dtype DTYPE, int ROWS> __device__ void linear(const linear_args &args) {
  const int64_t panels = ROWS == 1 ? 1 : ceil_div(args.rows, ROWS);
  for (int64_t block = blockIdx.x; block / panels * blockDim.y < args.outputs; block += gridDim.x) {
    const int64_t first_row = block % panels * ROWS;
    const int64_t output = block / panels * blockDim.y + threadIdx.y;
    const int64_t inputs = output < args.outputs ? args.inputs : 0;
    float sums[ROWS] = {};
#pragma unroll 2
    for (int64_t i = threadIdx.x * LANE_ELEMENTS; i < inputs; i += blockDim.x * LANE_ELEMENTS) {
      const float4 weights = load_four<DTYPE>(args.weight.data, output * inputs + i, inputs - i);
#pragma unroll
      for (int row = 0; row < ROWS; row++)
        if (row == 0 || first_row + row < args.rows)
          sums[row] = add_products(
              load_four<STITCH_F32>(args.x, (first_row + row) * inputs + i, inputs - i), weights,
              sums[row]);
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      const float sum = group_sum(sums[row]);
      if (threadIdx.x == 0 && output < args.outputs && first_row + row < args.rows)
        args.y[(first_row + row) * args.outputs + output] =
            args.bias.data ? sum + floats_get(args.bias, output) : sum;
    }
  }
}

#define LINEAR_KERNELS(suffix, dtype)                                                              \
  KERNEL nn_linear_one_##suffix(const linear_args args) {                                          \
    linear<dtype, 1>(args);                                                                        \
  }                                                                                                \
  KERNEL nn_linear_many_##suffix(const linear_args args) {                                         \
    linear<dtype, LINEAR_ROWS>(args);                                                              \
  }
LINEAR_KERNELS(f32, STITCH_F32)
LINEAR_KERNELS(f16, STITCH_F16)
LINEAR_KERNELS(bf16, STITCH_BF16)

// A block makes 32 columns of one row, and its warps share out the terms.
KERNEL nn_mix(const mix_args args) {
  __shared__ float of_warp[BLOCK_THREADS / WARP][WARP];
  const int64_t blocks = args.rows * ceil_div(args.width, WARP);
  for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    const int64_t row = block % args.rows, column = block / args.rows * WARP + threadIdx.x;
    float sum = 0;
    for (int64_t term = threadIdx.y; term < args.terms && column < args.width; term += blockDim.y) {
      const float factor =
          args.factors ? args.factors[row * args.row_stride + term * args.term_stride] : 1;
      sum = fmaf(factor, floats_get(args.matrix, term * args.width + column), sum);
    }
    of_warp[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y == 0 && column < args.width) {
      for (unsigned warp = 1; warp < blockDim.y; warp++)
        sum += of_warp[warp][threadIdx.x];
      floats_set(args.out, row * args.width + column, sum);
    }
    __syncthreads();
  }
}
