/* The handlers of the plugin, and what their descriptors share. */
#ifndef MATH_HANDLERS_H
/* clang-format off */
#define MATH_HANDLERS_H

#include "plugins/common/shape.h"
#include "record.h"

/* The same hooks serve both platforms. */
#define EVERYWHERE(...) .cpu = STITCH_IMPL(__VA_ARGS__), .cuda = CUDA_IMPL(__VA_ARGS__)

#define SAMPLE(...) STITCH_SAMPLE(.operands = STITCH_NAMES(__VA_ARGS__))
#define SAMPLE_WITH(values, ...)                                                                   \
  STITCH_SAMPLE(.operands = STITCH_NAMES(__VA_ARGS__), .attrs = (values))
#define INTS(name, ...)                                                                            \
  STITCH_INTS(name, ((const int64_t[]){__VA_ARGS__}),                                              \
              sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

#define HANDLER(id, ...)                                                                           \
  const stitch_handler math_##id = {.size = sizeof(stitch_handler), .name = "math." #id, __VA_ARGS__}

/* Defines math.ID_grad, whose operands must fit `forward`, the `infer` of math.ID. */
#define GRADIENT(id, forward, ...) \
  static stitch_status infer_##id##_grad(const stitch_call *call, stitch_type *out_results, stitch_error *error) { \
    return infer_gradient(forward, call, out_results, error); \
  } \
  HANDLER(id##_grad, .doc = "The gradient of math." #id ".", .infer = infer_##id##_grad, __VA_ARGS__)

/* The signatures of a handler of one operand, and of its gradient. */
#define X_TO_Y(dtypes) \
  .operands = STITCH_OPERANDS(STITCH_OPERAND("x", dtypes, .flags = STITCH_DIFFERENTIABLE)), \
  .results = STITCH_OPERANDS(STITCH_OPERAND("y", dtypes))
#define DY_TO_DX(dtypes) \
  .operands = STITCH_OPERANDS(STITCH_OPERAND("x", dtypes), STITCH_OPERAND("y", dtypes), STITCH_OPERAND("dy", dtypes)), \
  .results = STITCH_OPERANDS(STITCH_OPERAND("dx", dtypes))
/* The same for a handler whose result is like its operand, which needs no `infer`. */
#define LIKE(name, dtypes, ...) STITCH_OPERAND(name, dtypes, .type = "T[...]", __VA_ARGS__)
#define X_TO_LIKE(dtypes) \
  .operands = STITCH_OPERANDS(LIKE("x", dtypes, .flags = STITCH_DIFFERENTIABLE)), \
  .results = STITCH_OPERANDS(LIKE("y", dtypes, .reuses = "x"))
#define LIKE_GRADIENT(id, dtypes, ...) \
  HANDLER(id##_grad, .doc = "The gradient of math." #id ".", .batching = STITCH_BATCH_BROADCAST_ALL, \
          .operands = STITCH_OPERANDS(LIKE("x", dtypes, ), LIKE("y", dtypes, ), LIKE("dy", dtypes, )), \
          .results = STITCH_OPERANDS(LIKE("dx", dtypes, .reuses = "dy")), __VA_ARGS__)
enum { ANY_DTYPE = 0 };
enum { OPERAND_X, OPERAND_Y, OPERAND_DY };

/* X(a handler with a gradient), Y(one with none) */
/* clang-format off */
#define MATH_HANDLERS(X, Y)                                                                        \
  X(add) X(sub) X(mul) X(div) X(scale) X(neg) X(exp) X(tanh) X(sigmoid) X(relu) X(silu) X(gelu)    \
  X(cast) X(sum) Y(argmax) X(copy) X(slice) X(concat) X(transpose) Y(zeros_like) Y(assign)    \
  Y(scalar)
/* clang-format on */

#define DECLARE(id) extern const stitch_handler math_##id;
#define DECLARE_BOTH(id) DECLARE(id) DECLARE(id##_grad)
MATH_HANDLERS(DECLARE_BOTH, DECLARE)
#undef DECLARE_BOTH
#undef DECLARE

typedef stitch_status infer_fn(const stitch_call *call, stitch_type *out_results,
                               stitch_error *error);

/* The `infer` of a gradient, whose operands end with y and dy: both must be what `forward` makes of
 * the others, and each of those gets a cotangent of its own type. */
stitch_status infer_gradient(infer_fn *forward, const stitch_call *call, stitch_type *out_results,
                             stitch_error *error);

/* Checks a list of axes, and gives a bit for each. */
stitch_status axes_of(const stitch_attr *attr, int rank, uint32_t *out_axes, stitch_error *error);

/* Finds the dtype that a string attribute names, in Stitch's or NumPy's way, among `allowed`. */
stitch_status dtype_of(const stitch_attr *attr, stitch_dtype allowed, stitch_dtype *out_dtype,
                       stitch_error *error);

#endif
