/* The four kinds of work to which every handler comes down. A job is the argument of a CPU task and
 * of a CUDA kernel alike. */
#ifndef MATH_JOBS_H
#define MATH_JOBS_H

#include "plugins/common/half.h"
#include "walk.h"

enum {
  BLOCK_THREADS = 256,   /* of every kernel */
  THREAD_ELEMENTS = 4,   /* loads that a thread of an elementwise kernel has in flight */
  TILE_ELEMENTS = 16384, /* the work of a CPU tile: some microseconds */
};

/* ---- Map: out[i] = formula(a[i], b[i], c[i], k), in f32 ---- */

/* X(name, inputs, tenths of a nanosecond for a vector that is in cache, expression). The functions
 * are those of formulas.h. In a gradient, b is the cotangent. */
#define FORMULAS(X)                                                                                \
  X(identity, 1, 8, a)                                                                             \
  X(add, 2, 10, a + b)                                                                             \
  X(sub, 2, 10, a - b)                                                                             \
  X(mul, 2, 10, (a) * (b))                                                                         \
  X(div, 2, 20, a / b)                                                                             \
  X(scale, 1, 8, (a) * (k))                                                                        \
  X(neg, 1, 8, -a)                                                                                 \
  X(exp, 1, 30, vec_exp(a))                                                                        \
  X(tanh, 1, 60, ISA(tanh)(a))                                                                     \
  X(sigmoid, 1, 45, ISA(sigmoid)(a))                                                               \
  X(relu, 1, 8, vec_select(a < 0.0F, vec_splat(0), a))                                             \
  X(silu, 1, 50, ISA(sigmoid)(a) * a)                                                              \
  X(gelu, 1, 70, ISA(normal_cdf)(a) * a)                                                           \
  X(gelu_tanh, 1, 60, ISA(sigmoid)(ISA(gelu_logit)(a)) * a)                                        \
  X(divisor_grad, 3, 25, -(a / c) * b)                                                             \
  X(tanh_grad, 2, 12, (1.0F - a) * (1.0F + a) * b)                                                 \
  X(sigmoid_grad, 2, 12, (1.0F - a) * a * b)                                                       \
  X(relu_grad, 2, 10, vec_select(a > 0.0F, b, vec_splat(0)))                                       \
  X(silu_grad, 2, 65, ISA(gated_slope)(a, a, vec_splat(1)) * b)                                    \
  X(gelu_grad, 2, 80, ISA(gelu_slope)(a) * b)                                                      \
  X(gelu_tanh_grad, 2, 85, ISA(gelu_tanh_slope)(a) * b)

enum formula {
#define X(name, inputs, cost, expression) FORMULA_##name,
  FORMULAS(X)
#undef X
      FORMULA_COUNT
};

enum { MAP_INPUTS = 3 };

struct map_job {
  float *out; /* may be one of the inputs */
  int64_t count;
  float k;
  int32_t formula;
  const float *in[MAP_INPUTS]; /* last, so that a task can leave out those that it lacks */
};

struct broadcast_job {
  struct map_job map;
  struct walk walk[MAP_INPUTS];
};

/* ---- Reduce: the sum, or the place of the maximum, over some axes of an f32 tensor ---- */

enum reduction { REDUCE_SUM, REDUCE_ARGMAX_I32, REDUCE_ARGMAX_I64 };

/* A sum, or an argmax_key and its index. */
struct partial {
  double value;
  int64_t index;
};

/* With few outputs, each is first reduced in several parts, which a second command merges. */
struct reduce_job {
  void *out;
  const float *in;
  struct partial *partials; /* [outputs, parts], if there are several parts */
  struct walk kept, reduced;
  int64_t outputs, length, parts;
  int64_t tile_outputs; /* CPU */
  int32_t team;         /* CUDA: the threads that share one part: 1, a warp or a block */
  int32_t reduction;
};

/* Orders floats as argmax does: NaN above all, and both zeros alike. With no branch, so that it
 * vectorises. */
PORTABLE int32_t argmax_key(float x) {
  int32_t bits = (int32_t)f32_bits(x);
  int32_t size = bits & INT32_MAX, sign = bits >> 31, nan = (0x7F800000 - size) >> 31;
  return (((size ^ sign) - sign) & ~nan) | (INT32_MAX & nan);
}

PORTABLE struct partial partial_none(int32_t reduction) {
  struct partial none = {reduction == REDUCE_SUM ? 0.0 : (double)INT32_MIN, 0};
  return none;
}

PORTABLE struct partial partial_merge(int32_t reduction, struct partial a, struct partial b) {
  if (reduction != REDUCE_SUM)
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
  a.value += b.value;
  return a;
}

/* Stores one of `parts` parts of an output, which is the result if it is the only one. */
PORTABLE void partial_store(const struct reduce_job *job, int64_t output, int64_t part,
                            int64_t parts, struct partial partial) {
  if (parts > 1)
    job->partials[output * parts + part] = partial;
  else if (job->reduction == REDUCE_SUM)
    ((float *)job->out)[output] = (float)partial.value;
  else if (job->reduction == REDUCE_ARGMAX_I32)
    ((int32_t *)job->out)[output] = (int32_t)partial.index;
  else
    ((int64_t *)job->out)[output] = partial.index;
}

/* ---- Move: elements of any dtype, from one walk to another ---- */

enum { SQUARE = 32 }; /* the side of the blocks in which a transposition goes */

/* Each address is a tensor's own, and `update` changes nothing else. */
struct move_job {
  void *to;
  const void *from; /* NULL for zeros */
  int64_t to_start, from_start, count;
  int64_t unit; /* the bytes of an element: 1, 2, 4, 8 or 16 */
  struct walk to_walk, from_walk;

  /* A transposition. The walks lead to the corners of planes of rows x columns, in which `from` is
   * contiguous down a column and `to` along a row. */
  int64_t rows, columns, to_row_stride, from_column_stride, squares;
};

struct square {
  int64_t to, from, rows, columns;
};

PORTABLE struct square square_at(const struct move_job *job, int64_t index) {
  int64_t across = ceil_div(job->columns, SQUARE), down = ceil_div(job->rows, SQUARE);
  int64_t column = index % across * SQUARE, row = index / across % down * SQUARE;
  int64_t plane = index / across / down;
  struct square square = {job->to_start + walk_offset(&job->to_walk, plane) +
                              row * job->to_row_stride + column,
                          job->from_start + walk_offset(&job->from_walk, plane) +
                              column * job->from_column_stride + row,
                          min_i64(job->rows - row, SQUARE), min_i64(job->columns - column, SQUARE)};
  return square;
}

/* ---- Cast ---- */

enum { REALS = STITCH_F32 | STITCH_F64 | STITCH_F16 | STITCH_BF16 };

struct cast_job {
  void *to;
  const void *from;
  int64_t count;
  stitch_dtype to_dtype, from_dtype;
  int32_t to_unit, from_unit; /* the bytes of an element */
};

#endif
