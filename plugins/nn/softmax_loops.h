/* The tasks of softmax.c, for one instruction set. */
#include "lanes.h"

/* If the axis is the last, an item is a row, whose lanes are combined at the end. Otherwise it is
 * up to STRIP columns, and each lane has a softmax of its own. */
VEC_INLINE struct walk ISA(walk_of)(const struct softmax_args *args, int64_t item, int64_t column) {
  if (args->inner == 1)
    return (struct walk){item * args->length, (item + 1) * args->length, VEC_LANES,
                         column ? 0 : VEC_LANES};
  int64_t strips = ceil_div(args->inner, STRIP), plane = args->length * args->inner;
  column += item % strips * STRIP;
  return (struct walk){item / strips * plane + column, (item / strips + 1) * plane, args->inner,
                       args->inner - column};
}

VEC_INLINE vec ISA(total)(const struct softmax_args *args, vec sums) {
  return args->inner == 1 ? vec_splat(vec_reduce_sum(sums)) : sums;
}

VEC_INLINE void ISA(forward_walk)(const struct softmax_args *args, struct walk walk) {
  vec peak = vec_splat(-INFINITY), sums = {0};
  for (int64_t at = walk.begin; at < walk.end; at += walk.step) {
    int64_t left = lanes_at(walk, at);
    peak = vec_max(keep_lanes(load_lanes(args->in + at, left), left, -INFINITY), peak);
  }
  if (args->inner == 1) peak = vec_splat(vec_reduce_max(peak));
  for (int64_t at = walk.begin; at < walk.end; at += walk.step) {
    int64_t left = lanes_at(walk, at);
    vec power = vec_exp(load_lanes(args->in + at, left) - peak);
    store_lanes(args->out + at, power, left);
    sums += keep_lanes(power, left, 0);
  }
  vec scale = 1 / ISA(total)(args, sums);
  for (int64_t at = walk.begin; at < walk.end; at += walk.step) {
    int64_t left = lanes_at(walk, at);
    store_lanes(args->out + at, load_lanes(args->out + at, left) * scale, left);
  }
}

/* dx = y * (dy - sum(y * dy)) */
VEC_INLINE void ISA(backward_walk)(const struct softmax_args *args, struct walk walk) {
  vec sums = {0};
  for (int64_t at = walk.begin; at < walk.end; at += walk.step) {
    int64_t left = lanes_at(walk, at);
    sums = vec_fma(load_lanes(args->in + at, left), load_lanes(args->dy + at, left), sums);
  }
  vec total = ISA(total)(args, sums);
  for (int64_t at = walk.begin; at < walk.end; at += walk.step) {
    int64_t left = lanes_at(walk, at);
    vec dx = load_lanes(args->in + at, left) * (load_lanes(args->dy + at, left) - total);
    store_lanes(args->out + at, dx, left);
  }
}

static stitch_status ISA(run)(const void *arguments, size_t tile, size_t worker,
                              stitch_error *error) {
  (void)worker, (void)error;
  const struct softmax_args args = *(const struct softmax_args *)arguments;
  struct range items = nn_tile(&args.tiling, tile);
  for (int64_t item = items.begin; item < items.end; item++) {
    for (int64_t column = 0; column < STRIP; column += VEC_LANES) {
      struct walk walk = ISA(walk_of)(&args, item, column);
      if (walk.lanes <= 0) break;
      if (args.dy)
        ISA(backward_walk)(&args, walk);
      else
        ISA(forward_walk)(&args, walk);
    }
  }
  return STITCH_OK;
}
