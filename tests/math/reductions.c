/* sum, its gradient and argmax, against plain loops in double precision. */
#include "harness.h"

/* The attributes and types of a reduction. With `axes` 0, the attribute is empty and means all. */
struct reduction {
  int64_t list[STITCH_MAX_RANK];
  stitch_attr attrs[4];
  stitch_type x, kept, reduced, y;
};

static void describe(struct reduction *r, const DLTensor *x, uint32_t axes, bool keepdims) {
  *r = (struct reduction){.x = stitch_type_of(x), .y.dtype = STITCH_F32};
  r->kept = r->reduced = r->x;
  size_t count = 0;
  for (int axis = 0; axis < x->ndim; axis++) {
    bool reduced = !axes || axes >> axis & 1;
    (reduced ? &r->kept : &r->reduced)->shape[axis] = 1;
    if (!reduced || keepdims) r->y.shape[r->y.rank++] = r->kept.shape[axis];
    if (axes && reduced) r->list[count++] = axis % 2 ? axis - x->ndim : axis;
  }
  r->attrs[0] = (stitch_attr)STITCH_INTS("axis", r->list, count);
  r->attrs[1] = (stitch_attr)STITCH_BOOL("keepdims", keepdims);
}

static void check_sum(fixture *f, DLTensor *x, uint32_t axes) {
  struct reduction r;
  describe(&r, x, axes, skewed);
  DLTensor *y = tensor_of(f, r.y, NULL), *dy = random_floats(f, r.y, -1, 1), *dx = blank_like(f, x);
  OK(invoke(f, "sum", "", STITCH_TENSORS(x), STITCH_TENSORS(y), r.attrs));
  OK(invoke(f, "sum", "_grad", STITCH_TENSORS(x, y, dy), STITCH_TENSORS(dx), r.attrs));

  const float *xs = tensor_read(f, x), *ys = tensor_read(f, y);
  const float *dys = tensor_read(f, dy), *dxs = tensor_read(f, dx);
  double *sums = calloc(stitch_elements(y) + 1, sizeof *sums);
  for (int64_t at = 0, count = stitch_elements(x), place[STITCH_MAX_RANK]; at < count; at++) {
    place_of(&r.x, at, place);
    int64_t output = index_of(&r.kept, place);
    sums[output] += xs[at];
    CHECK(dxs[at] == dys[output], "the gradient is wrong at %ld of %ld, axes %x", at, count, axes);
  }
  for (int64_t at = 0, count = stitch_elements(y); at < count; at++)
    CHECK(is_close(ys[at], sums[at], 7e-8 * fabs(sums[at])),
          "sum %ld of %ld over axes %x is %.9g, expected %.9g", at, count, axes, ys[at], sums[at]);
  free(sums);
}

static void check_argmax(fixture *f, DLTensor *x, uint32_t axes) {
  struct reduction r;
  describe(&r, x, axes, !skewed);
  r.y.dtype = skewed ? STITCH_I64 : STITCH_I32;
  if (skewed) r.attrs[2] = (stitch_attr)STITCH_STRING("dtype", "int64");
  DLTensor *y = tensor_of(f, r.y, NULL);
  OK(invoke(f, "argmax", "", STITCH_TENSORS(x), STITCH_TENSORS(y), r.attrs));

  const float *xs = tensor_read(f, x);
  struct {
    float value;
    int64_t index;
  } *best = calloc(stitch_elements(y) + 1, sizeof *best);
  for (int64_t at = 0, count = stitch_elements(x), place[STITCH_MAX_RANK]; at < count; at++) {
    place_of(&r.x, at, place);
    int64_t output = index_of(&r.kept, place), index = index_of(&r.reduced, place);
    if (index == 0 || xs[at] > best[output].value || (isnan(xs[at]) && !isnan(best[output].value)))
      best[output].value = xs[at], best[output].index = index;
  }
  const void *ys = tensor_read(f, y);
  for (int64_t at = 0, count = stitch_elements(y); at < count; at++) {
    int64_t got = skewed ? ((const int64_t *)ys)[at] : ((const int32_t *)ys)[at];
    CHECK(got == best[at].index, "argmax %ld of %ld over axes %x is %ld, expected %ld", at, count,
          axes, got, best[at].index);
  }
  free(best);
}

/* Over every set of axes that each handler takes. */
static void check_both(fixture *f, DLTensor *x) {
  for (uint32_t axes = 0; axes < 1U << x->ndim; axes++) {
    check_sum(f, x, axes);
    if (__builtin_popcount(axes) <= 1 && stitch_elements(x) > 0) check_argmax(f, x, axes);
  }
  free_tensors(f);
  skewed = !skewed;
}

TEST_ON_EACH(reductions, odd_and_empty_sizes) {
  static const char *const types[] = {"f32[]",    "f32[1]",       "f32[0]",       "f32[3,0]",
                                      "f32[131]", "f32[19,1,67]", "f32[2,3,4,5]", "f32[2,0,3]"};
  for (size_t index = 0; index < COUNT(types); index++)
    check_both(f, random_floats(f, type_parse(types[index]), -1, 2));
}

TEST_ON_EACH(reductions, several_parts) {
  static const char *const types[] = {"f32[2,35003]", "f32[131,601]", "f32[23003,3]",
                                      "f32[41,5,401]"};
  for (size_t index = 0; index < COUNT(types); index++)
    check_both(f, random_floats(f, type_parse(types[index]), -1, 2));
}

/* Draws each element from the first `kinds` values, so that there are ties everywhere. */
static DLTensor *few_values(fixture *f, const char *type, uint32_t kinds) {
  static const float values[] = {-INFINITY, -1, -0.0F, 0, 2, INFINITY, -NAN, NAN};
  DLTensor *x = tensor_of(f, type_parse(type), NULL);
  float *xs = malloc(stitch_bytes(x));
  uint64_t seed = kinds;
  for (int64_t at = 0, count = stitch_elements(x); at < count; at++)
    xs[at] = values[random_below(&seed, kinds)];
  tensor_write(f, x, xs);
  free(xs);
  return x;
}

TEST_ON_EACH(reductions, ties_infinities_and_nans) {
  for (uint32_t kinds = 1; kinds <= 8; kinds++)
    check_both(f, few_values(f, "f32[3,133]", kinds));
  check_argmax(f, few_values(f, "f32[70001]", 4), 0);
}

TEST_ON_BOTH(reductions, argmax_of_no_rows_is_empty) {
  check_argmax(f, tensor_new(f, "f32[0,5]", NULL), 2);
}

TEST_ON_BOTH(reductions, sum_outlasts_f32) {
  check_sum(f, tensor_new(f, "f32[5]", (float[]){3e38F, 3e38F, -3e38F, -3e38F, 1e30F}), 0);
}
