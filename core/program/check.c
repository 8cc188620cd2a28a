/* Conditions on sizes, and what a host can ask about a size. */
#include "base/text.h"
#include "program/builder.h"
#include "program/infer.h"
#include "program/symbolic.h"

static stitch_status test(const stitch__check *check, const stitch__env *env, stitch_error *error) {
  int64_t holds;
  STITCH__TRY(stitch__evaluate(check->condition, env, &holds, error));
  if (holds) return STITCH_OK;
  stitch__set_message(error, "%s does not hold", stitch__expr_text(check->condition).text);
  stitch__append_sizes(check->condition, env, error);
  return STITCH_TYPE_MISMATCH;
}

stitch_status stitch__test_check(const stitch__check *check, const stitch__env *env,
                                 stitch_error *error) {
  stitch_status status = test(check, env, error);
  if (status == STITCH_OK) return STITCH_OK;
  if (check->note)
    stitch__prefix(error, "check \"%s\"", check->note);
  else
    stitch__prefix(error, "a check");
  return status;
}

stitch_status stitch_program_add_check(stitch_program *program, const char *condition,
                                       const char *note, stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  STITCH__TRY(stitch__reserve_values(program, 0, error));
  if (note && !stitch__is_utf8(note))
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the note of the check is not UTF-8");
  stitch__check check = {.note = note};
  STITCH__TRY(stitch__parse(program, &program->workspace, STITCH__CONDITION_FORM, condition,
                            &check.condition, error));
  stitch__env env = stitch__env_at_bounds(program);
  if (!(check.condition->has & STITCH__HAS_UNTYPED))
    STITCH__TRY(stitch__test_check(&check, &env, error));
  STITCH__TRY(stitch__keep(program, &check.condition, &check.text, error));
  if (note) check.note = stitch__region_string(&program->region, note);
  if (!check.note != !note || !STITCH__PUSH(program->allocator, &program->checks, check))
    return STITCH__NO_MEMORY(error);
  stitch__commit_step(program, STITCH_KIND_CHECK, program->checks.count - 1);
  program->format = 2;
  return STITCH_OK;
}

typedef struct probe {
  int64_t quarters; /* each dimension is this much of its bound, or with 4 one below it */
  bool *has_axis;
} probe;

static int64_t probed_value(const void *user, const stitch__expr *leaf) {
  const probe *at = user;
  *at->has_axis |= leaf->kind == STITCH_TERM_AXIS;
  return at->quarters == 4 ? STITCH__MAX(leaf->number - 1, 0) : leaf->number * at->quarters / 4;
}

/* It is known to vary if some other sizes show that. */
static stitch_variation variation_of(stitch__size size, int64_t at_bounds) {
  if (!size.expr) return STITCH_FIXED;
  bool has_axis = size.expr == &stitch__unknown;
  for (probe at = {4, &has_axis}; at.quarters >= 0 && !has_axis; at.quarters--) {
    int64_t value;
    if (stitch__evaluate(size.expr, &(stitch__env){probed_value, &at}, &value, NULL) == STITCH_OK &&
        !has_axis && value != at_bounds)
      return STITCH_VARIES;
  }
  return STITCH_MAY_VARY;
}

static stitch_status study(stitch__algebra *algebra, const char *text, int64_t *out_at_bounds,
                           stitch_variation *out_variation, stitch_error *error) {
  const stitch__expr *expr;
  STITCH__TRY(
      stitch__parse(algebra->program, algebra->region, STITCH__SIZE_FORM, text, &expr, error));
  if (expr->has & STITCH__HAS_UNTYPED)
    return STITCH__FAIL(error, STITCH_NOT_FOUND,
                        "size \"%.200s\": it depends on a handler that is not at hand", text);
  stitch__env env = stitch__env_at_bounds(algebra->program);
  STITCH__TRY(stitch__evaluate(expr, &env, out_at_bounds, error));
  *out_variation = variation_of(stitch__simplify(algebra, expr), *out_at_bounds);
  return algebra->failed ? STITCH__NO_MEMORY(error) : STITCH_OK;
}

stitch_status stitch_program_evaluate(const stitch_program *program, const char *size,
                                      int64_t *out_at_bounds, stitch_variation *out_variation,
                                      stitch_error *error) {
  STITCH__REQUIRE(program, error);
  STITCH__REQUIRE(out_at_bounds, error);
  STITCH__REQUIRE(out_variation, error);
  stitch__region region = {program->allocator};
  stitch_status status =
      study(&(stitch__algebra){program, &region}, size, out_at_bounds, out_variation, error);
  stitch__region_free(&region);
  return status;
}
