/* Handlers that are one formula, and the gradients of those with two operands. */
#include "handlers.h"

/* The `data` of a handler: its formula, and the operand that stands for each input. */
struct rule {
  enum formula formula;
  int inputs[MAP_INPUTS];
  enum { NO_ATTR, FACTOR, APPROXIMATE } attr; /* the meaning of its one attribute */
  enum formula approximation;
};

static struct map map_of(const stitch_call *call, const struct rule *rule) {
  struct map map = {
      .formula = rule->formula, .out = call->results[0]->data, .shape = call->results[0]};
  if (rule->attr == FACTOR) map.k = (float)call->attrs[0].as.f;
  if (rule->attr == APPROXIMATE && call->attrs[0].as.i) map.formula = rule->approximation;
  for (int input = 0; input < MAP_INPUTS; input++)
    map.in[input] = call->operands[rule->inputs[input]];
  return map;
}

static stitch_status record_rule(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  (void)error;
  struct map map = map_of(call, call->data);
  return record_map(call, recorder, &map);
}

static stitch_status update_rule(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  (void)error;
  struct map map = map_of(call, call->data);
  return update_map(recorder, &map);
}

#define RULE(...)                                                                                  \
  .data = &(const struct rule){__VA_ARGS__},                                                       \
  EVERYWHERE(.record = record_rule, .update = update_rule)

/* ---- One operand ---- */

#define UNARY(id, text, ...)                                                                       \
  HANDLER(id, .doc = text, X_TO_LIKE(STITCH_F32), .gradient = "math." #id "_grad",                 \
          .batching = STITCH_BATCH_ELEMENTWISE, __VA_ARGS__)
#define UNARY_GRADIENT(id, ...) LIKE_GRADIENT(id, STITCH_F32, __VA_ARGS__)

static const stitch_sample *const unary_samples[] = {SAMPLE("f32[3,37]"), SAMPLE("f32[]"), NULL};
static const stitch_sample *const unary_grad_samples[] = {
    SAMPLE("f32[3,37]", "f32[3,37]", "f32[3,37]"), NULL};

#define PLAIN_UNARY(id, text, ...)                                                                 \
  UNARY(id, text, RULE(FORMULA_##id), .samples = unary_samples);                                   \
  UNARY_GRADIENT(id, RULE(__VA_ARGS__), .samples = unary_grad_samples)

PLAIN_UNARY(neg, "-x.", FORMULA_neg, {OPERAND_DY});
PLAIN_UNARY(exp, "e to the power of x.", FORMULA_mul, {OPERAND_Y, OPERAND_DY});
PLAIN_UNARY(tanh, "The hyperbolic tangent of x.", FORMULA_tanh_grad, {OPERAND_Y, OPERAND_DY});
PLAIN_UNARY(sigmoid, "1 / (1 + exp(-x)).", FORMULA_sigmoid_grad, {OPERAND_Y, OPERAND_DY});
PLAIN_UNARY(silu, "x * sigmoid(x).", FORMULA_silu_grad, {OPERAND_X, OPERAND_DY});

/* Each sample keeps to one side of the kink, where finite differences hold. */
UNARY(relu, "The larger of x and 0.", RULE(FORMULA_relu),
      .samples = STITCH_SAMPLES(
          STITCH_SAMPLE(.operands = STITCH_NAMES("f32[3,37]"), .low = 0.25, .high = 2),
          STITCH_SAMPLE(.operands = STITCH_NAMES("f32[19]"), .low = -2, .high = -0.25)));
UNARY_GRADIENT(relu, RULE(FORMULA_relu_grad, {OPERAND_X, OPERAND_DY}),
               .samples = unary_grad_samples);

static const stitch_attr_spec *const scale_attrs[] = {
    STITCH_ATTR(STITCH_FLOAT("factor", 0), .flags = STITCH_REQUIRED | STITCH_PARAMETER,
                .doc = "It is rounded to f32 first."),
    NULL};
static const stitch_attr scale_sample[] = {STITCH_FLOAT("factor", -1.5), {0}};

UNARY(scale, "x * factor.", RULE(FORMULA_scale, .attr = FACTOR), .attrs = scale_attrs,
      .samples = STITCH_SAMPLES(SAMPLE_WITH(scale_sample, "f32[3,37]")));
UNARY_GRADIENT(scale, RULE(FORMULA_scale, {OPERAND_DY}, FACTOR), .attrs = scale_attrs,
               .samples = STITCH_SAMPLES(SAMPLE_WITH(scale_sample, "f32[37]", "f32[37]",
                                                     "f32[37]")));

static const stitch_attr_spec *const gelu_attrs[] = {
    STITCH_ATTR(STITCH_BOOL("approximate", false), .doc = "Use the tanh approximation."), NULL};
static const stitch_attr gelu_sample[] = {STITCH_BOOL("approximate", true), {0}};

UNARY(gelu, "x times the standard normal distribution function of x.",
      RULE(FORMULA_gelu, {OPERAND_X}, APPROXIMATE, FORMULA_gelu_tanh), .attrs = gelu_attrs,
      .samples = STITCH_SAMPLES(SAMPLE("f32[3,37]"), SAMPLE_WITH(gelu_sample, "f32[37]")));
UNARY_GRADIENT(
    gelu, RULE(FORMULA_gelu_grad, {OPERAND_X, OPERAND_DY}, APPROXIMATE, FORMULA_gelu_tanh_grad),
    .attrs = gelu_attrs,
    .samples = STITCH_SAMPLES(SAMPLE("f32[37]", "f32[37]", "f32[37]"),
                              SAMPLE_WITH(gelu_sample, "f32[37]", "f32[37]", "f32[37]")));

/* ---- Two operands ---- */

enum { A, B, Y, DY };

static int64_t size_from_end(const DLTensor *tensor, int place) {
  return place <= tensor->ndim ? tensor->shape[tensor->ndim - place] : 1;
}

/* For the gradients, whose results are like operands that no declared type tells apart. */
static stitch_status infer_broadcast(const stitch_call *call, stitch_type *out_results,
                                     stitch_error *error) {
  const DLTensor *a = call->operands[A], *b = call->operands[B];
  stitch_type *y = &out_results[0];
  *y = stitch_type_of(a->ndim > b->ndim ? a : b);
  for (int place = 1; place <= y->rank; place++) {
    int64_t of_a = size_from_end(a, place), of_b = size_from_end(b, place);
    if (of_a != of_b && of_a != 1 && of_b != 1)
      return stitch_fail(error, STITCH_TYPE_MISMATCH,
                         "shapes %s and %s do not broadcast: axis -%d has sizes %" PRId64
                         " and %" PRId64 ", expected equal ones or 1",
                         shape_text(a->ndim, a->shape).text, shape_text(b->ndim, b->shape).text,
                         place, of_a, of_b);
    y->shape[y->rank - place] = of_a == 1 ? of_b : of_a;
  }
  return STITCH_OK;
}

/* The axes of y along which an operand was repeated. */
static uint32_t repeated_axes(const DLTensor *operand, const DLTensor *y) {
  uint32_t axes = 0;
  for (int axis = 0; axis < y->ndim; axis++)
    if (size_from_end(operand, y->ndim - axis) != y->shape[axis]) axes |= 1U << axis;
  return axes;
}

/* The scratch holds the partial sums, and then the terms, of one cotangent at a time. Which
 * operand repeats can change with a size, so this does not ask. */
static size_t binary_grad_scratch(const stitch_call *call) {
  const struct rule *rules = call->data;
  const DLTensor *y = call->operands[Y];
  bool terms = rules[A].formula != FORMULA_identity || rules[B].formula != FORMULA_identity;
  return reduce_scratch_bytes(call, stitch_elements(y)) + (terms ? stitch_bytes(y) : 0);
}

/* A cotangent is a formula over the shape of y, summed along the axes that its operand repeats. */
static stitch_status record_cotangent(const stitch_call *call, stitch_recorder *recorder,
                                      int side) {
  const struct rule *rule = (const struct rule *)call->data + side;
  const DLTensor *dy = call->operands[DY], *result = call->results[side];
  struct map terms = map_of(call, rule);
  struct reduce sum = {REDUCE_SUM, result->data, .axes = repeated_axes(result, dy),
                       .scratch = call->scratch};
  terms.out = result->data;
  terms.shape = dy;
  if (sum.axes) {
    sum.shape = dy;
    if (rule->formula == FORMULA_identity || stitch_elements(dy) == 0) {
      terms.shape = NULL;
      sum.in = dy->data;
    } else {
      size_t partials = reduce_scratch_bytes(call, stitch_elements(dy));
      sum.in = terms.out = (float *)call->scratch + partials / sizeof(float);
    }
  }
  record_map(call, recorder, &terms);
  return record_reduce(call, recorder, &sum);
}

static stitch_status record_binary_grad(const stitch_call *call, stitch_recorder *recorder,
                                        stitch_error *error) {
  (void)error;
  record_cotangent(call, recorder, A);
  return record_cotangent(call, recorder, B);
}

/* These keep away from 0, by which one handler divides. */
#define POSITIVE(...) STITCH_SAMPLE(.operands = STITCH_NAMES(__VA_ARGS__), .low = 0.5, .high = 2)
static const stitch_sample *const binary_samples[] = {POSITIVE("f32[3,37]", "f32[3,37]"),
                                                      POSITIVE("f32[5,19]", "f32[19]"),
                                                      POSITIVE("f32[2,1,7]", "f32[3,1]"), NULL};
static const stitch_sample *const binary_grad_samples[] = {
    POSITIVE("f32[37]", "f32[37]", "f32[37]", "f32[37]"),
    POSITIVE("f32[2,1,7]", "f32[3,1]", "f32[2,3,7]", "f32[2,3,7]"), NULL};

#define F32(...) STITCH_OPERAND(__VA_ARGS__, .dtypes = STITCH_F32)
#define TERM(name) F32(name, .flags = STITCH_DIFFERENTIABLE | STITCH_BROADCAST, .type = "[...]")

/* The arguments that follow the text are the rules for the terms of da and of db. */
#define BINARY(id, text, ...)                                                                      \
  HANDLER(id, .doc = text, .operands = STITCH_OPERANDS(TERM("a"), TERM("b")),                      \
          .results = STITCH_OPERANDS(F32("y", .reuses = "a", .type = "[...]")),                    \
          RULE(FORMULA_##id, {A, B}), .gradient = "math." #id "_grad",                             \
          .batching = STITCH_BATCH_ELEMENTWISE, .samples = binary_samples);                        \
  GRADIENT(id, infer_broadcast,                                                                    \
           .operands = STITCH_OPERANDS(F32("a"), F32("b"), F32("y"), F32("dy")),                   \
           .results = STITCH_OPERANDS(F32("da"), F32("db")),                                       \
           .data = (const struct rule[]){__VA_ARGS__},                                             \
           EVERYWHERE(.record = record_binary_grad, .scratch_bytes = binary_grad_scratch),         \
           .samples = binary_grad_samples)

BINARY(add, "a + b, with broadcasting.", {FORMULA_identity, {DY}}, {FORMULA_identity, {DY}});
BINARY(sub, "a - b, with broadcasting.", {FORMULA_identity, {DY}}, {FORMULA_neg, {DY}});
BINARY(mul, "a * b, with broadcasting.", {FORMULA_mul, {B, DY}}, {FORMULA_mul, {A, DY}});
BINARY(div, "a / b, with broadcasting.", {FORMULA_div, {DY, B}},
       {FORMULA_divisor_grad, {Y, DY, B}});
