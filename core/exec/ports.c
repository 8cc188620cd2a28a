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
  int64_t element = (int64_t)stitch__dtype_bytes(port->type.dtype), low = 0, high = element;
  if (!port->strided) high = (int64_t)stitch__type_bytes(&port->type);
  for (int axis = 0; port->strided && axis < port->type.rank; axis++) {
    int64_t reach;
    if (__builtin_mul_overflow(port->strides[axis], (port->type.shape[axis] - 1) * element,
                               &reach) ||
        (reach < 0 ? __builtin_add_overflow(low, reach, &low)
                   : __builtin_add_overflow(high, reach, &high)))
      return false;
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

/* Says which other input gave a dimension the size that this one lacks. */
static void append_cause(stitch_executable *exe, const stitch__port *port,
                         const stitch__value *input, stitch_error *error) {
  int axis = 0;
  while (port->type.shape[axis] == exe->tensors[input->root].dl.shape[axis])
    axis++;
  uint32_t dim = input->extents[axis].dim;
  stitch__append(error, ", because the dimension %s is %" PRId64,
                 exe->program->dims.items[dim].name, exe->dims[dim]);
  STITCH__FOR_USERS(user, &exe->users, stitch__dim_key(exe->program, dim)) {
    if (user->kind != STITCH__USED_BY_PORT || !exe->ports[user->index].bound) continue;
    const stitch__value *other = stitch__port_value(exe, user->index);
    for (int i = 0; i < other->rank; i++) {
      if (other->extents[i].dim != dim || exe->ports[user->index].type.shape[i] != exe->dims[dim])
        continue;
      stitch__append(error, " in input \"%s\"", other->name);
      return;
    }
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
  stitch__touch(exe, value, true);
}

static void apply(stitch_executable *exe, size_t index) {
  const stitch_program *program = exe->program;
  stitch__port *port = &exe->ports[index];
  size_t output = index - program->inputs.count;
  if (index < program->inputs.count)
    apply_input(exe, port, program->inputs.items[index]);
  else if (stitch__output_is_copied(program, output))
    stitch__set_address(exe, stitch__copy_key(program, output), port->data);
  else
    stitch__set_address(exe, program->outputs.items[output], port->data);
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
