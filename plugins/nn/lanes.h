/* Loads and stores of up to one vector, for the loops of each instruction set. `left` is the number
 * of elements up to the end of the row: no more than these are touched, and other lanes are 0. */
#ifndef load_lanes
#define load_lanes ISA(load_lanes)
#define load_floats ISA(load_floats)
#define store_lanes ISA(store_lanes)
#define keep_lanes ISA(keep_lanes)
#endif

VEC_INLINE vec load_lanes(const float *from, int64_t left) {
  return left >= VEC_LANES ? vec_load(from) : vec_load_first(from, left);
}

VEC_INLINE vec load_floats(struct floats array, int64_t index, int64_t left) {
  if (array.dtype == STITCH_F32) return load_lanes((const float *)array.data + index, left);
  const uint16_t *from = (const uint16_t *)array.data + index;
  uint16_t padded[VEC_LANES];
  if (left < VEC_LANES) {
#if VEC_LANES == 16
    _mm256_storeu_epi16(padded, _mm256_maskz_loadu_epi16((__mmask16)((1U << left) - 1), from));
#else
    memset(padded, 0, sizeof padded);
    memcpy(padded, from, (size_t)left * sizeof *from);
#endif
    from = padded;
  }
  return array.dtype == STITCH_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

VEC_INLINE void store_lanes(float *to, vec x, int64_t left) {
  if (left >= VEC_LANES)
    vec_store(to, x);
  else
    vec_store_first(to, x, left);
}

/* Puts `other` in the lanes past the end of the row. */
VEC_INLINE vec keep_lanes(vec x, int64_t left, float other) {
  return left >= VEC_LANES ? x : vec_select(vec_first(left), x, vec_splat(other));
}
