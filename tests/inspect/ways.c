/* A plugin with one handler for each way into a graph. No test runs them. */
#include <math.h>
#include <stitch/plugin.h>

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  (void)call;
  return stitch_fail(error, STITCH_FAILED, "inspecting must run no call");
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)recorder;
  return execute(call, error);
}

static size_t scratch_bytes(const stitch_call *call) {
  (void)call;
  return 1 << 20;
}

static stitch_status upgrade(stitch_migration *step, stitch_error *error) {
  (void)step, (void)error;
  return STITCH_OK;
}

#define EXECUTES STITCH_IMPL(.execute = execute)
#define UNARY(name, ...)                                                                           \
  STITCH_HANDLER(name, .operands = STITCH_OPERANDS(STITCH_OPERAND("x")),                           \
                 .results = STITCH_OPERANDS(STITCH_OPERAND("y")), .infer = infer, __VA_ARGS__)

static const stitch_attr options[] = {STITCH_BYTES("key", "\x01\xff", 2), STITCH_BOOL("on", 1)};

static const stitch_handler described = {
    sizeof described,
    "ways.described",
    "Has \"everything\"\033[31m.",
    .version = 3,
    .oldest_version = 2,
    .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32 | STITCH_BF16, STITCH_RANK(2)),
                                STITCH_OPERAND("rest", .flags = STITCH_VARIADIC | STITCH_STRIDED)),
    .results = STITCH_OPERANDS(STITCH_OPERAND("y", .reuses = "x")),
    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("count", 0), STITCH_REQUIRED, "How many."),
                          STITCH_ATTR(STITCH_FLOAT("limit", INFINITY), STITCH_PARAMETER),
                          STITCH_ATTR(STITCH_FLOAT("eps", 1e-5)),
                          STITCH_ATTR(STITCH_DICT("options", options, 2))),
    .infer = infer,
    .cpu = STITCH_IMPL(record, .scratch_bytes = scratch_bytes),
    .gradient = "ways.recorded",
    .batching = STITCH_BATCH_ELEMENTWISE,
    .upgrade = upgrade};

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "ways", "2.5", "Every way in.",
    STITCH_HANDLERS(
        &described, UNARY("ways.recorded", .cpu = STITCH_IMPL(record), .cuda = STITCH_IMPL(record)),
        UNARY("ways.captured", .cuda = STITCH_IMPL(.execute = execute, .flags = STITCH_CAPTURABLE)),
        UNARY("ways.host", .cpu = EXECUTES, .flags = STITCH_SIDE_EFFECTS),
        UNARY("ways.split", .cpu = EXECUTES, .cuda = EXECUTES),
        STITCH_HANDLER("ways.bump", .cpu = EXECUTES,
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x",
                                                                  .flags = STITCH_MUTATED))))));
