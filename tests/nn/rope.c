#include "harness.h"

static void check(fixture *f, array *x, array *positions, array *factors, double theta,
                  bool interleaved) {
  const int64_t size = x->type.shape[x->type.rank - 1], heads = x->type.shape[x->type.rank - 2];
  array *y = array_like(x), *expected = array_like(x);
  for (int64_t at = 0; at < x->count; at += size) {
    const int64_t row = at / size / heads % positions->count;
    for (int64_t pair = 0; pair < size / 2; pair++) {
      double angle = positions->at[row] * pow(theta, -2.0 * (double)pair / (double)size);
      if (factors != &absent) angle *= factors->at[pair];
      int64_t a = at + (interleaved ? 2 * pair : pair), b = a + (interleaved ? 1 : size / 2);
      expected->at[a] = x->at[a] * cos(angle) - x->at[b] * sin(angle);
      expected->at[b] = x->at[b] * cos(angle) + x->at[a] * sin(angle);
    }
  }
  const stitch_attr *attrs =
      STITCH_VALUES(STITCH_FLOAT("theta", theta), STITCH_BOOL("interleaved", interleaved));
  run(f, "nn.rope", ARRAYS(x, positions, factors), ARRAYS(y),
      theta == 10000 && !interleaved ? NULL : attrs);
  expect_close(y, expected, 0.1);
}

TEST_ON_EACH(rope, matches_the_reference) {
  const int64_t shapes[][3] = {{0, 2, 4}, {2, 0, 4},  {2, 3, 0},   {1, 1, 2},
                               {3, 8, 8}, {2, 3, 38}, {2, 5, 128}, {301, 7, 70}};
  for (size_t i = 0; i < COUNT(shapes); i++) {
    array *x = array_random(STITCH_F32, 3, shapes[i]);
    array *factors = array_random(STITCH_F32, SHAPE(shapes[i][2] / 2));
    check(f, x, array_indices(STITCH_I32, 512, 1, shapes[i]), &absent, 10000, false);
    check(f, x, array_indices(STITCH_I64, 512, 1, shapes[i]), factors, 500000, i % 2);
    check(f, x, array_indices(STITCH_I32, 512, 1, shapes[i]), &absent, 100, true);
  }
  check(f, array_random(STITCH_F32, SHAPE(3, 6)), array_indices(STITCH_I32, 99, 0, NULL), &absent,
        10000, false);
  check(f, array_random(STITCH_F32, SHAPE(2, 3, 2, 6)), array_indices(STITCH_I32, 99, SHAPE(2, 3)),
        &absent, 10000, false);
}

TEST_ON_EACH(rope, positions_repeat_over_leading_axes) {
  array *x = array_random(STITCH_F32, SHAPE(2, 3, 2, 6));
  check(f, x, array_indices(STITCH_I32, 99, SHAPE(3)), &absent, 10000, false);
  check(f, x, array_indices(STITCH_I32, 99, 0, NULL), &absent, 10000, false);
}

TEST_ON_EACH(rope, far_and_negative_positions_keep_their_precision) {
  array *positions = array_indices(STITCH_I32, 10000000, SHAPE(6));
  positions->at[0] = -positions->at[0];
  check(f, array_random(STITCH_F32, SHAPE(6, 2, 64)), positions, &absent, 500000, false);
}

TEST_ON_EACH(rope, infinities_and_nans) {
  array *positions = array_indices(STITCH_I32, 500, SHAPE(4));
  positions->at[0] = 0;
  for (int interleaved = 0; interleaved < 2; interleaved++)
    check(f, with_specials(array_random(STITCH_F32, SHAPE(4, 3, 10)), 7), positions, &absent, 10000,
          interleaved);
  check(f, array_random(STITCH_F32, SHAPE(4, 3, 10)), positions,
        with_specials(array_random(STITCH_F32, SHAPE(5)), 2), 10000, false);
}
