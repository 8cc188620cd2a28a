/* Release 3: tone.mix takes `dry` first and gains a `limit`. tone.gain succeeds tone.invert. */
#include "../tone.h"
#include "../amount.h"

static const int32_t swapped[] = {1, 0};

static stitch_status run_mix(const stitch_call *call, stitch_error *error) {
  (void)error;
  return mix(call->operands[0], call->operands[1], call->attrs[0].as.f, call->attrs[1].as.f,
             call->results[0]);
}

static stitch_status upgrade_mix(stitch_migration *step, stitch_error *error) {
  switch (step->from_version) {
  case 1: return percent_to_amount(step, error);
  case 2: return step->reorder_operands(step, swapped, 2); /* the default limit changes nothing */
  default: return stitch_fail(error, STITCH_INCOMPATIBLE, "there is no such step");
  }
}

static stitch_status drop_limit(stitch_migration *step, stitch_error *error) {
  double limit = step->get(step, "limit")->as.f;
  if (limit != INFINITY)
    return stitch_fail(error, STITCH_INCOMPATIBLE, "version 2 cannot limit to %g", limit);
  step->remove(step, "limit");
  return step->reorder_operands(step, swapped, 2);
}

static stitch_status downgrade_mix(stitch_migration *step, stitch_error *error) {
  switch (step->from_version) {
  case 3: return drop_limit(step, error);
  case 2: return amount_to_percent(step, error);
  default: return stitch_fail(error, STITCH_INCOMPATIBLE, "nothing came before tone.mix");
  }
}

static stitch_status run_gain(const stitch_call *call, stitch_error *error) {
  (void)error;
  return gain(call->operands[0], call->attrs[0].as.f, call->results[0]);
}

static stitch_status invert_to_gain(stitch_migration *step, stitch_error *error) {
  (void)error;
  step->set(step, &(stitch_attr)STITCH_FLOAT("factor", -1));
  return step->hand_over(step, "tone.gain", 1);
}

/* From version 1 to 0: for machines that have no tone.gain yet. */
static stitch_status gain_to_invert(stitch_migration *step, stitch_error *error) {
  const stitch_attr *factor = step->get(step, "factor");
  if (factor->type != STITCH_ATTR_FLOAT || factor->as.f != -1)
    return stitch_fail(error, STITCH_INCOMPATIBLE, "tone.invert has only the constant factor -1");
  step->remove(step, "factor");
  return step->hand_over(step, "tone.invert", 1);
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "tone", .version = "3.0", .doc = "Mixes audio signals",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("tone.mix", .doc = "Fades from dry to wet, within a limit", .version = 3,
                       .operands = STITCH_OPERANDS(SIGNAL("dry"), SIGNAL("wet")),
                       .results = STITCH_OPERANDS(SIGNAL("mixed")),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("amount", 0.5),
                                                         .flags = STITCH_PARAMETER),
                                             STITCH_ATTR(STITCH_FLOAT("limit", INFINITY))),
                       .infer = same_length, .cpu = STITCH_IMPL(.execute = run_mix),
                       .upgrade = upgrade_mix, .downgrade = downgrade_mix),
        STITCH_HANDLER("tone.gain", .doc = "Multiplies by a factor",
                       .operands = STITCH_OPERANDS(SIGNAL("signal")),
                       .results = STITCH_OPERANDS(SIGNAL("scaled")),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("factor", 1),
                                                         .flags = STITCH_PARAMETER)),
                       .infer = same_length, .cpu = STITCH_IMPL(.execute = run_gain),
                       .downgrade = gain_to_invert),
        STITCH_HANDLER("tone.invert", .doc = "Succeeded by tone.gain", .flags = STITCH_RETIRED,
                       .upgrade = invert_to_gain))));
