/* Arithmetic with broadcasting, and its gradients, against double precision. */
#include "harness.h"

static const char *const names[] = {"add", "sub", "mul", "div"};

struct point {
  double value, slopes[2];
};

static struct point point_at(size_t operation, double a, double b) {
  switch (operation) {
  case 0: return (struct point){a + b, {1, 1}};
  case 1: return (struct point){a - b, {1, -1}};
  case 2: return (struct point){a * b, {b, a}};
  default: return (struct point){a / b, {1 / b, -a / b / b}};
  }
}

/* An operand, its cotangent, and for each element the sum of its terms and of their sizes. */
struct side {
  stitch_type type;
  const float *values;
  DLTensor *cotangent;
  double *sums, *sizes;
};

static struct side side_of(fixture *f, DLTensor *operand) {
  size_t room = stitch_elements(operand) + 1;
  return (struct side){stitch_type_of(operand), tensor_read(f, operand), blank_like(f, operand),
                       calloc(room, sizeof(double)), calloc(room, sizeof(double))};
}

static void check_side(fixture *f, const char *name, struct side *side) {
  const float *got = tensor_read(f, side->cotangent);
  for (int64_t at = 0, count = stitch_elements(side->cotangent); at < count; at++)
    CHECK(is_close(got[at], side->sums[at], 3e-7 * side->sizes[at]),
          "the gradient of %s has %.9g at %ld of %ld, expected %.9g", name, got[at], at, count,
          side->sums[at]);
  free(side->sums);
  free(side->sizes);
}

static void check_operation(fixture *f, size_t operation, DLTensor *a, DLTensor *b,
                            stitch_type type) {
  const char *name = names[operation];
  struct side sides[2] = {side_of(f, a), side_of(f, b)};
  DLTensor *y = tensor_of(f, type, NULL), *dy = random_floats(f, type, -1, 1);
  OK(invoke(f, name, "", STITCH_TENSORS(a, b), STITCH_TENSORS(y), NULL));
  OK(invoke(f, name, "_grad", STITCH_TENSORS(a, b, y, dy),
            STITCH_TENSORS(sides[0].cotangent, sides[1].cotangent), NULL));

  const float *ys = tensor_read(f, y), *dys = tensor_read(f, dy);
  for (int64_t at = 0, count = stitch_elements(y); at < count; at++) {
    int64_t place[STITCH_MAX_RANK], own[2];
    place_of(&type, at, place);
    for (int side = 0; side < 2; side++)
      own[side] = index_of(&sides[side].type, place + type.rank - sides[side].type.rank);
    struct point point = point_at(operation, sides[0].values[own[0]], sides[1].values[own[1]]);
    CHECK(is_close(ys[at], point.value, 0), "%s has %.9g at %ld of %ld, expected %.9g", name,
          ys[at], at, count, point.value);
    for (int side = 0; side < 2; side++) {
      sides[side].sums[own[side]] += point.slopes[side] * dys[at];
      sides[side].sizes[own[side]] += fabs(point.slopes[side] * dys[at]);
    }
  }
  check_side(f, name, &sides[0]);
  check_side(f, name, &sides[1]);
}

/* With the operands in both orders. */
static void check_shapes(fixture *f, size_t first_operation, const char *const types[3]) {
  DLTensor *a = random_floats(f, type_parse(types[0]), -2, -0.5F);
  DLTensor *b = random_floats(f, type_parse(types[1]), 0.5F, 2);
  for (size_t operation = first_operation; operation < COUNT(names); operation++) {
    check_operation(f, operation, a, b, type_parse(types[2]));
    check_operation(f, operation, b, a, type_parse(types[2]));
  }
  free_tensors(f);
}

TEST_ON_EACH(binary, broadcasting) {
  static const char *const cases[][3] = {
      {"f32[]", "f32[]", "f32[]"},
      {"f32[16]", "f32[16]", "f32[16]"},
      {"f32[3,37]", "f32[3,37]", "f32[3,37]"},
      {"f32[1,7]", "f32[7]", "f32[1,7]"},
      {"f32[67]", "f32[]", "f32[67]"},
      {"f32[5,19]", "f32[19]", "f32[5,19]"},
      {"f32[5,19]", "f32[5,1]", "f32[5,19]"},
      {"f32[2,1,7]", "f32[3,1]", "f32[2,3,7]"},
      {"f32[2,1,2,1,2,1,2,1]", "f32[2,1,2,1,2,1,3]", "f32[2,2,2,2,2,2,2,3]"},
      {"f32[0]", "f32[0]", "f32[0]"},
      {"f32[0,4]", "f32[4]", "f32[0,4]"},
      {"f32[3,1]", "f32[0]", "f32[3,0]"},
  };
  for (size_t index = 0; index < COUNT(cases); index++) {
    skewed = index % 2;
    check_shapes(f, 0, cases[index]);
  }
}

/* Division, which has the most inputs, stands for all. */
TEST_ON_EACH(binary, several_tiles) {
  static const char *const cases[][3] = {
      {"f32[9,2051]", "f32[2051]", "f32[9,2051]"},
      {"f32[70001]", "f32[1]", "f32[70001]"},
      {"f32[35001]", "f32[35001]", "f32[35001]"},
      {"f32[11003,1]", "f32[3]", "f32[11003,3]"},
  };
  for (size_t index = 0; index < COUNT(cases); index++)
    check_shapes(f, 3, cases[index]);
}

TEST_ON_EACH(binary, infinities_and_nans) {
  static const float values[] = {0, -0.0F, 1.5F, -3, INFINITY, -INFINITY, NAN};
  enum { SIDE = COUNT(values) };
  float a[SIDE * SIDE], b[SIDE * SIDE];
  for (int at = 0; at < SIDE * SIDE; at++)
    a[at] = values[at / SIDE], b[at] = values[at % SIDE];
  stitch_type type = {STITCH_F32, 1, {SIDE * SIDE}};
  for (size_t operation = 0; operation < COUNT(names); operation++)
    check_operation(f, operation, tensor_of(f, type, a), tensor_of(f, type, b), type);
}
