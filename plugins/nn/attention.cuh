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

inline __device__ partial merge(partial a, partial b) {
  const float peak = fmaxf(a.peak, b.peak);
  const float of_a = expf(a.peak - peak), of_b = expf(b.peak - peak);
  return {peak,
          a.sum * of_a + b.sum * of_b,
          {a.values.x * of_a + b.values.x * of_b, a.values.y * of_a + b.values.y * of_b,
           a.values.z * of_a + b.values.z * of_b, a.values.w * of_a + b.values.w * of_b}};
}

// Each group takes every blockDim.y-th position, and this thread the values from `column`.
inline __device__ partial attend(const attention_args &args, const float *q, int64_t start,
                                 int64_t length, int64_t column) {
  partial own = {-FLT_MAX, 0, {}};
  for (int64_t first = 0; first < length; first += blockDim.y) {
    const bool active = first + threadIdx.y < length;
    const int64_t at = start + (first + threadIdx.y) * args.size;
    float score = 0;
#pragma unroll 1
    for (int64_t i = threadIdx.x * LANE_ELEMENTS; active && i < args.size; i += ATTENTION_SLICE)
      score = add_products(load_four<STITCH_F32>(q, i, args.size - i),
                           load_four<STITCH_F32>(args.keys, at + i, args.size - i), score);
    score = group_sum(score) * static_cast<float>(args.scale);
    if (active)
      own = merge(own,
                  {score, 1, load_four<STITCH_F32>(args.values, at + column, args.size - column)});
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
  for (int64_t block = blockIdx.x; block < args.rows * heads * slices; block += gridDim.x) {
    const int64_t query = block / slices;
    const int64_t column = block % slices * ATTENTION_SLICE + threadIdx.x * LANE_ELEMENTS;
    const place own = place_of(&args, query / heads);
    if (!place_exists(&args, own)) continue;
    const int64_t start = cache_start(&args, own.sequence, query % heads / args.group);
    const partial all =
        merge_groups(attend(args, args.q + query * args.size, start, own.position + 1, column));
    const float values[] = {all.values.x, all.values.y, all.values.z, all.values.w};
#pragma unroll
    for (int i = 0; i < LANE_ELEMENTS; i++)
      if (threadIdx.y == 0 && column + i < args.size)
        args.y[query * args.size + column + i] = values[i] / all.sum;
  }
}
