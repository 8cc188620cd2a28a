#include "exec/layout.h"
#include "base/status.h"
#include "base/types.h"
#include "program/metadata.h"

bool stitch__output_is_copied(const stitch_program *program, size_t output) {
  return program->values.items[program->outputs.items[output]].output != output;
}

static uint64_t bytes_at_bounds(const stitch__value *value) {
  return stitch__shape_bytes(value->dtype, value->shape, value->rank);
}

static bool have_one_type(const stitch__value *a, const stitch__value *b) {
  if (a->dtype != b->dtype || a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->shape[axis] != b->shape[axis]) return false;
  return true;
}

static bool is_intermediate(const stitch__value *value) {
  return value->kind == STITCH__RESULT && value->output == STITCH__NONE;
}

/* The intermediate whose bytes the handler lets this result take, or STITCH__NONE. */
static uint32_t reusable_operand(const stitch_program *program, const stitch__call *call,
                                 size_t result) {
  const stitch__value *values = program->values.items;
  uint32_t position = call->handler->reuses[STITCH__MIN(result, call->handler->result_count - 1)];
  if (position >= call->operand_count) return STITCH__NONE;
  uint32_t operand = call->values[position];
  if (operand == STITCH__NONE || !is_intermediate(&values[operand])) return STITCH__NONE;
  for (size_t i = 0; i < call->operand_count; i++)
    if (i != position && call->values[i] != STITCH__NONE && values[call->values[i]].root == operand)
      return STITCH__NONE;
  const stitch__value *wanted = &values[call->values[call->operand_count + result]];
  return have_one_type(&values[operand], wanted) ? operand : STITCH__NONE;
}

stitch__buffer *stitch__buffers_at_bounds(const stitch_program *program) {
  size_t count = stitch__scratch_buffer(program, program->calls.count);
  stitch__buffer *buffers = STITCH__NEW(program->allocator, stitch__buffer, count);
  if (!buffers) return NULL;
  for (size_t i = 0; i < count; i++)
    buffers[i].may_reuse = STITCH__NONE;
  for (size_t i = 0; i < program->calls.count; i++) {
    const stitch__call *call = &program->calls.items[i];
    for (size_t result = 0; result < call->result_count; result++) {
      uint32_t value = call->values[call->operand_count + result];
      if (value != STITCH__NONE && is_intermediate(&program->values.items[value]))
        buffers[value] = (stitch__buffer){bytes_at_bounds(&program->values.items[value]), true,
                                          reusable_operand(program, call, result)};
    }
  }
  return buffers;
}

stitch__access stitch__value_access(const stitch_program *program, uint32_t index, bool writes) {
  const stitch__value *value = &program->values.items[index];
  if (value->dynamic) return (stitch__access){0, UINT64_MAX, value->root, writes};
  return (stitch__access){value->offset, value->offset + bytes_at_bounds(value), value->root,
                          writes};
}

typedef struct statement {
  const stitch_program *program;
  const stitch__buffer *buffers;
  STITCH__VECTOR(stitch__access) accesses;
  STITCH__VECTOR(uint32_t) orders;
  uint32_t *access_start, *order_start;
  stitch__names lanes; /* the latest call of each */
  uint32_t latest_effect;
} statement;

static bool state_accesses(statement *s, uint32_t index) {
  const stitch__call *call = &s->program->calls.items[index];
  size_t count = call->operand_count + call->result_count;
  if (!STITCH__RESERVE(s->program->allocator, &s->accesses, count + 1)) return false;
  for (size_t i = 0; i < count; i++) {
    if (call->values[i] == STITCH__NONE) continue;
    bool writes = i >= call->operand_count ||
                  stitch__declared_operand(call->handler, i)->flags & STITCH_MUTATED;
    s->accesses.items[s->accesses.count++] =
        stitch__value_access(s->program, call->values[i], writes);
  }
  uint32_t scratch = (uint32_t)stitch__scratch_buffer(s->program, index);
  if (s->buffers[scratch].in_arena)
    s->accesses.items[s->accesses.count++] = (stitch__access){0, UINT64_MAX, scratch, true};
  return true;
}

static void follow(statement *s, uint32_t earlier) {
  if (earlier != STITCH__NONE) s->orders.items[s->orders.count++] = earlier;
}

static bool state_orders(statement *s, uint32_t index) {
  const stitch__call *call = &s->program->calls.items[index];
  if (!STITCH__RESERVE(s->program->allocator, &s->orders, call->after_count + 2)) return false;
  for (size_t i = 0; i < call->after_count; i++)
    follow(s, call->after[i]);
  if (call->handler->descriptor.flags & STITCH_SIDE_EFFECTS) {
    follow(s, s->latest_effect);
    s->latest_effect = index;
  }
  const char *lane = stitch__metadata_get(call->metadata, STITCH__LANE_KEY);
  if (!lane) return true;
  if (!stitch__names_reserve(&s->lanes, s->program->allocator, 1)) return false;
  follow(s, stitch__names_find(&s->lanes, lane));
  stitch__names_set(&s->lanes, lane, index);
  return true;
}

static void end_site(statement *s, uint32_t site) {
  s->access_start[site + 1] = (uint32_t)s->accesses.count;
  s->order_start[site + 1] = (uint32_t)s->orders.count;
}

static bool state_sites(statement *s, size_t site_count) {
  const stitch_program *program = s->program;
  s->access_start = STITCH__NEW(program->allocator, uint32_t, site_count + 1);
  s->order_start = STITCH__NEW(program->allocator, uint32_t, site_count + 1);
  if (!s->access_start || !s->order_start) return false;
  uint32_t site = 0;
  for (; site < program->calls.count; end_site(s, site++))
    if (!state_accesses(s, site) || !state_orders(s, site)) return false;
  for (size_t i = 0; i < program->outputs.count; i++) {
    if (!stitch__output_is_copied(program, i)) continue;
    if (!STITCH__PUSH(program->allocator, &s->accesses,
                      stitch__value_access(program, program->outputs.items[i], false)))
      return false;
    end_site(s, site++);
  }
  return true;
}

static stitch_status solve(const stitch_program *program, const stitch__buffer *buffers,
                           uint64_t flags, stitch__layout *layout, stitch_error *error) {
  statement s = {program, buffers, .latest_effect = STITCH__NONE};
  stitch_status status = state_sites(&s, layout->site_count) ? STITCH_OK : STITCH__NO_MEMORY(error);
  stitch__problem problem = {.call_count = layout->site_count,
                             .buffer_count =
                                 (uint32_t)stitch__scratch_buffer(program, program->calls.count),
                             .buffers = buffers,
                             .access_start = s.access_start,
                             .accesses = s.accesses.items,
                             .order_start = s.order_start,
                             .orders = s.orders.items,
                             .serial = flags & (STITCH_SERIAL | STITCH_EAGER),
                             .small_arena = flags & STITCH_SMALL_ARENA};
  if (status == STITCH_OK)
    status = stitch__plan_solve(&problem, program->allocator, &layout->plan, error);
  stitch__free(program->allocator, s.accesses.items);
  stitch__free(program->allocator, s.orders.items);
  stitch__free(program->allocator, s.access_start);
  stitch__free(program->allocator, s.order_start);
  stitch__names_free(&s.lanes, program->allocator);
  return status;
}

/* The planner is told that every buffer is the host's, and they are then laid end to end. */
static stitch_status solve_unshared(const stitch_program *program, uint64_t flags,
                                    stitch__layout *layout, stitch_error *error) {
  size_t count = stitch__scratch_buffer(program, program->calls.count);
  stitch__buffer *outside = STITCH__NEW(program->allocator, stitch__buffer, count);
  if (!outside) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < count; i++)
    outside[i] = (stitch__buffer){layout->buffers[i].bytes, false, STITCH__NONE};
  stitch_status status = solve(program, outside, flags, layout, error);
  stitch__free(program->allocator, outside);
  stitch__plan *plan = &layout->plan;
  for (size_t i = 0; status == STITCH_OK && i < count && plan->arena_bytes <= STITCH__MAX_BYTES;
       i++) {
    plan->offsets[i] = plan->arena_bytes;
    plan->arena_bytes += stitch__align_up(layout->buffers[i].bytes, STITCH__BUFFER_ALIGNMENT);
  }
  return status;
}

stitch_status stitch__layout_create(const stitch_program *program, stitch__buffer *buffers,
                                    uint64_t flags, stitch__layout **out_layout,
                                    stitch_error *error) {
  stitch__layout *layout = buffers ? STITCH__NEW(program->allocator, stitch__layout, 1) : NULL;
  if (!layout) {
    stitch__free(program->allocator, buffers);
    return STITCH__NO_MEMORY(error);
  }
  *layout =
      (stitch__layout){1, program->allocator, (uint32_t)program->calls.count, .buffers = buffers};
  for (size_t i = 0; i < program->outputs.count; i++)
    layout->site_count += stitch__output_is_copied(program, i);
  stitch_status status = flags & (STITCH_EAGER | STITCH__UNSHARED)
                             ? solve_unshared(program, flags, layout, error)
                             : solve(program, buffers, flags, layout, error);
  if (status == STITCH_OK && layout->plan.arena_bytes > STITCH__MAX_BYTES)
    status =
        STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the arena is larger than the limit of 64 TiB");
  if (status != STITCH_OK) {
    stitch__layout_release(layout);
    return status;
  }
  layout->edge_count = layout->plan.predecessor_start[program->calls.count];
  *out_layout = layout;
  return STITCH_OK;
}

void stitch__layout_release(stitch__layout *layout) {
  if (!layout || !stitch__unref(&layout->refs)) return;
  stitch__plan_free(&layout->plan, layout->allocator);
  stitch__free(layout->allocator, layout->buffers);
  stitch__free(layout->allocator, layout);
}
