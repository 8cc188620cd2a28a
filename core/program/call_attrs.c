/* Checking a call's attributes against its handler, and filling in the defaults. */
#include "base/attr.h"
#include "base/text.h"
#include "program/builder.h"
#include "program/symbolic.h"

#include <stdlib.h>

static stitch_status find_spec(const stitch__handler *handler, const char *name, size_t *out_index,
                               stitch_error *error) {
  const stitch_attr_spec *const *specs = handler->descriptor.attrs;
  for (*out_index = 0; specs[*out_index]; ++*out_index)
    if (!strcmp(specs[*out_index]->value.name, name)) return STITCH_OK;
  stitch__suggestion suggestion = {.wanted = name};
  stitch__set_message(error, "unknown attribute \"%s\"; expected %s", name, specs[0] ? "" : "none");
  for (size_t i = 0; specs[i]; i++) {
    stitch__append(error, "%s%s", i ? ", " : "", specs[i]->value.name);
    stitch__suggest(&suggestion, specs[i]->value.name);
  }
  stitch__append_suggestion(error, &suggestion);
  return STITCH_INVALID_ARGUMENT;
}

/* `spec` is NULL if the handler is not at hand. */
static stitch_status check_reference(const stitch_program *program, const stitch_attr *attr,
                                     const stitch_attr_spec *spec, stitch_error *error) {
  uint32_t index;
  STITCH__TRY(stitch__names_lookup(&program->param_names, "parameter", attr->as.s, &index, error));
  if (!spec) return STITCH_OK;
  if (!(spec->flags & STITCH_PARAMETER))
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                        "it must be a constant, and cannot refer to the parameter \"%s\"",
                        attr->as.s);
  stitch_attr_type type = program->params.items[index].type;
  if (type == spec->value.type) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "expected %s, but the parameter \"%s\" is %s",
                      stitch__attr_type_name(spec->value.type), attr->as.s,
                      stitch__attr_type_name(type));
}

static stitch_status take_attr(stitch_program *program, const stitch_attr *given,
                               const stitch_attr_spec *spec, stitch_attr *out_attr,
                               stitch_error *error) {
  STITCH__TRY(stitch__attr_copy(&program->region, given, out_attr, error));
  stitch_status status = STITCH_OK;
  if (given->type == STITCH_ATTR_PARAM)
    status = check_reference(program, out_attr, spec, error);
  else if (spec && given->type != STITCH_ATTR_SIZE)
    status = stitch__attr_convert(&program->region, out_attr, spec->value.type, error);
  if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", given->name);
  return status;
}

static stitch_status repeated(const char *name, stitch_error *error) {
  return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "attribute \"%s\" is given twice", name);
}

static stitch_status take_declared(stitch_program *program, const stitch__handler *handler,
                                   const stitch_attr *given, stitch_attr *attrs,
                                   stitch_error *error) {
  const stitch_attr_spec *const *specs = handler->descriptor.attrs;
  for (; given && given->name; given++) {
    size_t index;
    STITCH__TRY(find_spec(handler, given->name, &index, error));
    if (attrs[index].name) return repeated(given->name, error);
    STITCH__TRY(take_attr(program, given, specs[index], &attrs[index], error));
  }
  for (size_t i = 0; specs[i]; i++) {
    if (attrs[i].name) continue;
    if (specs[i]->flags & STITCH_REQUIRED)
      return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the attribute \"%s\" (%s) is required",
                          specs[i]->value.name, stitch__attr_type_name(specs[i]->value.type));
    attrs[i] = specs[i]->value;
  }
  return STITCH_OK;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const stitch_attr *)a)->name, ((const stitch_attr *)b)->name);
}

static stitch_status take_undeclared(stitch_program *program, const stitch_attr *given,
                                     size_t count, stitch_attr *attrs, stitch_error *error) {
  for (size_t i = 0; i < count; i++)
    STITCH__TRY(take_attr(program, &given[i], NULL, &attrs[i], error));
  qsort(attrs, count, sizeof *attrs, compare_names);
  for (size_t i = 1; i < count; i++)
    if (!compare_names(&attrs[i - 1], &attrs[i])) return repeated(attrs[i].name, error);
  return STITCH_OK;
}

/* ---- Attributes that are sizes --------------------------------------------------------------- */

static bool is_list(stitch_attr_type type) {
  return type == STITCH_ATTR_INTS || type == STITCH_ATTR_FLOATS;
}

static stitch_attr_type type_of(const stitch__expr *expr) {
  if (expr->kind == STITCH_TERM_LIST)
    return expr->has & STITCH__HAS_FLOAT ? STITCH_ATTR_FLOATS : STITCH_ATTR_INTS;
  return expr->has & STITCH__HAS_FLOAT ? STITCH_ATTR_FLOAT : STITCH_ATTR_INT;
}

/* Gives the attribute its type, and room for its items. */
static bool make_room(stitch__region *region, const stitch__expr *expr, stitch_attr_type type,
                      stitch_attr *attr) {
  *attr = (stitch_attr){attr->name, type};
  if (!is_list(type)) return true;
  attr->count = expr->kind == STITCH_TERM_LIST ? expr->count : 1;
  attr->as.bytes = STITCH__REGION_NEW(region, int64_t, attr->count);
  return attr->as.bytes;
}

static stitch_status evaluate(const stitch__expr *expr, const stitch__env *env, stitch_attr *attr,
                              stitch_error *error) {
  bool of_floats = attr->type == STITCH_ATTR_FLOAT || attr->type == STITCH_ATTR_FLOATS;
  void *items = is_list(attr->type) ? (void *)attr->as.bytes : &attr->as;
  for (size_t i = 0; i < (is_list(attr->type) ? attr->count : 1); i++) {
    const stitch__expr *item = expr->kind == STITCH_TERM_LIST ? expr->items[i] : expr;
    STITCH__TRY(of_floats ? stitch__evaluate_float(item, env, (double *)items + i, error)
                          : stitch__evaluate(item, env, (int64_t *)items + i, error));
  }
  return STITCH_OK;
}

static stitch_status check_size(stitch_program *program, const stitch_handler *handler,
                                const stitch_attr_spec *spec, const stitch__expr *expr,
                                stitch_error *error) {
  stitch_attr_type given = type_of(expr), wanted = spec->value.type;
  bool fits = given == wanted || wanted == STITCH_ATTR_FLOATS ||
              (given == STITCH_ATTR_INT && (wanted == STITCH_ATTR_FLOAT || is_list(wanted)));
  if (!fits)
    return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "expected %s, but the size %s is %s",
                        stitch__attr_type_name(wanted), stitch__expr_text(expr).text,
                        stitch__attr_type_name(given));
  bool has_state =
      (handler->cpu && handler->cpu->instantiate) || (handler->cuda && handler->cuda->instantiate);
  if (!has_state || spec->flags & STITCH_PARAMETER ||
      !stitch__may_vary(&(stitch__algebra){program, &program->workspace}, expr))
    return STITCH_OK;
  return STITCH__FAIL(error, STITCH_UNSUPPORTED,
                      "it cannot be the size %s, which may vary, because the handler has "
                      "`instantiate` and the attribute is no parameter",
                      stitch__expr_text(expr).text);
}

/* One that names nothing becomes an ordinary attribute, and leaves `out_expr` NULL. */
static stitch_status take_size(stitch_program *program, const stitch__call *call, size_t index,
                               stitch_attr *attr, const stitch__expr **out_expr,
                               stitch_error *error) {
  const stitch_attr_spec *spec = call->handler ? call->handler->descriptor.attrs[index] : NULL;
  const stitch__expr *expr;
  STITCH__TRY(stitch__parse(program, &program->workspace, STITCH__ATTRIBUTE_FORM, attr->as.s, &expr,
                            error));
  if (!(expr->has & STITCH__HAS_NAME)) {
    if (!make_room(&program->region, expr, type_of(expr), attr)) return STITCH__NO_MEMORY(error);
    STITCH__TRY(evaluate(expr, NULL, attr, error));
    return spec ? stitch__attr_convert(&program->region, attr, spec->value.type, error) : STITCH_OK;
  }
  if (spec) STITCH__TRY(check_size(program, &call->handler->descriptor, spec, expr, error));
  STITCH__TRY(stitch__keep(program, &expr, &attr->as.s, error));
  attr->count = strlen(attr->as.s);
  *out_expr = expr;
  return STITCH_OK;
}

static stitch_status take_sizes(stitch_program *program, stitch__call *call, stitch_attr *attrs,
                                stitch_error *error) {
  const stitch__expr **exprs = NULL;
  for (size_t i = 0; i < call->attr_count; i++) {
    if (attrs[i].type != STITCH_ATTR_SIZE) continue;
    if (!exprs)
      exprs = STITCH__REGION_NEW(&program->region, const stitch__expr *, call->attr_count);
    if (!exprs) return STITCH__NO_MEMORY(error);
    stitch_status status = take_size(program, call, i, &attrs[i], &exprs[i], error);
    if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", attrs[i].name);
    STITCH__TRY(status);
    if (exprs[i]) call->attr_exprs = exprs;
  }
  return STITCH_OK;
}

stitch_status stitch__evaluate_attrs(const stitch__call *call, const stitch_attr *resolved,
                                     const stitch__env *env, stitch_error *error) {
  for (size_t i = 0; call->attr_exprs && i < call->attr_count; i++) {
    if (!call->attr_exprs[i]) continue;
    stitch_status status = evaluate(call->attr_exprs[i], env, (stitch_attr *)&resolved[i], error);
    if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", resolved[i].name);
    STITCH__TRY(status);
  }
  return STITCH_OK;
}

/* ---- All of a call's attributes -------------------------------------------------------------- */

stitch_status stitch__set_call_attrs(stitch_program *program, stitch__call *call,
                                     const stitch_attr *given, stitch_error *error) {
  size_t count = call->handler ? call->handler->attr_count : stitch__attrs_length(given);
  stitch_attr *attrs = STITCH__REGION_NEW(&program->region, stitch_attr, count);
  if (!attrs) return STITCH__NO_MEMORY(error);
  call->attrs = attrs;
  call->attr_count = (uint32_t)count;
  STITCH__TRY(call->handler ? take_declared(program, call->handler, given, attrs, error)
                            : take_undeclared(program, given, count, attrs, error));
  return take_sizes(program, call, attrs, error);
}

const stitch_attr *stitch__resolve_attrs(const stitch_program *program, const stitch__call *call,
                                         stitch__region *region) {
  stitch_attr *resolved = NULL;
  for (size_t i = 0; i < call->attr_count; i++) {
    const stitch_attr *attr = &call->attrs[i];
    if (attr->type < STITCH_ATTR_PARAM) continue;
    if (!resolved)
      resolved = stitch__region_copy(region, call->attrs, call->attr_count, sizeof *resolved);
    if (!resolved) return NULL;
    if (attr->type == STITCH_ATTR_PARAM) {
      resolved[i] = program->params.items[stitch__names_find(&program->param_names, attr->as.s)];
      resolved[i].name = attr->name;
    } else if (!make_room(region, call->attr_exprs[i],
                          call->handler->descriptor.attrs[i]->value.type, &resolved[i])) {
      return NULL;
    }
  }
  return resolved ? resolved : call->attrs;
}

const stitch_attr *stitch__snapshot_attrs(const stitch__call *call, const stitch_attr *resolved,
                                          stitch__region *region) {
  stitch_attr *copy = stitch__region_copy(region, resolved, call->attr_count, sizeof *copy);
  for (size_t i = 0; copy && call->attr_exprs && i < call->attr_count; i++) {
    if (!call->attr_exprs[i] || !is_list(copy[i].type)) continue;
    copy[i].as.bytes =
        stitch__region_copy(region, copy[i].as.bytes, copy[i].count, sizeof(int64_t));
    if (!copy[i].as.bytes) return NULL;
  }
  return copy;
}
