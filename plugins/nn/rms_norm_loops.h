/* The tasks of rms_norm.c, for one instruction set. An item is a row. */
#include "lanes.h"

/* The reciprocal of the root mean square. */
VEC_INLINE float ISA(row_scale)(const struct rms_norm_args *args, const float *x) {
  vec squares = {0};
  for (int64_t i = 0; i < args->width; i += VEC_LANES) {
    vec value = load_lanes(x + i, args->width - i);
    squares = vec_fma(value, value, squares);
  }
  return 1 / sqrtf(vec_reduce_sum(squares) / (float)args->width + (float)args->eps);
}

static stitch_status ISA(forward)(const void *arguments, size_t tile, size_t worker,
                                  stitch_error *error) {
  (void)worker, (void)error;
  const struct rms_norm_args args = *(const struct rms_norm_args *)arguments;
  struct range rows = nn_tile(&args.tiling, tile);
  for (int64_t at = rows.begin * args.width; at < rows.end * args.width; at += args.width) {
    float scale = ISA(row_scale)(&args, args.x + at);
    for (int64_t i = 0, left = args.width; left > 0; i += VEC_LANES, left -= VEC_LANES) {
      vec normed = load_lanes(args.x + at + i, left) * scale;
      store_lanes(args.out + at + i, normed * load_floats(args.weight, i, left), left);
    }
  }
  return STITCH_OK;
}

/* With n the normed row: dx = scale * (dy * weight - n * mean(dy * weight * n)). */
VEC_INLINE void ISA(backward_row)(const struct rms_norm_args *args, int64_t at) {
  const float *x = args->x + at, *dy = args->dy + at;
  float scale = ISA(row_scale)(args, x);
  vec sum = {0};
  for (int64_t i = 0, left = args->width; left > 0; i += VEC_LANES, left -= VEC_LANES) {
    vec term = load_lanes(dy + i, left) * (load_lanes(x + i, left) * scale);
    store_lanes(args->terms + at + i, term, left);
    sum = vec_fma(keep_lanes(term, left, 0), load_floats(args->weight, i, left), sum);
  }
  float mean = vec_reduce_sum(sum) / (float)args->width;
  for (int64_t i = 0, left = args->width; left > 0; i += VEC_LANES, left -= VEC_LANES) {
    vec weighted = load_lanes(dy + i, left) * load_floats(args->weight, i, left);
    store_lanes(args->out + at + i, (weighted - load_lanes(x + i, left) * scale * mean) * scale,
                left);
  }
}

static stitch_status ISA(backward)(const void *arguments, size_t tile, size_t worker,
                                   stitch_error *error) {
  (void)worker, (void)error;
  const struct rms_norm_args args = *(const struct rms_norm_args *)arguments;
  struct range rows = nn_tile(&args.tiling, tile);
  for (int64_t row = rows.begin; row < rows.end; row++)
    ISA(backward_row)(&args, row * args.width);
  return STITCH_OK;
}
