#include <stdlib.h>

#include "harness.h"

static array *result_for(const array *ids, const array *weight) {
  stitch_type type = ids->type;
  type.shape[type.rank++] = weight->type.shape[1];
  return array_zeros(STITCH_F32, type.rank, type.shape);
}

static void check(fixture *f, array *ids, array *weight) {
  const int64_t width = weight->type.shape[1];
  array *y = result_for(ids, weight), *expected = array_like(y);
  for (int64_t i = 0; i < y->count; i++)
    expected->at[i] = weight->at[(int64_t)ids->at[i / width] * width + i % width];
  run(f, "nn.embedding", ARRAYS(ids, weight), ARRAYS(y), NULL);
  expect_equal(y, expected);
}

TEST_ON_EACH(embedding, copies_rows_exactly) {
  /* Ids, vocabulary and width. */
  const int64_t sizes[][3] = {{0, 0, 4},  {0, 3, 4},  {3, 2, 0},      {1, 1, 1},
                              {5, 7, 16}, {9, 4, 37}, {101, 50, 1031}};
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (size_t dtype = 0; dtype < COUNT(weight_dtypes); dtype++)
      check(f, array_indices(dtype % 2 ? STITCH_I64 : STITCH_I32, sizes[i][1], 1, sizes[i]),
            with_specials(array_random(weight_dtypes[dtype], 2, sizes[i] + 1), 11));
  array *weight = array_random(STITCH_F32, SHAPE(6, 3));
  check(f, array_indices(STITCH_I32, 6, 0, NULL), weight);
  check(f, array_indices(STITCH_I64, 6, SHAPE(2, 3, 2)), weight);
}

TEST_ON_EACH(embedding, an_id_out_of_range_is_named) {
  const struct {
    stitch_dtype dtype;
    const char *id;
  } cases[] = {{STITCH_I32, "77"},
               {STITCH_I32, "-1"},
               {STITCH_I32, "2147483647"},
               {STITCH_I64, "4294967296"},
               {STITCH_I64, "-4611686018427387904"}};
  array *weight = array_random(STITCH_F32, SHAPE(77, 5));
  for (size_t i = 0; i < COUNT(cases); i++) {
    array *ids = array_indices(cases[i].dtype, 77, SHAPE(4));
    ids->at[2] = strtod(cases[i].id, NULL);
    array *y = result_for(ids, weight);
    FAILS(invoke(f, "nn.embedding", ARRAYS(ids, weight), ARRAYS(y), NULL), STITCH_OUT_OF_RANGE,
          "nn.embedding", cases[i].id, "77", "weight");
    if (f->is_cuda) expect_nan_in_just_row(y, 2);
  }
  check(f, array_indices(STITCH_I32, 77, SHAPE(4)), weight);
}
