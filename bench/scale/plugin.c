#include "bench/scale/scale.h"

#include <stdlib.h>

enum { FEW_OPERANDS = 4 };

/* The result, then the operands, then NULL. */
static stitch_status run_sum(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  float *const *values = args, sum = 1;
  for (float *const *operand = values + 1; *operand; operand++)
    sum += **operand;
  *values[0] = sum;
  return STITCH_OK;
}

static stitch_status infer_sum(const stitch_call *call, stitch_type *out_results,
                               stitch_error *error) {
  (void)error;
  out_results[0] = (stitch_type){STITCH_F32, 1, {call->attrs[0].as.i}};
  return STITCH_OK;
}

static stitch_status record_sum(const stitch_call *call, stitch_recorder *recorder,
                                stitch_error *error) {
  size_t count = call->operand_count, bytes = (count + 2) * sizeof(void *);
  void *few[FEW_OPERANDS + 2], **values = count <= FEW_OPERANDS ? few : malloc(bytes);
  if (!values) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  values[0] = (call->result_count ? call->results : call->operands)[0]->data;
  for (size_t i = 0; i < count; i++)
    values[i + 1] = call->operands[i]->data;
  values[count + 1] = NULL;
  recorder->task(recorder,
                 STITCH_TASK(.run = run_sum, .args = values, .args_bytes = bytes, .tiles = 1));
  if (values != few) free(values);
  return STITCH_OK;
}

const stitch_plugin *const scale_plugin = STITCH_PLUGIN(
    "scale",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("scale.sum", .doc = "One more than the sum of the first elements.",
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_VARIADIC)),
                       .results = STITCH_OPERANDS(STITCH_OPERAND("sum")),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("length", 1))),
                       .infer = infer_sum, .cpu = STITCH_IMPL(.record = record_sum)),
        STITCH_HANDLER("scale.bump", .doc = "Adds one to the first element.",
                       .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_MUTATED)),
                       .cpu = STITCH_IMPL(.record = record_sum))));
