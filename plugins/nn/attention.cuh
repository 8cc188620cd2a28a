// The kernels of nn.attention.
#include <float.h>

#include "lanes.cuh"

// Whether a later row has the same place, and so replaces this one. The whole block takes part.
inline __device__ bool is_replaced(const attention_args &args, int64_t row, place own) {
  if (!args.sequences.data || row + 1 == args.rows) return false;
  float found = 0;
  for (int64_t later = row + 1 + threadIdx.x; later < args.rows; later += blockDim.x) {
    const place other = place_of(&args, later);
    if (other.sequence == own.sequence && other.position == own.position) found = 1;
  }
  return block_max(found) != 0;
}

// Every bad row reports the first, so that the two numbers of the slot belong together.
inline __device__ void report_bad_place(const attention_args &args) {
  place bad = place_of(&args, 0);
  for (int64_t row = 1; place_exists(&args, bad); row++)
    bad = place_of(&args, row);
  if (in_range(bad.sequence, args.sequence_count))
    report_index(args.error_slot, bad.position, args.capacity);
  else
    report_index(args.error_slot, bad.sequence, args.sequence_count);
}

// A block stores one row.
KERNEL nn_attention_store(const attention_args args) {
  const int64_t width = args.kv_heads * args.size;
  for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
    const place own = place_of(&args, row);
    if (!place_exists(&args, own)) {
      if (threadIdx.x == 0) report_bad_place(args);
      continue;
    }
    if (is_replaced(args, row, own)) continue;
    for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
      const int64_t to = cache_start(&args, own.sequence, i / args.size) +
                         own.position * args.size + i % args.size;
      args.keys[to] = args.k[row * width + i];
      args.values[to] = args.v[row * width + i];
    }
  }
}

// A softmax over some of the positions: the greatest score, and relative to it the sum of the
// weights and that of the weighted values. The peak starts finite, so a score of -inf weighs 0.
struct partial {
  float peak, sum;
  float4 values;
};

// It spells out its roundings, so that each copy that the compiler makes gives the same bits.
inline __device__ partial merge(partial a, partial b) {
  const float peak = fmaxf(a.peak, b.peak);
  const float of_a = expf(a.peak - peak), of_b = expf(b.peak - peak);
  const auto blend = [=](float from_a, float from_b) {
    return fmaf(from_a, of_a, __fmul_rn(from_b, of_b));
  };
  return {peak,
          blend(a.sum, b.sum),
          {blend(a.values.x, b.values.x), blend(a.values.y, b.values.y),
           blend(a.values.z, b.values.z), blend(a.values.w, b.values.w)}};
}

// This thread's share of a score, for the slices of a long head after the first.
template <bool IN_FOURS>
__device__ float later_slices(const float *q, const float *key, int64_t size) {
  float sum = 0;
#pragma unroll 1
  for (int64_t i = ATTENTION_SLICE + threadIdx.x * LANE_ELEMENTS; i < size; i += ATTENTION_SLICE)
    sum = add_products(load_four<STITCH_F32, IN_FOURS>(q, i, size - i),
                       load_four<STITCH_F32, IN_FOURS>(key, i, size - i), sum);
  return sum;
}

// Each group takes every blockDim.y-th position, and this thread the values from `column`.
template <bool IN_FOURS>
__device__ partial attend(const attention_args &args, const float *q, int64_t start, int64_t length,
                          int64_t column) {
  const int64_t size = args.size, lane = threadIdx.x * LANE_ELEMENTS;
  const float4 query = load_four<STITCH_F32, IN_FOURS>(q, lane, size - lane);
  partial own = {-FLT_MAX, 0, {}};
  for (int64_t first = 0; first < length; first += LOADS_IN_FLIGHT * blockDim.y) {
    int64_t at[LOADS_IN_FLIGHT];
    float4 keys[LOADS_IN_FLIGHT], values[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      at[i] = start + min_i64(first + i * blockDim.y + threadIdx.y, length - 1) * size;
      keys[i] = load_four<STITCH_F32, IN_FOURS>(args.keys, at[i] + lane, size - lane);
      values[i] = load_four<STITCH_F32, IN_FOURS>(args.values, at[i] + column, size - column);
    }
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      const int64_t position = first + i * blockDim.y;
      if (position >= length) break;
      const float share =
          add_products(query, keys[i], later_slices<IN_FOURS>(q, args.keys + at[i], size));
      const float score = __fmul_rn(group_sum(share), static_cast<float>(args.scale));
      if (position + threadIdx.y < length) own = merge(own, {score, 1, values[i]});
    }
  }
  return own;
}

// The first group gets the merger of all.
inline __device__ partial merge_groups(partial own) {
  __shared__ partial of_thread[BLOCK_THREADS];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    of_thread[thread] = own;
    __syncthreads();
    if (threadIdx.y < half) own = merge(own, of_thread[thread + half * blockDim.x]);
    __syncthreads();
  }
  return own;
}

// A block makes one slice of the result of one query.
KERNEL nn_attention(const attention_args args) {
  const int64_t slices = ceil_div(args.size, ATTENTION_SLICE), heads = args.kv_heads * args.group;
  const bool aligned = in_fours(floats_of_f32(args.q), args.size) &&
                       in_fours(floats_of_f32(args.keys), args.size) &&
                       in_fours(floats_of_f32(args.values), args.size);
  for (int64_t block = blockIdx.x; block < args.rows * heads * slices; block += gridDim.x) {
    const int64_t query = block / slices;
    const int64_t column = block % slices * ATTENTION_SLICE + threadIdx.x * LANE_ELEMENTS;
    const place own = place_of(&args, query / heads);
    partial all = {0, NAN, {}}; // what a row gets whose place does not exist
    if (place_exists(&args, own)) {
      const int64_t start = cache_start(&args, own.sequence, query % heads / args.group);
      const float *q = args.q + query * args.size;
      all = merge_groups(aligned ? attend<true>(args, q, start, own.position + 1, column)
                                 : attend<false>(args, q, start, own.position + 1, column));
    }
    const float values[] = {all.values.x, all.values.y, all.values.z, all.values.w};
#pragma unroll
    for (int i = 0; i < LANE_ELEMENTS; i++)
      if (threadIdx.y == 0 && column + i < args.size)
        args.y[query * args.size + column + i] = values[i] / all.sum;
  }
}
