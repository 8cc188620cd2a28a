/* What Python's operators need beyond arithmetic: assign and scalar. */
#include "handlers.h"

/* ---- assign ---- */

enum { TARGET, SOURCE };

static stitch_status infer_assign(const stitch_call *call, stitch_type *out_results,
                                  stitch_error *error) {
  (void)out_results;
  stitch_type target = stitch_type_of(call->operands[TARGET]);
  stitch_type x = stitch_type_of(call->operands[SOURCE]);
  bool fits = x.dtype == target.dtype && x.rank <= target.rank;
  for (int place = 1; fits && place <= x.rank; place++) {
    int64_t size = x.shape[x.rank - place];
    fits = size == 1 || size == target.shape[target.rank - place];
  }
  if (fits) return STITCH_OK;
  return stitch_fail(error, STITCH_TYPE_MISMATCH, "x is %s%s, expected what broadcasts to %s%s",
                     stitch_dtype_name(x.dtype), shape_text(x.rank, x.shape).text,
                     stitch_dtype_name(target.dtype), shape_text(target.rank, target.shape).text);
}

static stitch_status record_assign(const stitch_call *call, stitch_recorder *recorder,
                                   stitch_error *error) {
  (void)error;
  const DLTensor *target = call->operands[TARGET], *x = call->operands[SOURCE];
  struct region to = whole_tensor(target), from = {x, 0, broadcast_walk(x, target)};
  return record_move(call, recorder, &to, &from);
}

HANDLER(assign, .doc = "Overwrites target with x, which is broadcast.",
        .operands = STITCH_OPERANDS(STITCH_OPERAND("target", .flags = STITCH_MUTATED),
                                    STITCH_OPERAND("x")),
        .infer = infer_assign, EVERYWHERE(.record = record_assign),
        .batching = STITCH_BATCH_ELEMENTWISE,
        .samples = STITCH_SAMPLES(SAMPLE("f32[3,37]", "f32[37]"), SAMPLE("i16[5,8]", "i16[5,1]")));

/* ---- scalar ---- */

static stitch_status record_scalar(const stitch_call *call, stitch_recorder *recorder,
                                   stitch_error *error) {
  (void)error;
  float value = (float)call->attrs[0].as.f;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return recorder->fill(recorder, call->results[0]->data, bits, sizeof bits, 1);
}

HANDLER(scalar, .doc = "A number as a tensor of rank 0.",
        .results = STITCH_OPERANDS(STITCH_OPERAND("y", STITCH_F32, .type = "f32[]")),
        .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("value", 0),
                                          .flags = STITCH_REQUIRED | STITCH_PARAMETER,
                                          .doc = "It is rounded to f32.")),
        EVERYWHERE(.record = record_scalar),
        .samples = STITCH_SAMPLES(STITCH_SAMPLE(.attrs = STITCH_VALUES(STITCH_FLOAT("value",
                                                                                    -1.5)))));
