/* One call with no program of the host's: it becomes an eager program of one call, so that it gets
 * the same checks as any other. */
#include "base/status.h"
#include "base/types.h"
#include "program/program.h"

typedef struct invocation {
  const stitch__handler *handler;
  const DLTensor *const *operands, *const *results;
  stitch_program *program;
  stitch_executable *executable;
  stitch__region region;
  stitch_error *error;
} invocation;

static bool is_left_out(const DLTensor *tensor) {
  return tensor->ndim == -1;
}

/* Names the tensors "ROLE N" and spells out their types. Both lists are NULL-terminated. */
static stitch_status describe(invocation *in, const DLTensor *const *tensors, const char *role,
                              const char ***out_names, const char ***out_types) {
  size_t count = STITCH__LENGTH(tensors);
  const char **names = *out_names = STITCH__REGION_NEW(&in->region, const char *, count + 1);
  const char **types = *out_types = STITCH__REGION_NEW(&in->region, const char *, count + 1);
  if (!names || !types) return STITCH__NO_MEMORY(in->error);
  for (size_t i = 0; i < count; i++) {
    names[i] = types[i] = "";
    if (is_left_out(tensors[i])) continue;
    if (tensors[i]->ndim > 0 && !tensors[i]->shape)
      return STITCH__FAIL(in->error, STITCH_INVALID_ARGUMENT, "%s %zu: its shape is NULL", role, i);
    stitch_type type = stitch_type_of(tensors[i]);
    stitch_status status = stitch__type_check(&type, in->error);
    if (status != STITCH_OK) {
      stitch__prefix(in->error, "%s %zu", role, i);
      return status;
    }
    names[i] = stitch__region_format(&in->region, "%s %zu", role, i);
    types[i] = stitch__region_string(&in->region, stitch__type_text(&type).text);
    if (!names[i] || !types[i]) return STITCH__NO_MEMORY(in->error);
  }
  return STITCH_OK;
}

static stitch_status build_program(invocation *in, const stitch_attr *attrs) {
  const char **args, **arg_types, **results, **result_types;
  STITCH__TRY(describe(in, in->operands, "operand", &args, &arg_types));
  STITCH__TRY(describe(in, in->results, "result", &results, &result_types));
  for (size_t i = 0; args[i]; i++) {
    uint64_t flags =
        in->handler->operand_count ? stitch__declared_operand(in->handler, i)->flags : 0;
    if (args[i][0])
      STITCH__TRY(stitch_program_add_input(in->program, args[i], arg_types[i],
                                           flags & STITCH_MUTATED, in->error));
  }
  STITCH__TRY(stitch_program_add_call(
      in->program, STITCH_CALL(in->handler->descriptor.name, args, results, attrs, result_types),
      in->error));
  for (size_t i = 0; results[i]; i++)
    if (results[i][0]) STITCH__TRY(stitch_program_add_output(in->program, results[i], in->error));
  return STITCH_OK;
}

static stitch_status run(invocation *in, stitch_device *device, const stitch_attr *attrs) {
  STITCH__TRY(build_program(in, attrs));
  stitch_executable_options options = {sizeof options, STITCH_EAGER};
  STITCH__TRY(stitch_executable_create(in->program, device, &options, &in->executable, in->error));
  for (size_t i = 0, input = 0; in->operands && in->operands[i]; i++)
    if (!is_left_out(in->operands[i]))
      STITCH__TRY(
          stitch_executable_bind_input(in->executable, input++, in->operands[i], in->error));
  for (size_t i = 0, output = 0; in->results && in->results[i]; i++)
    if (!is_left_out(in->results[i]))
      STITCH__TRY(
          stitch_executable_bind_output(in->executable, output++, in->results[i], in->error));
  STITCH__TRY(stitch_executable_launch(in->executable, NULL, in->error));
  return stitch_executable_wait(in->executable, in->error);
}

stitch_status stitch_invoke(stitch_registry *registry, stitch_device *device, const char *handler,
                            const DLTensor *const *operands, const DLTensor *const *results,
                            const stitch_attr *attrs, stitch_error *error) {
  STITCH__REQUIRE(device, error);
  const stitch_handler *found;
  STITCH__TRY(stitch_registry_find(registry, handler, &found, error));
  invocation in = {(const stitch__handler *)found, operands, results,
                   .region = {stitch__registry_allocator(registry)}, .error = error};
  STITCH__TRY(stitch_program_create(registry, &in.program, error));
  stitch_status status = run(&in, device, attrs);
  stitch_executable_release(in.executable);
  stitch_program_release(in.program);
  stitch__region_free(&in.region);
  return status;
}
