/* Release 1: tone.mix(wet, dry; percent) and tone.invert(signal). */
#include "../tone.h"

static stitch_status run_mix(const stitch_call *call, stitch_error *error) {
  (void)error;
  double amount = (double)call->attrs[0].as.i / 100;
  return mix(call->operands[1], call->operands[0], amount, INFINITY, call->results[0]);
}

static stitch_status run_invert(const stitch_call *call, stitch_error *error) {
  (void)error;
  return gain(call->operands[0], -1, call->results[0]);
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "tone", .version = "1.0", .doc = "Mixes audio signals",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("tone.mix", .doc = "Fades from dry to wet",
                       .operands = STITCH_OPERANDS(SIGNAL("wet"), SIGNAL("dry")),
                       .results = STITCH_OPERANDS(SIGNAL("mixed")),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("percent", 50))),
                       .infer = same_length, .cpu = STITCH_IMPL(.execute = run_mix)),
        STITCH_HANDLER("tone.invert", .doc = "Flips the phase",
                       .operands = STITCH_OPERANDS(SIGNAL("signal")),
                       .results = STITCH_OPERANDS(SIGNAL("inverted")), .infer = same_length,
                       .cpu = STITCH_IMPL(.execute = run_invert)))));
