// The CUDA side of jobs.h. Every kernel has BLOCK_THREADS threads a block and strides over its
// work, so any grid gives the same result.
#include "cast_rules.h"
#include "jobs.h"
#include "plugins/common/reduce.cuh"

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)

// ---- Map ----

// What formulas.h needs of vec.h, for a single lane.
#define ISA(name) name##_cuda
#define VEC_INLINE static __device__ __forceinline__
#define vec_splat(x) static_cast<float>(x)
#define vec_select(mask, yes, no) ((mask) ? (yes) : (no))
#define vec_fma fmaf
#define vec_abs fabsf
#define vec_exp expf
using vec = float;
using vec_mask = bool;

#include "formulas.h"

// A thread loads all of its elements before it stores any. The compiler could not do that for it,
// since `out` may be an input.
template <int inputs, vec apply(vec, vec, vec, vec)> __device__ void map(const map_job &job) {
  constexpr int64_t span = BLOCK_THREADS * THREAD_ELEMENTS;
  for (int64_t first = blockIdx.x * span + threadIdx.x; first < job.count;
       first += gridDim.x * span) {
    float in[THREAD_ELEMENTS][MAP_INPUTS] = {};
#pragma unroll
    for (int step = 0; step < THREAD_ELEMENTS; step++) {
      const int64_t at = first + step * BLOCK_THREADS;
#pragma unroll
      for (int input = 0; input < inputs; input++)
        if (at < job.count) in[step][input] = job.in[input][at];
    }
#pragma unroll
    for (int step = 0; step < THREAD_ELEMENTS; step++) {
      const int64_t at = first + step * BLOCK_THREADS;
      if (at < job.count) job.out[at] = apply(in[step][0], in[step][1], in[step][2], job.k);
    }
  }
}

#define X(name, inputs, cost, expression)                                                          \
  KERNEL math_##name(const map_job job) {                                                          \
    map<inputs, ISA(apply_##name)>(job);                                                           \
  }
FORMULAS(X)
#undef X

KERNEL math_broadcast(const broadcast_job job) {
  for (int64_t at = grid_thread(); at < job.map.count; at += grid_threads()) {
    float in[MAP_INPUTS] = {};
#pragma unroll
    for (int input = 0; input < MAP_INPUTS; input++)
      if (job.map.in[input]) in[input] = job.map.in[input][walk_offset(&job.walk[input], at)];
    switch (job.map.formula) {
#define X(name, inputs, cost, expression)                                                          \
  case FORMULA_##name: job.map.out[at] = ISA(apply_##name)(in[0], in[1], in[2], job.map.k); break;
      FORMULAS(X)
#undef X
    default: break;
    }
  }
}

// ---- Reduce ----

static __device__ partial shuffle_xor(partial value, int lanes) {
  return {shuffle_xor(value.value, lanes), shuffle_xor(value.index, lanes)};
}

// A team takes one part of one output. Its threads, and the parts, take the elements in turn.
template <class Load>
__device__ void reduce(const reduce_job &job, int32_t reduction, int64_t length, int64_t parts,
                       Load load) {
  const auto merge = [=](partial a, partial b) { return partial_merge(reduction, a, b); };
  const unsigned team = job.team, member = threadIdx.x % team;
  const int64_t teams = BLOCK_THREADS / team;
  for (int64_t item = blockIdx.x * teams + threadIdx.x / team; item < job.outputs * parts;
       item += gridDim.x * teams) {
    const int64_t part = item / job.outputs, output = item - part * job.outputs;
    const int64_t start = walk_offset(&job.kept, output), stride = parts * team;
    partial total = partial_none(reduction);
    for (int64_t at = part * team + member; at < length; at += THREAD_ELEMENTS * stride) {
      partial loaded[THREAD_ELEMENTS];
#pragma unroll
      for (int step = 0; step < THREAD_ELEMENTS; step++)
        loaded[step] = at + step * stride < length ? load(output, start, at + step * stride)
                                                   : partial_none(reduction);
#pragma unroll
      for (const partial &next : loaded)
        total = merge(total, next);
    }
    if (team == WARP) total = warp_reduce(total, merge);
    if (team == BLOCK_THREADS) total = block_reduce(total, merge, partial_none(reduction));
    if (member == 0) partial_store(&job, output, part, parts, total);
  }
}

KERNEL math_sum(const reduce_job job) {
  reduce(job, REDUCE_SUM, job.length, job.parts, [&](int64_t, int64_t start, int64_t at) {
    return partial{job.in[start + walk_offset(&job.reduced, at)], 0};
  });
}

KERNEL math_argmax(const reduce_job job) {
  reduce(job, REDUCE_ARGMAX_I64, job.length, job.parts, [&](int64_t, int64_t start, int64_t at) {
    const int32_t key = argmax_key(job.in[start + walk_offset(&job.reduced, at)]);
    return partial{static_cast<double>(key), at};
  });
}

KERNEL math_merge_parts(const reduce_job job) {
  reduce(job, job.reduction, job.parts, 1, [&](int64_t output, int64_t, int64_t at) {
    return job.partials[output * job.parts + at];
  });
}

// ---- Move ----

// Calls body(T()), for a type T of `unit` bytes.
template <class Body> __device__ void with_unit(int64_t unit, Body body) {
  if (unit == 16) body(uint4());
  if (unit == 8) body(uint64_t());
  if (unit == 4) body(uint32_t());
  if (unit == 2) body(uint16_t());
  if (unit == 1) body(uint8_t());
}

KERNEL math_move(const move_job job) {
  for (int64_t at = grid_thread(); at < job.count; at += grid_threads()) {
    const int64_t to = job.to_start + walk_offset(&job.to_walk, at);
    const int64_t from = job.from_start + walk_offset(&job.from_walk, at);
    with_unit(job.unit, [&](auto value) {
      using T = decltype(value);
      if (job.from) value = static_cast<const T *>(job.from)[from];
      static_cast<T *>(job.to)[to] = value;
    });
  }
}

// Through shared memory, so that both the loads and the stores of a warp are contiguous. The extra
// element of each line spreads a row over the banks.
KERNEL math_transpose(const move_job job) {
  constexpr int pitch = SQUARE + 1, lines = BLOCK_THREADS / SQUARE;
  __shared__ uint4 memory[SQUARE * pitch];
  const int lane = threadIdx.x % SQUARE, first = threadIdx.x / SQUARE;
  for (int64_t index = blockIdx.x; index < job.squares; index += gridDim.x) {
    const square at = square_at(&job, index);
    with_unit(job.unit, [&](auto value) {
      using T = decltype(value);
      T *buffer = reinterpret_cast<T *>(memory), *to = static_cast<T *>(job.to) + at.to;
      const T *from = static_cast<const T *>(job.from) + at.from;
#pragma unroll
      for (int step = 0, column = first; step < SQUARE / lines; step++, column += lines)
        if (column < at.columns && lane < at.rows)
          buffer[column * pitch + lane] = from[column * job.from_column_stride + lane];
      __syncthreads();
#pragma unroll
      for (int step = 0, row = first; step < SQUARE / lines; step++, row += lines)
        if (row < at.rows && lane < at.columns)
          to[row * job.to_row_stride + lane] = buffer[lane * pitch + row];
      __syncthreads();
    });
  }
}

// ---- Cast ----

KERNEL math_cast(const cast_job job) {
  for (int64_t at = grid_thread(); at < job.count; at += grid_threads())
    cast_block(static_cast<char *>(job.to) + at * job.to_unit, job.to_dtype,
               static_cast<const char *>(job.from) + at * job.from_unit, job.from_dtype);
}
