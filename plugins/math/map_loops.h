/* A task for each formula, on compact inputs. Read once for each instruction set. */
#include "formulas.h"

typedef vec ISA(apply_fn)(vec a, vec b, vec c, vec k);

/* The last, partial vector takes the same steps as the others, so an element's result does not
 * depend on its place. */
VEC_INLINE void ISA(map_tile)(const struct map_job *job, size_t tile, int inputs,
                              ISA(apply_fn) * apply) {
  float *out = job->out;
  const float *a = job->in[0], *b = inputs > 1 ? job->in[1] : a, *c = inputs > 2 ? job->in[2] : a;
  vec k = vec_splat(job->k);
  int64_t at = (int64_t)tile * TILE_ELEMENTS, end = min_i64(at + TILE_ELEMENTS, job->count);
  for (; at + VEC_LANES <= end; at += VEC_LANES)
    vec_store(out + at, apply(vec_load(a + at), vec_load(b + at), vec_load(c + at), k));
  int64_t left = end - at;
  if (left == 0) return;
  vec last = apply(vec_load_first(a + at, left), vec_load_first(b + at, left),
                   vec_load_first(c + at, left), k);
  vec_store_first(out + at, last, left);
}

#define X(name, inputs, cost, expression)                                                          \
  static stitch_status ISA(map_##name)(const void *args, size_t tile, size_t worker,               \
                                       stitch_error *error) {                                      \
    (void)worker, (void)error;                                                                     \
    ISA(map_tile)(args, tile, inputs, ISA(apply_##name));                                          \
    return STITCH_OK;                                                                              \
  }
FORMULAS(X)
#undef X
