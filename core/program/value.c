/* Adding inputs, views and outputs. */
#include "base/attr.h"
#include "program/builder.h"
#include "program/infer.h"
#include "program/metadata.h"

stitch_type stitch__value_type(const stitch__value *value) {
  stitch_type type;
  type.dtype = value->dtype;
  type.rank = value->dtype ? value->rank : 0;
  /* A loop of fixed length, which compilers do not turn into a slow string copy. */
  for (int axis = 0; axis < STITCH_MAX_RANK; axis++)
    type.shape[axis] = axis < type.rank ? value->shape[axis] : 0;
  return type;
}

stitch_status stitch__reserve_values(stitch_program *program, size_t count, stitch_error *error) {
  if (program->steps.count >= STITCH__MAX_STEPS ||
      program->values.count + count > STITCH__MAX_STEPS)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE,
                        "the program has reached the limit of %u calls or values",
                        STITCH__MAX_STEPS);
  if (STITCH__RESERVE(program->allocator, &program->values, count) &&
      STITCH__RESERVE(program->allocator, &program->steps, 1) &&
      stitch__names_reserve(&program->value_names, program->allocator, count))
    return STITCH_OK;
  return STITCH__NO_MEMORY(error);
}

stitch_status stitch__draft_value(stitch_program *program, size_t index, const char *name,
                                  stitch__value_kind kind, stitch_error *error) {
  STITCH__TRY(stitch__check_name("value", name, error));
  bool taken = stitch__names_find(&program->value_names, name) != STITCH__NONE;
  for (size_t draft = program->values.count; draft < index; draft++)
    taken |= !strcmp(program->values.items[draft].name, name);
  if (taken)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the value \"%s\" is defined twice", name);
  name = stitch__arena_string(&program->arena, name);
  program->values.items[index] = (stitch__value){.name = name,
                                                 .metadata = stitch__no_metadata,
                                                 .root = (uint32_t)index,
                                                 .output = STITCH__NONE,
                                                 .kind = kind};
  return name ? STITCH_OK : STITCH__NO_MEMORY(error);
}

stitch_status stitch__set_value_type(stitch_program *program, stitch__value *value,
                                     const stitch_type *type, stitch_error *error) {
  value->dtype = type->dtype;
  value->rank = (uint8_t)type->rank;
  value->shape = stitch__arena_copy(&program->arena, type->shape, value->rank, sizeof(int64_t));
  return value->shape ? STITCH_OK : STITCH__NO_MEMORY(error);
}

void stitch__commit_value(stitch_program *program) {
  size_t index = program->values.count++;
  stitch__names_set(&program->value_names, program->values.items[index].name, (uint32_t)index);
}

static stitch_status begin_value(stitch_program *program, const char *name, stitch__value_kind kind,
                                 stitch__value **out_value, stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  STITCH__TRY(stitch__reserve_values(program, 1, error));
  *out_value = &program->values.items[program->values.count];
  return stitch__draft_value(program, program->values.count, name, kind, error);
}

stitch_status stitch_program_add_input(stitch_program *program, const char *name, const char *type,
                                       uint64_t flags, stitch_error *error) {
  stitch__value *input;
  STITCH__TRY(begin_value(program, name, STITCH__INPUT, &input, error));
  stitch_status status =
      flags & ~(uint64_t)STITCH_MUTATED
          ? STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the only flag is STITCH_MUTATED")
          : stitch__declare_type(program, input, type, error);
  if (status != STITCH_OK) {
    stitch__prefix(error, "input \"%s\"", name);
    return status;
  }
  input->metadata = stitch__scope_metadata(program);
  input->mutated = flags & STITCH_MUTATED;
  input->source = (uint32_t)program->inputs.count;
  if (!STITCH__PUSH(program->allocator, &program->inputs, input->root))
    return STITCH__NO_MEMORY(error);
  stitch__commit_value(program);
  return STITCH_OK;
}

static stitch_status define_view(stitch_program *program, stitch__value *view,
                                 const char *base_name, const char *text, stitch_error *error) {
  STITCH__TRY(stitch__names_lookup(&program->value_names, "earlier value",
                                   base_name ? base_name : "", &view->source, error));
  const stitch__value *base = &program->values.items[view->source];
  view->root = base->root;
  view->metadata = base->metadata;
  view->dynamic = base->dynamic;
  STITCH__TRY(view->kind == STITCH__RESHAPE ? stitch__declare_shape(program, view, text, error)
                                            : stitch__declare_range(program, view, text, error));
  if (!base->dtype) return STITCH_OK;
  stitch_type base_type = stitch__value_type(base), type;
  STITCH__TRY(stitch__infer_view(view, &base_type, NULL, &type, &view->offset, error));
  view->offset += base->offset;
  return stitch__set_value_type(program, view, &type, error);
}

static stitch_status add_view(stitch_program *program, const char *name, stitch__value_kind kind,
                              const char *base, int32_t axis, const char *text,
                              stitch_error *error) {
  stitch__value *view;
  STITCH__TRY(begin_value(program, name, kind, &view, error));
  view->axis = axis;
  stitch_status status = define_view(program, view, base, text, error);
  if (status != STITCH_OK) {
    stitch__prefix(error, "view \"%s\"", name);
    return status;
  }
  program->steps.items[program->steps.count++] =
      (stitch__step){true, (uint32_t)program->values.count};
  stitch__commit_value(program);
  return STITCH_OK;
}

stitch_status stitch_program_add_reshape(stitch_program *program, const char *name,
                                         const char *base, const char *shape, stitch_error *error) {
  return add_view(program, name, STITCH__RESHAPE, base, 0, shape, error);
}

stitch_status stitch_program_add_slice(stitch_program *program, const char *name, const char *base,
                                       int32_t axis, const char *range, stitch_error *error) {
  return add_view(program, name, STITCH__SLICE, base, axis, range, error);
}

stitch_status stitch_program_add_output(stitch_program *program, const char *value,
                                        stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  STITCH__REQUIRE(value, error);
  uint32_t index;
  stitch_status status = stitch__names_lookup(&program->value_names, "value", value, &index, error);
  if (status != STITCH_OK) {
    stitch__prefix(error, "output %zu", program->outputs.count);
    return status;
  }
  if (program->outputs.count == STITCH__MAX_STEPS)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE,
                        "the program has reached the limit of %u outputs", STITCH__MAX_STEPS);
  if (!STITCH__PUSH(program->allocator, &program->outputs, index)) return STITCH__NO_MEMORY(error);
  stitch__value *output = &program->values.items[index];
  if (output->kind == STITCH__RESULT && output->output == STITCH__NONE)
    output->output = (uint32_t)program->outputs.count - 1;
  return STITCH_OK;
}
