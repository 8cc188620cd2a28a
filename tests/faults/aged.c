#include "tests/faults/aged.h"

static stitch_status like_first(const stitch_call *call, stitch_type *out_results,
                                stitch_error *error) {
  (void)error;
  for (size_t i = 0; i < call->result_count; i++)
    out_results[i] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status record_sevens(const stitch_call *call, stitch_recorder *recorder,
                                   stitch_error *error) {
  (void)error;
  for (size_t i = 0; i < call->result_count; i++)
    if (call->results[i])
      recorder->fill(recorder, call->results[i]->data, 7, 1, stitch_bytes(call->results[i]));
  return STITCH_OK;
}

static stitch_status swap_operands(stitch_migration *step) {
  return step->reorder_operands(step, (const int32_t[]){1, 0}, 2);
}

static stitch_status upgrade(stitch_migration *step, stitch_error *error) {
  (void)error;
  if (step->from_version == 1)
    return step->get(step, "n") ? step->rename(step, "n", "count") : STITCH_OK;
  step->set(step, &(stitch_attr)STITCH_BYTES("blob", "\1\2", 2));
  step->reorder_results(step, (const int32_t[]){0, 1}, 2);
  return swap_operands(step);
}

static stitch_status downgrade(stitch_migration *step, stitch_error *error) {
  (void)error;
  if (step->from_version == 1) return step->hand_over(step, "aged.gone", 1);
  if (step->from_version == 2) return step->rename(step, "count", "n");
  step->remove(step, "blob");
  return swap_operands(step);
}

static stitch_status hand_over(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->hand_over(step, "aged.all", 1);
}

static const stitch_impl sevens = {sizeof sevens, record_sevens};
#define OPTIONAL(name) STITCH_OPERAND(name, .flags = STITCH_OPTIONAL)
#define ANY(name) STITCH_OPERANDS(STITCH_OPERAND(name, .flags = STITCH_VARIADIC))

const stitch_plugin aged_plugin = {
    sizeof aged_plugin, STITCH_ABI_VERSION, .name = "aged",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER(
            "aged.all", .version = 3,
            .operands = STITCH_OPERANDS(STITCH_OPERAND("x"), OPTIONAL("y")),
            .results = STITCH_OPERANDS(STITCH_OPERAND("out", .reuses = "x"), OPTIONAL("extra")),
            .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_BOOL("on", 1), STITCH_PARAMETER),
                                  STITCH_ATTR(STITCH_INT("count", 7), STITCH_PARAMETER),
                                  STITCH_ATTR(STITCH_FLOAT("factor", 0.25), STITCH_PARAMETER),
                                  STITCH_ATTR(STITCH_STRING("mode", "plain")),
                                  STITCH_ATTR(STITCH_BYTES("blob", NULL, 0)),
                                  STITCH_ATTR(STITCH_INTS("axes", NULL, 0)),
                                  STITCH_ATTR(STITCH_FLOATS("weights", NULL, 0)),
                                  STITCH_ATTR(STITCH_DICT("config", NULL, 0))),
            .infer = like_first, .cpu = &sevens, .cuda = &sevens, .upgrade = upgrade,
            .downgrade = downgrade,
            .samples = STITCH_SAMPLES(STITCH_SAMPLE(STITCH_NAMES("f32[3]"), NULL,
                                                    STITCH_VALUES(STITCH_INT("count", 1))))),
        STITCH_HANDLER("aged.gone", .flags = STITCH_RETIRED, .upgrade = hand_over),
        STITCH_HANDLER("aged.stated", .operands = ANY("xs"), .results = ANY("outs"), .cpu = &sevens,
                       .cuda = &sevens))};
