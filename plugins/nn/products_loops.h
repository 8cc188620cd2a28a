/* The loops of products.h, for one instruction set.
 *
 * Summing the lanes of one vector at a time would cost more than a short dot product. So products
 * are made in quads, one row of x with four of the matrix, and QUADS of these are summed together
 * into one vector of results. */
#include "lanes.h"

#define QUADS (VEC_LANES / 4)

/* Two elements of a, then two of b, within each group of four lanes. */
#undef PICK
#if VEC_LANES == 16
#define PICK(a, b, i, j) _mm512_shuffle_ps(a, b, _MM_SHUFFLE(j, i, j, i))
#elif VEC_LANES == 8
#define PICK(a, b, i, j) _mm256_shuffle_ps(a, b, _MM_SHUFFLE(j, i, j, i))
#else
#define PICK(a, b, i, j) ((vec){(a)[i], (a)[j], (b)[i], (b)[j]})
#endif

/* Lane i of each group of four gets that group's sum in sums[i]. */
VEC_INLINE vec ISA(fold_quad)(const vec sums[4]) {
  vec low = PICK(sums[0], sums[1], 0, 1) + PICK(sums[0], sums[1], 2, 3);
  vec high = PICK(sums[2], sums[3], 0, 1) + PICK(sums[2], sums[3], 2, 3);
  return PICK(low, high, 0, 2) + PICK(low, high, 1, 3);
}

/* Group i of four lanes gets the sum of the groups in quads[i]. */
VEC_INLINE vec ISA(fold_groups)(const vec quads[QUADS]) {
#if VEC_LANES == 16
  vec low = _mm512_shuffle_f32x4(quads[0], quads[1], 0x44) +
            _mm512_shuffle_f32x4(quads[0], quads[1], 0xEE);
  vec high = _mm512_shuffle_f32x4(quads[2], quads[3], 0x44) +
             _mm512_shuffle_f32x4(quads[2], quads[3], 0xEE);
  return _mm512_shuffle_f32x4(low, high, 0x88) + _mm512_shuffle_f32x4(low, high, 0xDD);
#elif VEC_LANES == 8
  return _mm256_permute2f128_ps(quads[0], quads[1], 0x20) +
         _mm256_permute2f128_ps(quads[0], quads[1], 0x31);
#else
  return quads[0];
#endif
}

/* Adds one vector of columns to the quads of `rows` rows of x. */
VEC_INLINE void ISA(quad_step)(vec sums[][4], const float *x, int rows, int64_t width,
                               const struct floats lines[4], int64_t column, int64_t left) {
  vec inputs[QUADS];
#pragma GCC unroll UNROLLED
  for (int row = 0; row < rows; row++)
    inputs[row] = load_lanes(x + row * width + column, left);
#pragma GCC unroll UNROLLED
  for (int line = 0; line < 4; line++) {
    vec weights = load_floats(lines[line], column, left);
#pragma GCC unroll UNROLLED
    for (int row = 0; row < rows; row++)
      sums[row][line] = vec_fma(inputs[row], weights, sums[row][line]);
  }
}

/* Four short rows side by side defeat the CPU's prefetcher. So each step asks for as many bytes as
 * it takes, in the order of memory and some way ahead. */
VEC_INLINE void ISA(prefetch)(const struct dots *dots, struct floats matrix, int64_t column) {
  const int64_t element = floats_element_bytes(matrix);
  const uintptr_t ahead = (uintptr_t)matrix.data + dots->prefetch_bytes + 4 * column * element;
#pragma GCC unroll UNROLLED
  for (int64_t offset = 0; offset < 4 * VEC_LANES * element; offset += 64)
    __builtin_prefetch((const void *)(ahead + offset));
}

/* The quads of `rows` rows of x with the first rows of the matrix. If it has fewer than four, its
 * last stands in for the rest. */
VEC_INLINE void ISA(make_quads)(const struct dots *dots, vec *quads, const float *x, int rows,
                                struct floats matrix, int64_t matrix_rows) {
  const int64_t width = dots->width;
  struct floats lines[4];
#pragma GCC unroll UNROLLED
  for (int line = 0; line < 4; line++)
    lines[line] = floats_from(matrix, min_i64(line, matrix_rows - 1) * width);
  vec sums[QUADS][4] = {0};
  int64_t column = 0;
  for (; column + VEC_LANES <= width; column += VEC_LANES) {
    ISA(prefetch)(dots, matrix, column);
    ISA(quad_step)(sums, x, rows, width, lines, column, VEC_LANES);
  }
  if (column < width) {
    ISA(prefetch)(dots, matrix, column);
    ISA(quad_step)(sums, x, rows, width, lines, column, width % VEC_LANES);
  }
#pragma GCC unroll UNROLLED
  for (int row = 0; row < rows; row++)
    quads[row] = ISA(fold_quad)(sums[row]);
}

/* One row of x with up to VEC_LANES rows of the matrix. */
VEC_INLINE vec ISA(dot_block)(const struct dots *dots, const float *x, struct floats matrix,
                              int64_t matrix_rows) {
  vec quads[QUADS] = {0};
#pragma GCC unroll UNROLLED
  for (int quad = 0; quad < QUADS; quad++) {
    const struct floats rest = floats_from(matrix, 4 * quad * dots->width);
    if (4 * quad < matrix_rows)
      ISA(make_quads)(dots, quads + quad, x, 1, rest, matrix_rows - 4 * quad);
  }
  return ISA(fold_groups)(quads);
}

VEC_INLINE void ISA(dots_of_one)(const struct dots *dots, struct floats matrix, int64_t row) {
  const float *x = dots->x + row * dots->width;
  float *y = dots->y + row * dots->y_stride;
  int64_t left = dots->outputs;
  for (; left >= VEC_LANES; left -= VEC_LANES, y += VEC_LANES) {
    vec_store(y, ISA(dot_block)(dots, x, matrix, VEC_LANES));
    matrix = floats_from(matrix, VEC_LANES * dots->width);
  }
  if (left) vec_store_first(y, ISA(dot_block)(dots, x, matrix, left), left);
}

/* QUADS rows of x, which share each load of up to four rows of the matrix. */
VEC_INLINE void ISA(dot_square)(const struct dots *dots, const float *x, struct floats matrix,
                                int64_t matrix_rows, float *y) {
  vec quads[QUADS];
  float results[VEC_LANES];
  ISA(make_quads)(dots, quads, x, QUADS, matrix, matrix_rows);
  vec_store(results, ISA(fold_groups)(quads));
#pragma GCC unroll UNROLLED
  for (int row = 0; row < QUADS; row++)
    memcpy(y + row * dots->y_stride, results + 4 * row, (size_t)matrix_rows * sizeof *y);
}

VEC_INLINE void ISA(dots_of_many)(const struct dots *dots, struct floats matrix, int64_t row) {
  const float *x = dots->x + row * dots->width;
  float *y = dots->y + row * dots->y_stride;
  for (int64_t square = 0; square < dots->outputs / 4; square++, y += 4) {
    ISA(dot_square)(dots, x, matrix, 4, y);
    matrix = floats_from(matrix, 4 * dots->width);
  }
  if (dots->outputs % 4) ISA(dot_square)(dots, x, matrix, dots->outputs & 3, y);
}

VEC_INLINE void ISA(dots)(const struct dots dots, stitch_dtype dtype) {
  const struct floats matrix = {(void *)dots.matrix, dtype};
  int64_t row = 0;
  for (; QUADS > 1 && row + QUADS <= dots.rows; row += QUADS)
    ISA(dots_of_many)(&dots, matrix, row);
  for (; row < dots.rows; row++)
    ISA(dots_of_one)(&dots, matrix, row);
}

/* Four whole vectors of columns. */
VEC_INLINE void ISA(mix_wide)(const struct mix *mix, struct floats matrix, float *out) {
  vec sums[4] = {0};
  for (int64_t term = 0; term < mix->terms; term++) {
    vec factor = vec_splat(mix->factors[term * mix->factor_stride]);
#pragma GCC unroll UNROLLED
    for (int i = 0; i < 4; i++)
      sums[i] =
          vec_fma(factor, load_floats(matrix, term * mix->matrix_stride + i * VEC_LANES, VEC_LANES),
                  sums[i]);
  }
#pragma GCC unroll UNROLLED
  for (int i = 0; i < 4; i++)
    vec_store(out + i * VEC_LANES, vec_load(out + i * VEC_LANES) + sums[i]);
}

VEC_INLINE vec ISA(mix_term)(const struct mix *mix, struct floats matrix, int64_t term,
                             int64_t left, vec sum) {
  return vec_fma(vec_splat(mix->factors[term * mix->factor_stride]),
                 load_floats(matrix, term * mix->matrix_stride, left), sum);
}

/* Up to one vector of columns. Four sums take turns, so that none waits for the one before. */
VEC_INLINE void ISA(mix_narrow)(const struct mix *mix, struct floats matrix, float *out,
                                int64_t left) {
  vec sums[4] = {0};
  int64_t term = 0;
  for (; term + 4 <= mix->terms; term += 4)
#pragma GCC unroll UNROLLED
    for (int i = 0; i < 4; i++)
      sums[i] = ISA(mix_term)(mix, matrix, term + i, left, sums[i]);
  for (; term < mix->terms; term++)
    sums[0] = ISA(mix_term)(mix, matrix, term, left, sums[0]);
  store_lanes(out, load_lanes(out, left) + ((sums[0] + sums[1]) + (sums[2] + sums[3])), left);
}

VEC_INLINE void ISA(mix)(const struct mix mix, stitch_dtype dtype) {
  const struct floats matrix = {(void *)mix.matrix, dtype};
  int64_t column = 0;
  for (; column + 4 * VEC_LANES <= mix.width; column += 4 * VEC_LANES)
    ISA(mix_wide)(&mix, floats_from(matrix, column), mix.sums + column);
  for (; column + VEC_LANES <= mix.width; column += VEC_LANES)
    ISA(mix_narrow)(&mix, floats_from(matrix, column), mix.sums + column, VEC_LANES);
  if (column < mix.width)
    ISA(mix_narrow)(&mix, floats_from(matrix, column), mix.sums + column, mix.width % VEC_LANES);
}

#define DEFINE_PRODUCTS(suffix, dtype)                                                             \
  static void ISA(dots_##suffix)(const struct dots *dots) {                                        \
    ISA(dots)(*dots, dtype);                                                                       \
  }                                                                                                \
  static void ISA(mix_##suffix)(const struct mix *mix) {                                           \
    ISA(mix)(*mix, dtype);                                                                         \
  }
DEFINE_PRODUCTS(f32, STITCH_F32)
DEFINE_PRODUCTS(f16, STITCH_F16)
DEFINE_PRODUCTS(bf16, STITCH_BF16)

static const struct products ISA(products)[] = {
    {ISA(dots_f32), ISA(mix_f32)}, {ISA(dots_f16), ISA(mix_f16)}, {ISA(dots_bf16), ISA(mix_bf16)}};
