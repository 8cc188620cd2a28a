/* The steps between versions 1 and 2 of tone.mix, which releases 2 and 3 both carry. */
#ifndef TONE_AMOUNT_H
#define TONE_AMOUNT_H

#include <math.h>
#include <stitch/plugin.h>

/* A step sees a call as its file has it. People leave defaults out, and write 1 for 1.0. */
static inline stitch_status get_number(stitch_migration *step, const char *name, double fallback,
                                       double *out_number, stitch_error *error) {
  const stitch_attr *attr = step->get(step, name);
  *out_number = fallback;
  if (!attr) return STITCH_OK;
  if (attr->type == STITCH_ATTR_PARAM)
    return stitch_fail(error, STITCH_INCOMPATIBLE, "version %u needs a constant for %s, not \"%s\"",
                       step->to_version, name, attr->as.s);
  if (attr->type != STITCH_ATTR_INT && attr->type != STITCH_ATTR_FLOAT)
    return stitch_fail(error, STITCH_TYPE_MISMATCH, "%s is not a number", name);
  *out_number = attr->type == STITCH_ATTR_INT ? (double)attr->as.i : attr->as.f;
  return STITCH_OK;
}

static inline stitch_status percent_to_amount(stitch_migration *step, stitch_error *error) {
  double percent;
  stitch_status status = get_number(step, "percent", 50, &percent, error);
  if (status != STITCH_OK) return status;
  if (step->get(step, "percent"))
    step->rename(step, "percent", "amount");
  else if (step->get(step, "amount"))
    return stitch_fail(error, STITCH_INVALID_ARGUMENT, "amount needs \"version\": 2 or later");
  return step->set(step, &(stitch_attr)STITCH_FLOAT("amount", percent / 100));
}

static inline stitch_status amount_to_percent(stitch_migration *step, stitch_error *error) {
  double amount;
  stitch_status status = get_number(step, "amount", 0.5, &amount, error);
  if (status != STITCH_OK) return status;
  double percent = round(amount * 100);
  if (percent / 100 != amount || fabs(percent) > 1e9)
    return stitch_fail(error, STITCH_INCOMPATIBLE, "an amount of %g is no whole percent", amount);
  step->remove(step, "amount");
  return step->set(step, &(stitch_attr)STITCH_INT("percent", (int64_t)percent));
}

#endif
