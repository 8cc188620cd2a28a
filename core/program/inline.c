/* Inlining: one program is declared again inside another, through the ordinary builder. */
#include "base/attr.h"
#include "base/types.h"
#include "program/builder.h"
#include "program/metadata.h"

#include <inttypes.h>

typedef struct inliner {
  stitch_program *program;
  const stitch_program *other;
  const char *prefix;
  const char *const *args, *const *results;
  const char **names; /* what each value of `other` is called in `program` */
  bool *is_alias;     /* of each output: it is an input, or is listed twice */
  stitch__arena arena;
  stitch_error *error;
} inliner;

static stitch__value *value_named(const inliner *in, const char *name) {
  return &in->program->values.items[stitch__names_find(&in->program->value_names, name)];
}

static bool mentions(const stitch__value *value, uint32_t dim) {
  for (size_t i = 0; i < stitch__extent_count(value); i++)
    if (value->extents[i].dim == dim) return true;
  return false;
}

/* Where the dimension stands for an argument's size, the outer one must be that size too. */
static stitch_status check_shared_dim(inliner *in, uint32_t index, const stitch__dim *outer) {
  for (size_t i = 0; i < in->other->inputs.count; i++) {
    const stitch__value *input = &in->other->values.items[in->other->inputs.items[i]];
    stitch_type type = stitch__value_type(value_named(in, in->args[i]));
    for (int axis = 0; axis < type.rank; axis++)
      if (input->extents[axis].dim == index && type.shape[axis] != outer->bound)
        return STITCH__FAIL(in->error, STITCH_TYPE_MISMATCH,
                            "\"%s\" is %s, but the input \"%s\" expects %s, and the bound of %s "
                            "is %" PRId64 " here",
                            in->args[i], stitch__type_text(&type).text, input->name,
                            input->declared, outer->name, outer->bound);
  }
  return STITCH_OK;
}

/* The arguments bring their own sizes, so only views and stated types still need a dimension. */
static stitch_status share_dim(inliner *in, uint32_t index) {
  const stitch__dim *dim = &in->other->dims.items[index];
  bool by_inputs = false, by_others = false;
  for (size_t i = 0; i < in->other->values.count; i++) {
    const stitch__value *value = &in->other->values.items[i];
    if (mentions(value, index)) *(value->kind == STITCH__INPUT ? &by_inputs : &by_others) = true;
  }
  if (!by_others) return STITCH_OK;
  uint32_t outer = stitch__names_find(&in->program->dim_names, dim->name);
  if (outer != STITCH__NONE) return check_shared_dim(in, index, &in->program->dims.items[outer]);
  if (!by_inputs) return stitch_program_add_dim(in->program, dim->name, dim->bound, in->error);
  return STITCH__FAIL(in->error, STITCH_NOT_FOUND,
                      "it needs the dimension \"%s\", which the arguments must have by that name",
                      dim->name);
}

static stitch_status share_param(inliner *in, const stitch_attr *param) {
  if (stitch__names_find(&in->program->param_names, param->name) != STITCH__NONE) return STITCH_OK;
  return stitch_program_add_param(in->program, param, in->error);
}

static stitch_status check_argument(inliner *in, const stitch__value *input, const char *name) {
  uint32_t index;
  STITCH__TRY(
      stitch__names_lookup(&in->program->value_names, "earlier value", name, &index, in->error));
  stitch_type type = stitch__value_type(&in->program->values.items[index]);
  bool fits = type.dtype == input->dtype && type.rank == input->rank;
  for (int axis = 0; fits && axis < type.rank; axis++)
    fits = input->extents[axis].dim == STITCH__NONE ? type.shape[axis] == input->shape[axis]
                                                    : type.shape[axis] <= input->shape[axis];
  if (fits || !type.dtype) return STITCH_OK;
  stitch_type bound = stitch__value_type(input);
  return STITCH__FAIL(in->error, STITCH_TYPE_MISMATCH,
                      "\"%s\" is %s, but the input \"%s\" expects %s, at most %s", name,
                      stitch__type_text(&type).text, input->name, input->declared,
                      stitch__type_text(&bound).text);
}

static stitch_status name_values(inliner *in) {
  const stitch_program *other = in->other;
  size_t args = STITCH__LENGTH(in->args), results = STITCH__LENGTH(in->results);
  if (args != other->inputs.count || results != other->outputs.count)
    return STITCH__FAIL(in->error, STITCH_INVALID_ARGUMENT,
                        "got %zu arguments and %zu results, expected %zu and %zu", args, results,
                        other->inputs.count, other->outputs.count);
  in->names = STITCH__ARENA_NEW(&in->arena, const char *, other->values.count);
  in->is_alias = STITCH__ARENA_NEW(&in->arena, bool, results);
  if (!in->names || !in->is_alias) return STITCH__NO_MEMORY(in->error);
  for (size_t i = 0; i < args; i++) {
    STITCH__TRY(check_argument(in, &other->values.items[other->inputs.items[i]], in->args[i]));
    in->names[other->inputs.items[i]] = in->args[i];
  }
  for (size_t i = 0; i < results; i++) {
    in->is_alias[i] = in->names[other->outputs.items[i]];
    if (!in->is_alias[i]) in->names[other->outputs.items[i]] = in->results[i];
  }
  for (size_t i = 0; i < other->values.count; i++) {
    if (!in->names[i])
      in->names[i] =
          stitch__arena_format(&in->arena, "%s%s", in->prefix, other->values.items[i].name);
    if (!in->names[i]) return STITCH__NO_MEMORY(in->error);
  }
  return STITCH_OK;
}

static stitch_status copy_metadata(inliner *in, uint32_t value) {
  return stitch_program_set_metadata(in->program, in->names[value],
                                     in->other->values.items[value].metadata, in->error);
}

/* A view starts with the pairs of its base, some of which the original may have dropped. */
static stitch_status drop_metadata(inliner *in, uint32_t index) {
  const stitch__value *view = &in->other->values.items[index];
  for (const stitch_pair *pair = in->other->values.items[view->source].metadata; pair->key; pair++)
    if (!stitch__metadata_get(view->metadata, pair->key))
      STITCH__TRY(stitch_program_set_metadata(in->program, in->names[index],
                                              STITCH_PAIRS({pair->key, NULL}), in->error));
  return STITCH_OK;
}

static stitch_status copy_view(inliner *in, uint32_t index) {
  const stitch__value *view = &in->other->values.items[index];
  const char *name = in->names[index], *base = in->names[view->source];
  STITCH__TRY(view->kind == STITCH__RESHAPE
                  ? stitch_program_add_reshape(in->program, name, base, view->declared, in->error)
                  : stitch_program_add_slice(in->program, name, base, view->axis, view->declared,
                                             in->error));
  STITCH__TRY(drop_metadata(in, index));
  return copy_metadata(in, index);
}

static const char *call_name(inliner *in, uint32_t call) {
  return stitch__arena_format(&in->arena, "%s%s", in->prefix, in->other->calls.items[call].name);
}

/* False if memory ran out. */
static bool describe_call(inliner *in, uint32_t index, stitch_call_spec *out_spec) {
  const stitch__call *call = &in->other->calls.items[index];
  const char **args = STITCH__ARENA_NEW(&in->arena, const char *, call->operand_count + 1);
  const char **results = STITCH__ARENA_NEW(&in->arena, const char *, call->result_count + 1);
  const char **types = STITCH__ARENA_NEW(&in->arena, const char *, call->result_count + 1);
  const char **after = STITCH__ARENA_NEW(&in->arena, const char *, call->after_count + 1);
  stitch_attr *attrs = STITCH__ARENA_NEW(&in->arena, stitch_attr, call->attr_count + 1);
  const char *name = call->name ? call_name(in, index) : NULL;
  if (!args || !results || !types || !after || !attrs || !name != !call->name) return false;
  for (size_t i = 0; i < call->operand_count; i++)
    args[i] = call->values[i] == STITCH__NONE ? "" : in->names[call->values[i]];
  for (size_t i = 0; i < call->result_count; i++) {
    uint32_t value = call->values[call->operand_count + i];
    const char *type = value == STITCH__NONE ? NULL : in->other->values.items[value].declared;
    results[i] = value == STITCH__NONE ? "" : in->names[value];
    types[i] = type ? type : "";
  }
  for (size_t i = 0; i < call->after_count; i++) {
    after[i] = call_name(in, call->after[i]);
    if (!after[i]) return false;
  }
  memcpy(attrs, call->attrs, call->attr_count * sizeof *attrs);
  *out_spec = (stitch_call_spec){sizeof *out_spec,
                                 call->handler_name,
                                 args,
                                 results,
                                 attrs,
                                 types,
                                 call->metadata,
                                 name,
                                 after};
  return true;
}

static stitch_status copy_call(inliner *in, uint32_t index) {
  const stitch__call *call = &in->other->calls.items[index];
  stitch_call_spec spec;
  if (!describe_call(in, index, &spec)) return STITCH__NO_MEMORY(in->error);
  const stitch__handler *ours = stitch__registry_handler(in->program->registry, spec.handler);
  if (ours && ours->descriptor.version != call->version)
    return STITCH__FAIL(in->error, STITCH_INCOMPATIBLE,
                        "it calls %s at version %u, but version %u is at hand; load it with the "
                        "same registry",
                        spec.handler, call->version, ours->descriptor.version);
  STITCH__TRY(ours
                  ? stitch_program_add_call(in->program, &spec, in->error)
                  : stitch__program_add_foreign_call(in->program, &spec, call->version, in->error));
  for (size_t i = call->operand_count; i < call->operand_count + call->result_count; i++)
    if (call->values[i] != STITCH__NONE) STITCH__TRY(copy_metadata(in, call->values[i]));
  return STITCH_OK;
}

/* Gives the output its new name as a view of the whole. */
static stitch_status alias_output(inliner *in, size_t index) {
  uint32_t value = in->other->outputs.items[index];
  const char *name = in->results[index], *base = in->names[value];
  return in->other->values.items[value].rank
             ? stitch_program_add_slice(in->program, name, base, 0, ":", in->error)
             : stitch_program_add_reshape(in->program, name, base, "[]", in->error);
}

/* Adds the inner pairs whose keys the outer list lacks. */
static stitch_status fill_in(inliner *in, const stitch_pair **outer, const stitch_pair *inner) {
  if (!inner->key) return STITCH_OK;
  const stitch_pair *copied;
  STITCH__TRY(stitch__metadata_merge(in->program, stitch__no_metadata, inner, &copied, in->error));
  return stitch__metadata_merge(in->program, copied, *outer, outer, in->error);
}

/* This changes what the program had before, so it comes last and is undone if it fails. */
static stitch_status carry_outer_metadata(inliner *in) {
  const stitch_program *other = in->other;
  const stitch_pair **before =
      STITCH__ARENA_NEW(&in->arena, const stitch_pair *, other->inputs.count);
  if (!before) return STITCH__NO_MEMORY(in->error);
  stitch_status status = STITCH_OK;
  size_t done = 0;
  for (; status == STITCH_OK && done < other->inputs.count; done++) {
    stitch__value *argument = value_named(in, in->args[done]);
    before[done] = argument->metadata;
    status =
        fill_in(in, &argument->metadata, other->values.items[other->inputs.items[done]].metadata);
  }
  if (status == STITCH_OK) status = fill_in(in, &in->program->metadata, other->metadata);
  while (status != STITCH_OK && done--)
    value_named(in, in->args[done])->metadata = before[done];
  return status;
}

static stitch_status copy_program(inliner *in) {
  const stitch_program *other = in->other;
  STITCH__TRY(name_values(in));
  for (uint32_t i = 0; i < other->dims.count; i++)
    STITCH__TRY(share_dim(in, i));
  for (size_t i = 0; i < other->params.count; i++)
    STITCH__TRY(share_param(in, &other->params.items[i]));
  for (size_t i = 0; i < other->steps.count; i++) {
    stitch__step step = other->steps.items[i];
    STITCH__TRY(step.is_view ? copy_view(in, step.index) : copy_call(in, step.index));
  }
  for (size_t i = 0; i < other->outputs.count; i++)
    if (in->is_alias[i]) STITCH__TRY(alias_output(in, i));
  return carry_outer_metadata(in);
}

typedef struct checkpoint {
  size_t dims, params, values, calls, steps;
} checkpoint;

static void roll_back(stitch_program *program, checkpoint to) {
  stitch__names_truncate(&program->dim_names, program->dims.count = to.dims);
  stitch__names_truncate(&program->param_names, program->params.count = to.params);
  stitch__names_truncate(&program->value_names, program->values.count = to.values);
  stitch__names_truncate(&program->call_names, program->calls.count = to.calls);
  program->steps.count = to.steps;
}

stitch_status stitch_program_inline(stitch_program *program, const stitch_program *other,
                                    const char *prefix, const char *const *args,
                                    const char *const *results, stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  STITCH__REQUIRE(other, error);
  if (other == program)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "a program cannot be inlined into itself");
  checkpoint before = {program->dims.count, program->params.count, program->values.count,
                       program->calls.count, program->steps.count};
  inliner in = {program,       other,   prefix ? prefix : "",
                args,          results, .arena = {program->allocator},
                .error = error};
  stitch_status status = copy_program(&in);
  if (status != STITCH_OK) {
    roll_back(program, before);
    stitch__prefix(error, "inlining as \"%s\"", in.prefix);
  }
  stitch__arena_free(&in.arena);
  return status;
}
