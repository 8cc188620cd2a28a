#include "harness.h"

static double root_mean_square(const double *x, int64_t width, double eps) {
  double squares = 0;
  for (int64_t i = 0; i < width; i++)
    squares += x[i] * x[i];
  return sqrt(squares / (double)width + eps);
}

static array *reference(array *const *operands, double eps) {
  const array *x = operands[0], *weight = operands[1];
  array *y = array_like(x);
  for (int64_t at = 0; at < x->count; at += weight->count) {
    double root = root_mean_square(x->at + at, weight->count, eps);
    for (int64_t i = 0; i < weight->count; i++)
      y->at[at + i] = x->at[at + i] / root * weight->at[i];
  }
  return y;
}

static void reference_grad(const array *x, const array *weight, const array *dy, double eps,
                           array *dx, array *dweight) {
  const int64_t width = weight->count;
  for (int64_t at = 0; at < x->count; at += width) {
    double root = root_mean_square(x->at + at, width, eps), mean = 0;
    for (int64_t i = 0; i < width; i++) {
      dweight->at[i] += dy->at[at + i] * x->at[at + i] / root;
      mean += dy->at[at + i] * weight->at[i] * x->at[at + i] / root / (double)width;
    }
    for (int64_t i = 0; i < width; i++)
      dx->at[at + i] = (dy->at[at + i] * weight->at[i] - x->at[at + i] / root * mean) / root;
  }
}

static void check(fixture *f, array *x, array *weight, double eps) {
  const stitch_attr *attrs = STITCH_VALUES(STITCH_FLOAT("eps", eps));
  array *y = array_like(x), *dy = array_random(STITCH_F32, x->type.rank, x->type.shape);
  run(f, "nn.rms_norm", ARRAYS(x, weight), ARRAYS(y), attrs);
  expect_close(y, reference(ARRAYS(x, weight), eps), 0);

  array *dx = array_like(x), *dweight = array_like(weight);
  array *expected_dx = array_like(x), *expected_dweight = array_like(weight);
  run(f, "nn.rms_norm_grad", ARRAYS(x, weight, y, dy), ARRAYS(dx, dweight), attrs);
  reference_grad(x, weight, dy, eps, expected_dx, expected_dweight);
  expect_close(dx, expected_dx, 1);
  expect_close(dweight, expected_dweight, sqrt((double)x->type.shape[0]));
}

TEST_ON_EACH(rms_norm, matches_the_reference) {
  const int64_t sizes[][2] = {{0, 5},  {3, 0},  {1, 1},    {2, 3},   {3, 15},
                              {5, 16}, {2, 37}, {131, 67}, {3, 1029}};
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (size_t dtype = 0; dtype < COUNT(weight_dtypes); dtype++)
      check(f, array_random(STITCH_F32, 2, sizes[i]),
            array_random(weight_dtypes[dtype], SHAPE(sizes[i][1])), 0.125);
  check(f, array_random(STITCH_F32, SHAPE(2, 3, 7)), array_random(STITCH_F32, SHAPE(7)), 0);
  const int64_t width = 100003;
  check(f, array_random(STITCH_F32, SHAPE(3, width)), array_random(STITCH_F16, SHAPE(width)), 1e-5);
}

TEST_ON_EACH(rms_norm, infinities_and_nans) {
  check(f, with_specials(array_random(STITCH_F32, SHAPE(12, 19)), 41),
        array_random(STITCH_F32, SHAPE(19)), 1e-5);
  for (size_t dtype = 0; dtype < COUNT(weight_dtypes); dtype++)
    check(f, array_random(STITCH_F32, SHAPE(2, 19)),
          with_specials(array_random(weight_dtypes[dtype], SHAPE(19)), 5), 1e-5);
  check(f, array_zeros(STITCH_F32, SHAPE(2, 5)), array_random(STITCH_F32, SHAPE(5)), 0);
}

TEST_ON_EACH(rms_norm, gradient_is_the_slope_with_the_default_eps) {
  array *x = array_random(STITCH_F32, SHAPE(3, 21)), *weight = array_random(STITCH_F32, SHAPE(21));
  for (int64_t i = 0; i < x->count; i++)
    x->at[i] /= 256; /* so that eps counts */
  array *dy = array_random(STITCH_F32, SHAPE(3, 21));
  array *const *cotangents = ARRAYS(array_like(x), array_like(weight));
  run(f, "nn.rms_norm_grad", ARRAYS(x, weight, array_like(x), dy), cotangents, NULL);
  for (int operand = 0; operand < 2; operand++)
    expect_slope(reference, ARRAYS(x, weight), 1e-5, operand, dy, cotangents[operand]);
}
