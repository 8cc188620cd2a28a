/* Vectors of VEC_LANES floats, which each_isa.h defines once for each instruction set. C's
 * operators work on them, also with a scalar on one side, and a comparison gives a vec_mask.
 * Pointers need only be aligned to their element. */
#ifndef VEC_INLINE
#define VEC_INLINE static inline __attribute__((always_inline, unused))
#define vec ISA(vec)
#define vec_mask ISA(vec_mask)
#define vec_bits ISA(vec_bits)
#define vec_splat ISA(vec_splat)
#define vec_select ISA(vec_select)
#define vec_first ISA(vec_first)
#define vec_fma ISA(vec_fma)
#define vec_max ISA(vec_max)
#define vec_abs ISA(vec_abs)
#define vec_load ISA(vec_load)
#define vec_load_first ISA(vec_load_first)
#define vec_load_f16 ISA(vec_load_f16)
#define vec_load_bf16 ISA(vec_load_bf16)
#define vec_store ISA(vec_store)
#define vec_store_first ISA(vec_store_first)
#define vec_reduce_sum ISA(vec_reduce_sum)
#define vec_reduce_max ISA(vec_reduce_max)
#define vec_ldexp ISA(vec_ldexp)
#define vec_exp ISA(vec_exp)
#endif

typedef float vec __attribute__((vector_size(4 * VEC_LANES)));
typedef int32_t vec_mask __attribute__((vector_size(4 * VEC_LANES))); /* each lane is 0 or -1 */
typedef uint32_t vec_bits __attribute__((vector_size(4 * VEC_LANES)));

VEC_INLINE vec vec_splat(float x) {
  return x - (vec){0};
}

VEC_INLINE vec vec_select(vec_mask mask, vec yes, vec no) {
  return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}

/* The mask of the first `count` lanes. */
VEC_INLINE vec_mask vec_first(int64_t count) {
  static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  vec_mask index;
  memcpy(&index, lanes, sizeof index);
  return index < (int32_t)count;
}

/* a * b + c, rounded once where the hardware can. */
VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
#if VEC_LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#elif VEC_LANES == 8
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

/* Gives b where either is NaN. */
VEC_INLINE vec vec_max(vec a, vec b) {
#if VEC_LANES == 16
  return _mm512_max_ps(a, b);
#elif VEC_LANES == 8
  return _mm256_max_ps(a, b);
#else
  return vec_select(a > b, a, b);
#endif
}

VEC_INLINE vec vec_abs(vec x) {
  return (vec)((vec_mask)x & INT32_MAX);
}

VEC_INLINE vec vec_load(const float *from) {
  vec x;
  memcpy(&x, from, sizeof x);
  return x;
}

/* Reads only `count` floats, from 0 to VEC_LANES. The other lanes are 0. */
VEC_INLINE vec vec_load_first(const float *from, int64_t count) {
#if VEC_LANES == 16
  return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif VEC_LANES == 8
  return _mm256_maskload_ps(from, (__m256i)vec_first(count));
#else
  return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
               count > 3 ? from[3] : 0};
#endif
}

VEC_INLINE vec vec_load_f16(const uint16_t *from) {
#if VEC_LANES == 16
  return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)from));
#elif VEC_LANES == 8
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)from));
#else
  return (vec){f16_to_f32(from[0]), f16_to_f32(from[1]), f16_to_f32(from[2]), f16_to_f32(from[3])};
#endif
}

VEC_INLINE vec vec_load_bf16(const uint16_t *from) {
#if VEC_LANES == 16
  return (vec)((vec_bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from)) << 16);
#elif VEC_LANES == 8
  return (vec)((vec_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from)) << 16);
#else
  return (vec)((vec_bits){from[0], from[1], from[2], from[3]} << 16);
#endif
}

VEC_INLINE void vec_store(float *to, vec x) {
  memcpy(to, &x, sizeof x);
}

VEC_INLINE void vec_store_first(float *to, vec x, int64_t count) {
#if VEC_LANES == 16
  _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), x);
#elif VEC_LANES == 8
  _mm256_maskstore_ps(to, (__m256i)vec_first(count), x);
#else
  for (int lane = 0; lane < VEC_LANES; lane++)
    if (lane < count) to[lane] = x[lane];
#endif
}

VEC_INLINE float vec_reduce_sum(vec x) {
#if VEC_LANES == 16
  return _mm512_reduce_add_ps(x);
#elif VEC_LANES == 8
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
#else
  return (x[0] + x[2]) + (x[1] + x[3]);
#endif
}

/* Unspecified if a lane is NaN. */
VEC_INLINE float vec_reduce_max(vec x) {
#if VEC_LANES == 16
  return _mm512_reduce_max_ps(x);
#else
  float best = x[0];
  for (int lane = 1; lane < VEC_LANES; lane++)
    best = x[lane] > best ? x[lane] : best;
  return best;
#endif
}

/* x * 2^n, for a whole n of at most 252 in size. */
VEC_INLINE vec vec_ldexp(vec x, vec n) {
#if VEC_LANES == 16
  return _mm512_scalef_ps(x, n);
#else
  /* Two factors, so that each is a normal number. */
  vec_bits biased = (vec_bits)(n + (0x1p23F + 254)) & 0x1FF, half = biased >> 1;
  return x * (vec)(half << 23) * (vec)((biased - half) << 23);
#endif
}

/* Within 2 units in the last place, with NaN, overflow and gradual underflow as in expf. */
VEC_INLINE vec vec_exp(vec x) {
  /* What is sure to vanish skips the arithmetic, since an underflow is slow on many CPUs. */
  vec_mask vanishes = x < -104.0F;
  x = vec_select(vanishes, vec_splat(0), vec_select(x > 89.0F, vec_splat(89.0F), x));
  /* x = n ln 2 + r, with ln 2 split so that the first product is exact. */
  vec n = vec_fma(x, vec_splat(1.44269504F), vec_splat(0x1.8p23F)) - 0x1.8p23F;
  vec r = vec_fma(n, vec_splat(-0x1.62e4p-1F), x);
  r = vec_fma(n, vec_splat(-0x1.7f7d1cp-20F), r);
  vec series = vec_fma(r, vec_splat(1.0F / 5040), vec_splat(1.0F / 720));
  series = vec_fma(series, r, vec_splat(1.0F / 120));
  series = vec_fma(series, r, vec_splat(1.0F / 24));
  series = vec_fma(series, r, vec_splat(1.0F / 6));
  series = vec_fma(series, r, vec_splat(0.5F));
  series = vec_fma(series, r, vec_splat(1));
  series = vec_fma(series, r, vec_splat(1));
  return vec_select(vanishes, vec_splat(0), vec_ldexp(series, n));
}
