/* Handlers that the tests of ffi-run need and no bundled plugin has. */
#include <stitch/plugin.h>

static stitch_status infer_same(const stitch_call *call, stitch_type *out_results,
                                stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status bump(const stitch_call *call, stitch_error *error) {
  int64_t step = call->attrs[0].as.i;
  if (step == 0) return stitch_fail(error, STITCH_INVALID_ARGUMENT, "the step is zero");
  float *x = call->operands[0]->data;
  for (int64_t i = 0; i < stitch_elements(call->operands[0]); i++)
    x[i] += (float)(call->attrs[1].as.i ? -step : step);
  return STITCH_OK;
}

/* Breaks the contract: equal calls give different results. */
static stitch_status drift(const stitch_call *call, stitch_error *error) {
  (void)error;
  static _Atomic int runs;
  float *y = call->results[0]->data, value = (float)runs++;
  for (int64_t i = 0; i < stitch_elements(call->results[0]); i++)
    y[i] = value;
  return STITCH_OK;
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "fixture", .version = "1", .doc = "For the tests of ffi-run",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("fixture.bump", .doc = "Steps x up or down, in place",
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32,
                                                                  .flags = STITCH_MUTATED)),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("step", 1), STITCH_PARAMETER),
                                             STITCH_ATTR(STITCH_BOOL("down", 0), STITCH_PARAMETER)),
                       .cpu = STITCH_IMPL(.execute = bump)),
        STITCH_HANDLER("fixture.drift", .doc = "Counts its own runs",
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32)),
                       .results = STITCH_OPERANDS(STITCH_OPERAND("y", STITCH_F32)),
                       .infer = infer_same, .cpu = STITCH_IMPL(.execute = drift)))));
