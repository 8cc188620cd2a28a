/* Release 2: the int `percent` of tone.mix becomes the float `amount`, which may be a parameter. */
#include "../tone.h"
#include "../amount.h"

static stitch_status run_mix(const stitch_call *call, stitch_error *error) {
  (void)error;
  return mix(call->operands[1], call->operands[0], call->attrs[0].as.f, INFINITY, call->results[0]);
}

static stitch_status run_invert(const stitch_call *call, stitch_error *error) {
  (void)error;
  return gain(call->operands[0], -1, call->results[0]);
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "tone", .version = "2.0", .doc = "Mixes audio signals",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("tone.mix", .doc = "Fades from dry to wet", .version = 2,
                       .operands = STITCH_OPERANDS(SIGNAL("wet"), SIGNAL("dry")),
                       .results = STITCH_OPERANDS(SIGNAL("mixed")),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("amount", 0.5),
                                                         .flags = STITCH_PARAMETER)),
                       .infer = same_length, .cpu = STITCH_IMPL(.execute = run_mix),
                       .upgrade = percent_to_amount, .downgrade = amount_to_percent),
        STITCH_HANDLER("tone.invert", .doc = "Flips the phase",
                       .operands = STITCH_OPERANDS(SIGNAL("signal")),
                       .results = STITCH_OPERANDS(SIGNAL("inverted")), .infer = same_length,
                       .cpu = STITCH_IMPL(.execute = run_invert)))));
