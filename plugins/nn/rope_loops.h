/* The task of rope.c, for one instruction set. An item is a row, whose heads share their angles. */
#include "lanes.h"

/* For angles from -0.5 to 0.5 turns, through the series of what is left past whole quarters. */
VEC_INLINE void ISA(sine_cosine)(vec turns, vec *out_sine, vec *out_cosine) {
  vec rounded = turns * 4 + 0x1.8p23F; /* its low bits count the quarters */
  vec angle = (turns - (rounded - 0x1.8p23F) * 0.25F) * 6.28318531F, square = angle * angle;
  vec sine = vec_fma(square, vec_splat(1.0F / 362880), vec_splat(-1.0F / 5040));
  sine = vec_fma(sine, square, vec_splat(1.0F / 120));
  sine = vec_fma(sine, square, vec_splat(-1.0F / 6));
  sine = vec_fma(sine * square, angle, angle);
  vec cosine = vec_fma(square, vec_splat(1.0F / 40320), vec_splat(-1.0F / 720));
  cosine = vec_fma(cosine, square, vec_splat(1.0F / 24));
  cosine = vec_fma(cosine, square, vec_splat(-0.5F));
  cosine = vec_fma(cosine, square, vec_splat(1));
  vec_mask odd = ((vec_mask)rounded & 1) != 0;
  vec_bits negate = (vec_bits)rounded >> 1 << 31;
  *out_sine = (vec)((vec_bits)vec_select(odd, cosine, sine) ^ negate);
  *out_cosine = (vec)((vec_bits)vec_select(odd, -sine, cosine) ^ negate);
}

/* Turns `count` pairs whose halves are `partner` apart. */
VEC_INLINE void ISA(turn_halves)(const float *x, float *y, int64_t partner, int64_t count, vec sine,
                                 vec cosine) {
  vec first = load_lanes(x, count), second = load_lanes(x + partner, count);
  store_lanes(y, first * cosine - second * sine, count);
  store_lanes(y + partner, second * cosine + first * sine, count);
}

VEC_INLINE void ISA(turn_neighbours)(const float *x, float *y, int64_t count, vec sine,
                                     vec cosine) {
  for (int64_t i = 0; i < count; i++) {
    float first = x[2 * i], second = x[2 * i + 1];
    y[2 * i] = first * cosine[i] - second * sine[i];
    y[2 * i + 1] = second * cosine[i] + first * sine[i];
  }
}

VEC_INLINE void ISA(turn_row)(const struct rope_args *args, int64_t row) {
  int64_t position = indices_get(args->positions, row % args->position_count);
  for (int64_t pair = 0; pair < args->pairs; pair += VEC_LANES) {
    int64_t count = min_i64(args->pairs - pair, VEC_LANES);
    vec turns = {0}, sine, cosine;
    for (int64_t i = 0; i < count; i++)
      turns[i] = rope_turns(args, position, pair + i);
    ISA(sine_cosine)(turns, &sine, &cosine);
    for (int64_t head = row * args->heads; head < (row + 1) * args->heads; head++) {
      int64_t at = head * 2 * args->pairs + pair * args->step;
      if (args->step == 1)
        ISA(turn_halves)(args->x + at, args->y + at, args->partner, count, sine, cosine);
      else
        ISA(turn_neighbours)(args->x + at, args->y + at, count, sine, cosine);
    }
  }
}

static stitch_status ISA(run)(const void *arguments, size_t tile, size_t worker,
                              stitch_error *error) {
  (void)worker, (void)error;
  const struct rope_args args = *(const struct rope_args *)arguments;
  struct range rows = nn_tile(&args.tiling, tile);
  for (int64_t row = rows.begin; row < rows.end; row++)
    ISA(turn_row)(&args, row);
  return STITCH_OK;
}
