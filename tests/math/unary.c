/* Functions of one operand, and their gradients, against double precision. */
#include <float.h>

#include "harness.h"

/* Each gives a function's value and its slope. */
struct point {
  double value, slope;
};

static struct point neg(double x) {
  return (struct point){-x, -1};
}

static struct point scale(double x) {
  return (struct point){x * -2.5, -2.5};
}

static struct point exponential(double x) {
  return (struct point){exp(x), (float)exp(x)};
}

static struct point hyperbolic(double x) {
  return (struct point){tanh(x), 1 / (cosh(x) * cosh(x))};
}

static struct point sigmoid(double x) {
  return (struct point){1 / (1 + exp(-x)), 1 / (2 + 2 * cosh(x))};
}

static struct point relu(double x) {
  return (struct point){x < 0 ? 0 : x, x > 0};
}

static struct point silu(double x) {
  return (struct point){x * sigmoid(x).value, sigmoid(x).value + x * sigmoid(x).slope};
}

static struct point gelu(double x) {
  double share = erfc(-x / M_SQRT2) / 2;
  return (struct point){x * share, share + x * exp(-x * x / 2) / sqrt(2 * M_PI)};
}

static struct point gelu_tanh(double x) {
  double gain = 2 * sqrt(2 / M_PI);
  struct point gate = sigmoid(gain * (x + 0.044715 * x * x * x));
  return (struct point){x * gate.value,
                        gate.value + x * gate.slope * gain * (1 + 3 * 0.044715 * x * x)};
}

static const struct function {
  const char *name;
  struct point (*at)(double x);
  double error;  /* relative; 0 for a result that is rounded once */
  double growth; /* times x^2, for a function that magnifies the rounding of an exponent */
  stitch_attr attrs[2];
} functions[] = {
    {"neg", neg},
    {"scale", scale, .attrs = {STITCH_FLOAT("factor", -2.5)}},
    {"exp", exponential, 2.5e-7},
    {"tanh", hyperbolic, 4e-7},
    {"sigmoid", sigmoid, 4e-7},
    {"relu", relu},
    {"silu", silu, 5e-7},
    {"gelu", gelu, 1e-6, 4e-8},
    {"gelu", gelu_tanh, 1e-6, 2e-7, {STITCH_BOOL("approximate", true)}},
};

static void check_function(fixture *f, const struct function *function, DLTensor *x) {
  DLTensor *y = blank_like(f, x), *dx = blank_like(f, x);
  DLTensor *dy = random_floats(f, stitch_type_of(x), 0.25F, 1);
  OK(invoke(f, function->name, "", STITCH_TENSORS(x), STITCH_TENSORS(y), function->attrs));
  OK(invoke(f, function->name, "_grad", STITCH_TENSORS(x, y, dy), STITCH_TENSORS(dx),
            function->attrs));

  const float *xs = tensor_read(f, x), *ys = tensor_read(f, y);
  const float *dys = tensor_read(f, dy), *dxs = tensor_read(f, dx);
  for (int64_t at = 0, count = stitch_elements(x); at < count; at++) {
    struct point point = function->at(xs[at]);
    double error = function->error + function->growth * fmin((double)xs[at] * xs[at], 400);
    CHECK(is_close(ys[at], point.value, error * (fabs(point.value) + 100 * FLT_MIN)),
          "%s(%.9g) is %.9g, expected %.9g", function->name, xs[at], ys[at], point.value);
    double slope = point.slope * dys[at];
    CHECK(is_close(dxs[at], slope, 2 * function->error * fmax(fabs(slope), 1)),
          "the gradient of %s at %.9g is %.9g, expected %.9g", function->name, xs[at], dxs[at],
          slope);
  }
}

static void check_all(fixture *f, DLTensor *x) {
  for (size_t index = 0; index < COUNT(functions); index++)
    check_function(f, &functions[index], x);
  free_tensors(f);
}

TEST_ON_EACH(unary, odd_and_empty_sizes) {
  static const char *const types[] = {"f32[0]",  "f32[3,0]", "f32[]",     "f32[3]",
                                      "f32[16]", "f32[31]",  "f32[5,207]"};
  for (size_t index = 0; index < COUNT(types); index++) {
    skewed = index % 2;
    check_all(f, random_floats(f, type_parse(types[index]), -3, 3));
  }
}

TEST_ON_EACH(unary, several_tiles) {
  check_all(f, random_floats(f, type_parse("f32[40003]"), -15, 15));
}

TEST_ON_EACH(unary, every_magnitude_and_nans) {
  check_all(f, random_bytes(f, type_parse("f32[3001]")));
}

TEST_ON_EACH(unary, limits) {
  static const float values[] = {0,        -0.0F,   INFINITY, -INFINITY, NAN,          FLT_MAX,
                                 -FLT_MAX, FLT_MIN, 88.72F,   88.73F,    FLT_TRUE_MIN, -87.4F,
                                 -103.9F,  -104.1F, 0.7071F,  -0.7072F,  1e20F,        -1e20F,
                                 -14.2F};
  check_all(f, tensor_of(f, (stitch_type){STITCH_F32, 1, {COUNT(values)}}, values));
}

TEST_ON_EACH(unary, place_and_alignment_change_no_bit) {
  enum { LENGTH = 45, SHIFT = 7 };
  DLTensor *x = random_floats(f, (stitch_type){STITCH_F32, 1, {LENGTH}}, -5, 5);
  skewed = true;
  DLTensor *rest = tensor_of(f, (stitch_type){STITCH_F32, 1, {LENGTH - SHIFT}},
                             (const float *)tensor_read(f, x) + SHIFT);
  for (const struct function *at = functions; at < functions + COUNT(functions); at++) {
    DLTensor *y = blank_like(f, x), *rest_y = blank_like(f, rest);
    OK(invoke(f, at->name, "", STITCH_TENSORS(x), STITCH_TENSORS(y), at->attrs));
    OK(invoke(f, at->name, "", STITCH_TENSORS(rest), STITCH_TENSORS(rest_y), at->attrs));
    cr_assert_arr_eq((const float *)tensor_read(f, y) + SHIFT, tensor_read(f, rest_y),
                     stitch_bytes(rest), "%s", at->name);
  }
}
