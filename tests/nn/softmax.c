#include "harness.h"

/* The elements along the axis that start at `first`. */
typedef struct line {
  int64_t first, end, step;
} line;

static line line_of(const array *x, int axis, int64_t index) {
  if (axis < 0) axis += x->type.rank;
  int64_t step = 1;
  for (int after = axis + 1; after < x->type.rank; after++)
    step *= x->type.shape[after];
  int64_t span = step * x->type.shape[axis];
  int64_t first = span ? index / step * span + index % step : x->count;
  return (line){first, first + span, step};
}

static array *reference(array *const *operands, double axis) {
  const array *x = operands[0];
  array *y = array_like(x);
  line l;
  for (int64_t index = 0; (l = line_of(x, (int)axis, index)).first < x->count; index++) {
    double peak = -INFINITY, sum = 0;
    for (int64_t i = l.first; i < l.end; i += l.step)
      peak = fmax(peak, x->at[i]);
    for (int64_t i = l.first; i < l.end; i += l.step)
      sum += y->at[i] = exp(x->at[i] - peak);
    for (int64_t i = l.first; i < l.end; i += l.step)
      y->at[i] /= sum;
  }
  return y;
}

static array *reference_grad(const array *y, const array *dy, int axis) {
  array *dx = array_like(y);
  line l;
  for (int64_t index = 0; (l = line_of(y, axis, index)).first < y->count; index++) {
    double sum = 0;
    for (int64_t i = l.first; i < l.end; i += l.step)
      sum += y->at[i] * dy->at[i];
    for (int64_t i = l.first; i < l.end; i += l.step)
      dx->at[i] = y->at[i] * (dy->at[i] - sum);
  }
  return dx;
}

static void check(fixture *f, array *x, int axis) {
  const stitch_attr *attrs = STITCH_VALUES(STITCH_INT("axis", axis));
  array *y = array_like(x), *dx = array_like(x);
  array *dy = array_random(STITCH_F32, x->type.rank, x->type.shape);
  run(f, "nn.softmax", ARRAYS(x), ARRAYS(y), attrs);
  expect_close(y, reference(ARRAYS(x), axis), 1e-30);
  run(f, "nn.softmax_grad", ARRAYS(x, y, dy), ARRAYS(dx), attrs);
  expect_close(dx, reference_grad(y, dy, axis),
               1 / (double)x->type.shape[(axis + x->type.rank) % x->type.rank]);
}

TEST_ON_EACH(softmax, matches_the_reference_on_every_axis) {
  const int64_t shapes[][3] = {{0, 2, 3}, {2, 0, 3},  {2, 3, 0},  {1, 1, 1},
                               {2, 3, 5}, {3, 16, 1}, {2, 5, 37}, {1, 4, 131}};
  for (size_t i = 0; i < COUNT(shapes); i++)
    for (int axis = -1; axis < 2; axis++)
      check(f, array_random(STITCH_F32, 3, shapes[i]), axis);
  check(f, array_random(STITCH_F32, SHAPE(128257)), 0);
  check(f, array_random(STITCH_F32, SHAPE(601, 259)), -2);
  check(f, array_random(STITCH_F32, SHAPE(601, 259)), 1);
}

TEST_ON_EACH(softmax, infinities_nans_and_extremes) {
  for (int axis = 0; axis < 2; axis++) {
    check(f, with_specials(array_random(STITCH_F32, SHAPE(19, 21)), 43), axis);
    array *x = array_random(STITCH_F32, SHAPE(19, 19));
    const double offsets[] = {-INFINITY, -3e38, -1e4, 1e4, 3e38};
    for (int64_t i = 0; i < x->count; i++)
      x->at[i] = (float)(x->at[i] + offsets[i / 19 % 5]);
    check(f, x, axis);
  }
}

TEST_ON_EACH(softmax, gradient_is_the_slope_on_the_default_axis) {
  array *x = array_random(STITCH_F32, SHAPE(3, 21)), *dy = array_random(STITCH_F32, SHAPE(3, 21));
  array *y = array_like(x), *dx = array_like(x);
  run(f, "nn.softmax", ARRAYS(x), ARRAYS(y), NULL);
  run(f, "nn.softmax_grad", ARRAYS(x, y, dy), ARRAYS(dx), NULL);
  expect_slope(reference, ARRAYS(x), -1, 0, dy, dx);
}
