/* A small plugin. The benchmark makes many of it by changing the digits of its name. */
#include <stitch/plugin.h>

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  (void)error;
  const float *x = call->operands[0]->data;
  float *y = call->results[0]->data, factor = (float)call->attrs[0].as.f;
  for (int64_t i = 0, count = stitch_elements(call->operands[0]); i < count; i++)
    y[i] = factor * x[i];
  return STITCH_OK;
}

#define SCALE(name)                                                                                \
  STITCH_HANDLER("scan000." name, "Multiplies by a number.",                                       \
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32)),                     \
                 .results = STITCH_OPERANDS(STITCH_OPERAND("y", STITCH_F32, .reuses = "x")),       \
                 .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("factor", 1))), .infer = infer,    \
                 .cpu = STITCH_IMPL(.execute = execute))

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("scan000", "1.0",
                                   .handlers = STITCH_HANDLERS(SCALE("a"), SCALE("b"), SCALE("c"),
                                                               SCALE("d"))));
