/* The attending task of attention.c, for one instruction set. An item is one row with one head of
 * the caches. It takes CHUNK positions at a time and keeps a running softmax, so it needs no
 * scratch, and the queries that share a chunk find it in the cache. */
#include "lanes.h"

VEC_INLINE void ISA(scale_by)(float *y, int64_t size, float factor) {
  for (int64_t i = 0; i < size; i += VEC_LANES)
    store_lanes(y + i, load_lanes(y + i, size - i) * factor, size - i);
}

/* Turns `count` scores into weights, relative to the peak so far. Returns the factor by which a new
 * peak shrinks the earlier weights. The scores have room for whole vectors. */
VEC_INLINE float ISA(weigh)(struct running *running, float *scores, int64_t count, float scale) {
  vec peaks = vec_splat(running->peak), sums = {0};
  for (int64_t i = 0; i < count; i += VEC_LANES) {
    vec scaled = keep_lanes(load_lanes(scores + i, count - i) * scale, count - i, -INFINITY);
    vec_store(scores + i, scaled);
    peaks = vec_max(scaled, peaks);
  }
  float peak = vec_reduce_max(peaks);
  for (int64_t i = 0; i < count; i += VEC_LANES) {
    vec weights = vec_exp(vec_load(scores + i) - peak);
    vec_store(scores + i, weights);
    sums += weights;
  }
  float shrink = running->sum == 0 ? 1 : vec_exp(vec_splat(running->peak - peak))[0];
  *running = (struct running){peak, running->sum * shrink + vec_reduce_sum(sums)};
  return shrink;
}

/* The queries from `first`, at most QUERIES, over `length` positions from `start` in the caches. */
VEC_INLINE void ISA(attend)(const struct attention_args *args, int64_t first, int64_t queries,
                            int64_t start, int64_t length) {
  const int64_t size = args->size;
  float *y = args->y + first * size;
  _Alignas(64) float scores[QUERIES][CHUNK];
  struct running running[QUERIES];
  for (int64_t query = 0; query < QUERIES; query++)
    running[query] = (struct running){-FLT_MAX, 0};
  memset(y, 0, (size_t)(queries * size) * sizeof *y);
  for (int64_t position = 0; position < length; position += CHUNK) {
    int64_t count = min_i64(CHUNK, length - position), at = start + position * size;
    args->products->dots(&(struct dots){args->q + first * size, args->keys + at, scores[0], queries,
                                        count, size, CHUNK, prefetch_bytes_for(length * size * 4)});
    for (int64_t query = 0; query < queries; query++) {
      float shrink = ISA(weigh)(&running[query], scores[query], count, (float)args->scale);
      if (shrink != 1) ISA(scale_by)(y + query * size, size, shrink);
    }
    for (int64_t query = 0; query < queries; query++)
      args->products->mix(
          &(struct mix){scores[query], args->values + at, y + query * size, count, size, 1, size});
  }
  for (int64_t query = 0; query < queries; query++)
    ISA(scale_by)(y + query * size, size, 1 / running[query].sum);
}

static stitch_status ISA(run_attend)(const void *arguments, size_t tile, size_t worker,
                                     stitch_error *error) {
  (void)worker;
  const struct attention_args *args = arguments;
  struct range items = nn_tile(&args->tiling, tile);
  for (int64_t item = items.begin; item < items.end; item++) {
    int64_t row = item % args->rows, kv_head = item / args->rows;
    struct place place = place_of(args, row);
    if (!place_exists(args, place)) return fail_place(args, row, error);
    int64_t first = (row * args->kv_heads + kv_head) * args->group, end = first + args->group;
    int64_t start = cache_start(args, place.sequence, kv_head);
    for (; first < end; first += QUERIES)
      ISA(attend)(args, first, min_i64(QUERIES, end - first), start, place.position + 1);
  }
  return STITCH_OK;
}
