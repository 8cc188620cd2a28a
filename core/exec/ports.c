/* Checking bindings, just before a launch, against the present sizes and against one another. */
#include "exec/executable.h"

#include <inttypes.h>

const stitch__value *stitch__port_value(const stitch_executable *exe, size_t port) {
  const stitch_program *program = exe->program;
  size_t inputs = program->inputs.count;
  return &program->values.items[port < inputs ? program->inputs.items[port]
                                              : program->outputs.items[port - inputs]];
}

stitch__text stitch__port_name(stitch_executable *exe, const stitch__port *port) {
  stitch__text name = {"the arena"};
  size_t index = (size_t)(port - exe->ports);
  if (port != stitch__arena_port(exe))
    snprintf(name.text, sizeof name.text, "%s \"%.180s\"",
             index < exe->program->inputs.count ? "input" : "output",
             stitch__port_value(exe, index)->name);
  return name;
}

bool stitch__port_span(const stitch__port *port, uintptr_t *out_start, uintptr_t *out_end) {
  int64_t low = 0, high = (int64_t)stitch__type_bytes(&port->type);
  if (port->strided) {
    stitch__layout layout = {port->type};
    memcpy(layout.strides, port->strides, sizeof layout.strides);
    if (!stitch__layout_span(&layout, &low, &high)) return false;
  }
  return !__builtin_add_overflow((uintptr_t)port->data, low, out_start) &&
         !__builtin_add_overflow((uintptr_t)port->data, high, out_end);
}

static stitch__range **set_of(stitch_executable *exe, const stitch__port *port) {
  return port->written ? &exe->written_ranges : &exe->read_ranges;
}

static void unlist(stitch_executable *exe, stitch__port *port) {
  if (port->listed) stitch__ranges_remove(set_of(exe, port), &port->range);
  port->listed = false;
}

/* A port that is listed and stale still stands at its old place, which no longer counts. */
static stitch__port *find_overlap(stitch_executable *exe, stitch__range *const *set,
                                  const stitch__range *range) {
  for (;;) {
    stitch__port *other = (stitch__port *)stitch__ranges_find(*set, range->start, range->end);
    if (!other || !stitch__worklist_has(&exe->stale_ports, (uint32_t)(other - exe->ports)))
      return other;
    unlist(exe, other);
  }
}

static stitch_status list(stitch_executable *exe, stitch__port *port, stitch_error *error) {
  unlist(exe, port);
  stitch__port_span(port, &port->range.start, &port->range.end);
  if (port->range.start == port->range.end) return STITCH_OK;
  const stitch__port *other = find_overlap(exe, &exe->written_ranges, &port->range);
  if (!other && port->written) other = find_overlap(exe, &exe->read_ranges, &port->range);
  if (other)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "%s overlaps %s, and the program writes %s",
                        stitch__port_name(exe, port).text, stitch__port_name(exe, other).text,
                        port->written && other->written ? "both"
                        : port->written                 ? "the first"
                                                        : "the second");
  stitch__ranges_insert(set_of(exe, port), &port->range);
  port->listed = true;
  return STITCH_OK;
}

/* True if the input is bound, and so that it gives the dimension its present size. */
static bool sets_dim(const stitch_executable *exe, size_t input, uint32_t dim) {
  stitch__settings settings;
  if (!exe->ports[input].bound) return false;
  stitch__match_input(exe->program, stitch__port_value(exe, input), &exe->ports[input].type,
                      &settings, NULL);
  for (int i = 0; i < settings.count; i++)
    if (settings.dims[i] == dim && settings.sizes[i] == exe->dims[dim]) return true;
  return false;
}

/* Says which other input gave a dimension the size that this one lacks. */
static void append_cause(stitch_executable *exe, const stitch__port *port,
                         const stitch__value *input, stitch_error *error) {
  int axis = 0;
  while (port->type.shape[axis] == exe->tensors[input->root].dl.shape[axis])
    axis++;
  stitch__linear linear;
  if (!stitch__expr_linear(input->expr->items[axis], &linear)) {
    stitch__env env = stitch__present_env(exe);
    stitch__append(error, ", which is %s", input->text);
    stitch__append_sizes(input->expr->items[axis], &env, error);
    return;
  }
  uint32_t dim = linear.name->index;
  stitch__append(error, ", because the dimension %s is %" PRId64,
                 exe->program->dims.items[dim].name, exe->dims[dim]);
  STITCH__FOR_USERS(user, stitch__users_of(&exe->users.of_dims, dim)) {
    if (user->kind != STITCH__USED_BY_PORT || !sets_dim(exe, user->index, dim)) continue;
    stitch__append(error, " in input \"%s\"", stitch__port_value(exe, user->index)->name);
    return;
  }
}

static stitch_status check_sizes(stitch_executable *exe, size_t index, stitch_error *error) {
  const stitch__port *port = &exe->ports[index];
  const stitch__value *value = stitch__port_value(exe, index);
  if (!port->bound)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "%s is not bound",
                        stitch__port_name(exe, port).text);
  if (!value->dynamic) return STITCH_OK;
  stitch_type expected = stitch_type_of(&exe->tensors[value - exe->program->values.items].dl);
  if (stitch__type_equal(&port->type, &expected)) return STITCH_OK;
  stitch__set_message(error, "%s is %s, expected %s", stitch__port_name(exe, port).text,
                      stitch__type_text(&port->type).text, stitch__type_text(&expected).text);
  if (index < exe->program->inputs.count) append_cause(exe, port, value, error);
  return STITCH_TYPE_MISMATCH;
}

static void apply_input(stitch_executable *exe, stitch__port *port, uint32_t value) {
  DLTensor *tensor = &exe->tensors[value].dl;
  stitch__set_address(exe, value, port->data);
  if (!port->strided && !port->was_strided) return;
  stitch__tensor_set_type(tensor, &port->type);
  if (port->strided) memcpy(tensor->strides, port->strides, (size_t)tensor->ndim * sizeof(int64_t));
  port->was_strided = port->strided;
  stitch__touch(exe, stitch__users_of(&exe->users.of_tensors, value), true);
}

static void apply(stitch_executable *exe, size_t index) {
  const stitch_program *program = exe->program;
  stitch__port *port = &exe->ports[index];
  size_t output = index - program->inputs.count;
  if (index < program->inputs.count)
    apply_input(exe, port, program->inputs.items[index]);
  else
    stitch__set_address(exe, exe->lowered.output_tensors[output], port->data);
}

stitch_status stitch__check_ports(stitch_executable *exe, stitch_error *error) {
  while (exe->stale_ports.count) {
    uint32_t index = stitch__worklist_first(&exe->stale_ports);
    bool is_arena = &exe->ports[index] == stitch__arena_port(exe);
    if (!is_arena) STITCH__TRY(check_sizes(exe, index, error));
    STITCH__TRY(list(exe, &exe->ports[index], error));
    if (!is_arena) apply(exe, index);
    stitch__worklist_remove(&exe->stale_ports, index);
  }
  return STITCH_OK;
}
