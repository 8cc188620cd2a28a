/* What stayed the same through the three releases of the `tone` plugin. */
#ifndef TONE_H
#define TONE_H

#include <math.h>
#include <stitch/plugin.h>

#define SIGNAL(name) STITCH_OPERAND(name, .dtypes = STITCH_F32, .ranks = STITCH_RANK(1))

static inline stitch_status same_length(const stitch_call *call, stitch_type *out_results,
                                        stitch_error *error) {
  const DLTensor *first = call->operands[0], *last = call->operands[call->operand_count - 1];
  if (first->shape[0] != last->shape[0])
    return stitch_fail(error, STITCH_TYPE_MISMATCH, "the signals differ in length");
  out_results[0] = stitch_type_of(first);
  return STITCH_OK;
}

static inline stitch_status mix(const DLTensor *dry, const DLTensor *wet, double amount,
                                double limit, const DLTensor *out) {
  const float *from = dry->data, *to = wet->data;
  float *mixed = out->data;
  for (int64_t i = 0; i < out->shape[0]; i++) {
    double sample = from[i] + (to[i] - from[i]) * amount;
    mixed[i] = (float)(fabs(sample) > limit ? copysign(limit, sample) : sample);
  }
  return STITCH_OK;
}

static inline stitch_status gain(const DLTensor *signal, double factor, const DLTensor *out) {
  for (int64_t i = 0; i < out->shape[0]; i++)
    ((float *)out->data)[i] = (float)(((const float *)signal->data)[i] * factor);
  return STITCH_OK;
}

#endif
