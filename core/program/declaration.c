/* Reading the text of a type, a view, an attribute or a check against the names of a program. */
#include "program/builder.h"
#include "program/infer.h"
#include "program/symbolic.h"

#include <inttypes.h>

static stitch_status bind_name(void *user, stitch__expr *leaf, stitch_error *error) {
  const stitch_program *program = user;
  if (leaf->kind == STITCH_TERM_NAME) {
    STITCH__TRY(
        stitch__names_lookup(&program->dim_names, "dimension", leaf->text, &leaf->index, error));
    leaf->text = program->dims.items[leaf->index].name;
    return STITCH_OK;
  }
  STITCH__TRY(stitch__names_lookup(&program->value_names, "earlier value", leaf->text, &leaf->index,
                                   error));
  const stitch__value *value = &program->values.items[leaf->index];
  leaf->text = value->name;
  if (!value->dtype) leaf->has |= STITCH__HAS_UNTYPED;
  if (!value->dtype || (leaf->number >= -value->rank && leaf->number < value->rank))
    return STITCH_OK;
  stitch_type type = stitch__value_type(value);
  return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "\"%s\" is %s, and has no axis %" PRId64,
                      value->name, stitch__type_text(&type).text, leaf->number);
}

stitch_status stitch__parse(const stitch_program *program, stitch__region *region,
                            stitch__form form, const char *text, const stitch__expr **out_expr,
                            stitch_error *error) {
  return stitch__expr_parse(region, form, text, bind_name, (void *)program, out_expr, error);
}

stitch_status stitch__keep(stitch_program *program, const stitch__expr **expr,
                           const char **out_text, stitch_error *error) {
  *out_text = stitch__expr_print(&program->region, *expr);
  *expr = stitch__expr_copy(&program->region, *expr, NULL, NULL);
  return *out_text && *expr ? STITCH_OK : STITCH__NO_MEMORY(error);
}

/* Format 1 has types, reshapes and slices, of numbers and dimensions. */
static bool fits_format_1(const stitch__expr *expr) {
  for (size_t i = 0; i < expr->count; i++) {
    const stitch__expr *item = expr->items[i];
    bool is_small = item->kind == STITCH_TERM_INT && item->number <= (int64_t)STITCH__MAX_BYTES &&
                    item->number >= -(int64_t)STITCH__MAX_BYTES;
    if (!is_small && item->kind != STITCH_TERM_NAME && item->kind != STITCH_TERM_NONE) return false;
  }
  return true;
}

static stitch_status give_stated_type(stitch_program *program, stitch__value *value,
                                      stitch_error *error) {
  if (value->expr->has & STITCH__HAS_UNTYPED) return STITCH_OK;
  stitch_type type;
  stitch__env env = stitch__env_at_bounds(program);
  STITCH__TRY(stitch__stated_type(value, &env, &type, error));
  STITCH__TRY(stitch__set_value_type(program, value, &type, error));
  stitch__algebra algebra = {program, &program->region};
  stitch__size sizes[STITCH_MAX_RANK];
  for (int axis = 0; axis < type.rank; axis++)
    sizes[axis] = stitch__simplify(&algebra, value->expr->items[axis]);
  return stitch__set_value_sizes(&algebra, value, sizes, error);
}

stitch_status stitch__declare_type(stitch_program *program, stitch__value *value, const char *text,
                                   stitch_error *error) {
  STITCH__TRY(
      stitch__parse(program, &program->workspace, STITCH__TYPE_FORM, text, &value->expr, error));
  value->needs_format_2 = !fits_format_1(value->expr);
  stitch_status status = give_stated_type(program, value, error);
  if (status != STITCH_OK) stitch__blame_text(STITCH__TYPE_FORM, text, error);
  STITCH__TRY(status);
  if (value->expr->has & STITCH__HAS_NAME)
    return stitch__keep(program, &value->expr, &value->text, error);
  value->text = stitch__expr_print(&program->region, value->expr);
  value->expr = NULL;
  return value->text ? STITCH_OK : STITCH__NO_MEMORY(error);
}

static stitch_status check_numbers(const stitch__value *view, stitch_error *error) {
  size_t inferred = 0;
  for (size_t i = 0; i < view->expr->count; i++) {
    const stitch__expr *item = view->expr->items[i];
    if (view->kind == STITCH_KIND_TRANSPOSE && item->kind != STITCH_TERM_INT)
      return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the axes must be numbers");
    if (view->kind == STITCH_KIND_RESHAPE && item->kind == STITCH_TERM_INT && item->number < 0 &&
        (!stitch__is_inferred(item) || item->has & STITCH__HAS_FOLDED || inferred++))
      return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "only one size may be negative, as -1");
  }
  return STITCH_OK;
}

stitch_status stitch__declare_view(stitch_program *program, stitch__value *view, const char *text,
                                   stitch_error *error) {
  static const stitch__form forms[] = {[STITCH_KIND_RESHAPE] = STITCH__SHAPE_FORM,
                                       [STITCH_KIND_SLICE] = STITCH__RANGE_FORM,
                                       [STITCH_KIND_INDEX] = STITCH__INDEX_FORM,
                                       [STITCH_KIND_TRANSPOSE] = STITCH__SHAPE_FORM,
                                       [STITCH_KIND_STRIDED] = STITCH__STRIDED_FORM};
  STITCH__TRY(
      stitch__parse(program, &program->workspace, forms[view->kind], text, &view->expr, error));
  stitch_status status = check_numbers(view, error);
  if (status != STITCH_OK) stitch__blame_text(forms[view->kind], text, error);
  STITCH__TRY(status);
  view->needs_format_2 = view->kind > STITCH_KIND_SLICE || !fits_format_1(view->expr);
  view->text = stitch__expr_print(&program->region, view->expr);
  return view->text ? STITCH_OK : STITCH__NO_MEMORY(error);
}
