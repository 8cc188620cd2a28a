/* A whole plugin: minimal.scale multiplies a tensor by a factor. */
#include <stitch/plugin.h>

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  (void)error;
  const float *x = call->operands[0]->data;
  float *y = call->results[0]->data, factor = (float)call->attrs[0].as.f;
  for (int64_t i = 0, count = stitch_elements(call->results[0]); i < count; i++)
    y[i] = factor * x[i];
  return STITCH_OK;
}

static const stitch_handler scale = {
    .size = sizeof scale,
    .name = "minimal.scale",
    .doc = "Multiplies by a factor",
    .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .type = "f32[...]")),
    .results = STITCH_OPERANDS(STITCH_OPERAND("y", .type = "f32[...]")),
    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("factor", 2), .flags = STITCH_PARAMETER)),
    .cpu = STITCH_IMPL(.execute = execute),
};

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("minimal", .abi_required = 2,
                                   .handlers = STITCH_HANDLERS(&scale)));
