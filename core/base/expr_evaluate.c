/* The value of a tree, with every step checked. */
#include "base/expr.h"
#include "base/status.h"

#include <inttypes.h>
#include <math.h>

static const char overflows[] = "overflows", divides_by_zero[] = "divides by zero";

/* C rounds a quotient towards zero, and Python down. */
static const char *divide(int kind, int64_t a, int64_t b, int64_t *out) {
  if (!b) return divides_by_zero;
  if (a == INT64_MIN && b == -1) return overflows;
  int64_t quotient = a / b, remainder = a % b;
  bool was_rounded_up = remainder && (remainder < 0) != (b < 0);
  switch (kind) {
  case STITCH__FLOOR_DIVIDE: *out = quotient - was_rounded_up; break;
  case STITCH__CEILING_DIVIDE: *out = quotient + (remainder && !was_rounded_up); break;
  default: *out = was_rounded_up ? remainder + b : remainder;
  }
  return NULL;
}

const char *stitch__apply(int kind, int64_t a, int64_t b, int64_t *out_result) {
  switch (kind) {
  case STITCH__ADD: return __builtin_add_overflow(a, b, out_result) ? overflows : NULL;
  case STITCH__SUBTRACT: return __builtin_sub_overflow(a, b, out_result) ? overflows : NULL;
  case STITCH__MULTIPLY: return __builtin_mul_overflow(a, b, out_result) ? overflows : NULL;
  case STITCH__MINIMUM: *out_result = STITCH__MIN(a, b); return NULL;
  case STITCH__MAXIMUM: *out_result = STITCH__MAX(a, b); return NULL;
  case STITCH__EQUAL: *out_result = a == b; return NULL;
  case STITCH__NOT_EQUAL: *out_result = a != b; return NULL;
  case STITCH__AT_MOST: *out_result = a <= b; return NULL;
  case STITCH__AT_LEAST: *out_result = a >= b; return NULL;
  case STITCH__LESS: *out_result = a < b; return NULL;
  case STITCH__GREATER: *out_result = a > b; return NULL;
  default: return divide(kind, a, b, out_result);
  }
}

static const char *apply_to_floats(int kind, double a, double b, double *out) {
  if ((kind == STITCH__DIVIDE && b == 0) || (kind == STITCH__POWER && a == 0 && b < 0))
    return divides_by_zero;
  switch (kind) {
  case STITCH__ADD: *out = a + b; break;
  case STITCH__SUBTRACT: *out = a - b; break;
  case STITCH__MULTIPLY: *out = a * b; break;
  case STITCH__DIVIDE: *out = a / b; break;
  case STITCH__MINIMUM: *out = fmin(a, b); break;
  case STITCH__MAXIMUM: *out = fmax(a, b); break;
  default: *out = pow(a, b);
  }
  return isnan(*out) ? "is no real number" : isinf(*out) ? overflows : NULL;
}

typedef struct listing {
  const stitch__env *env;
  const stitch__expr *shown[8];
  size_t count;
  stitch_error *error;
} listing;

static void list_size(void *user, const stitch__expr *leaf) {
  listing *list = user;
  for (size_t i = 0; i < list->count; i++)
    if (stitch__expr_equal(list->shown[i], leaf)) return;
  if (list->count == STITCH__COUNT(list->shown)) return;
  stitch__append(list->error, ", %s%s = %" PRId64, list->count ? "" : "with ",
                 stitch__expr_text(leaf).text, list->env->value_of(list->env->user, leaf));
  list->shown[list->count++] = leaf;
}

void stitch__append_sizes(const stitch__expr *expr, const stitch__env *env, stitch_error *error) {
  stitch__expr_leaves(expr, list_size, &(listing){env, .error = error});
}

static stitch_status refuse(const stitch__expr *expr, const char *fault, const stitch__env *env,
                            stitch_error *error) {
  stitch__set_message(error, "%s %s", stitch__expr_text(expr).text, fault);
  stitch__append_sizes(expr, env, error);
  return STITCH_OUT_OF_RANGE;
}

stitch_status stitch__evaluate(const stitch__expr *expr, const stitch__env *env, int64_t *out_value,
                               stitch_error *error) {
  if (!expr->count) {
    *out_value = expr->kind == STITCH_TERM_INT ? expr->number : env->value_of(env->user, expr);
    return STITCH_OK;
  }
  int64_t a, b;
  STITCH__TRY(stitch__evaluate(expr->items[0], env, &a, error));
  STITCH__TRY(stitch__evaluate(expr->items[1], env, &b, error));
  const char *fault = stitch__apply(expr->kind, a, b, out_value);
  return fault ? refuse(expr, fault, env, error) : STITCH_OK;
}

stitch_status stitch__evaluate_size(const stitch__expr *expr, const stitch__env *env,
                                    int64_t *out_size, stitch_error *error) {
  STITCH__TRY(stitch__evaluate(expr, env, out_size, error));
  return *out_size < 0 ? refuse(expr, "is a negative size", env, error) : STITCH_OK;
}

stitch_status stitch__evaluate_float(const stitch__expr *expr, const stitch__env *env,
                                     double *out_value, stitch_error *error) {
  if (!(expr->has & STITCH__HAS_FLOAT)) {
    int64_t integer;
    STITCH__TRY(stitch__evaluate(expr, env, &integer, error));
    *out_value = (double)integer;
    return STITCH_OK;
  }
  if (expr->kind == STITCH_TERM_FLOAT) {
    *out_value = expr->real;
    return STITCH_OK;
  }
  double a, b;
  STITCH__TRY(stitch__evaluate_float(expr->items[0], env, &a, error));
  STITCH__TRY(stitch__evaluate_float(expr->items[1], env, &b, error));
  const char *fault = apply_to_floats(expr->kind, a, b, out_value);
  return fault ? refuse(expr, fault, env, error) : STITCH_OK;
}
