/* Checking a call's attributes against its handler, and filling in the defaults. */
#include "base/attr.h"
#include "base/text.h"
#include "program/builder.h"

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
  STITCH__TRY(stitch__attr_copy(&program->arena, given, out_attr, error));
  stitch_status status = STITCH_OK;
  if (given->type == STITCH_ATTR_PARAM)
    status = check_reference(program, out_attr, spec, error);
  else if (spec)
    status = stitch__attr_convert(&program->arena, out_attr, spec->value.type, error);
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

stitch_status stitch__set_call_attrs(stitch_program *program, stitch__call *call,
                                     const stitch_attr *given, stitch_error *error) {
  size_t count = call->handler ? call->handler->attr_count : stitch__attrs_length(given);
  stitch_attr *attrs = STITCH__ARENA_NEW(&program->arena, stitch_attr, count);
  if (!attrs) return STITCH__NO_MEMORY(error);
  call->attrs = attrs;
  call->attr_count = (uint32_t)count;
  return call->handler ? take_declared(program, call->handler, given, attrs, error)
                       : take_undeclared(program, given, count, attrs, error);
}

const stitch_attr *stitch__resolve_attrs(const stitch_program *program, const stitch__call *call,
                                         stitch__arena *arena) {
  stitch_attr *resolved = NULL;
  for (size_t i = 0; i < call->attr_count; i++) {
    if (call->attrs[i].type != STITCH_ATTR_PARAM) continue;
    if (!resolved)
      resolved = stitch__arena_copy(arena, call->attrs, call->attr_count, sizeof *resolved);
    if (!resolved) return NULL;
    resolved[i] =
        program->params.items[stitch__names_find(&program->param_names, call->attrs[i].as.s)];
    resolved[i].name = call->attrs[i].name;
  }
  return resolved ? resolved : call->attrs;
}
