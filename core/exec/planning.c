#include "exec/planning.h"
#include "base/status.h"
#include "program/metadata.h"

uint32_t stitch__buffer_origin(const stitch__lowered *lowered, size_t buffer) {
  size_t first_scratch = stitch__scratch_buffer(lowered, 0);
  if (buffer >= first_scratch) return (uint32_t)(buffer - first_scratch);
  const stitch__copy_target *target = stitch__as_target(lowered, (uint32_t)buffer);
  return target ? target->call : lowered->program->values.items[buffer].source;
}

static bool have_one_type(const stitch__value *a, const stitch__value *b) {
  return a->dtype == b->dtype && a->rank == b->rank &&
         stitch__axes_equal(a->shape, b->shape, a->rank);
}

/* The intermediate whose bytes the handler lets this result take, or STITCH__NONE. */
static uint32_t reusable_operand(const stitch__lowered *lowered, const stitch__op *op,
                                 size_t result) {
  const stitch__handler *handler = stitch__op_call(lowered, op)->handler;
  uint32_t position = handler->reuses[STITCH__MIN(result, handler->result_count - 1)];
  if (position >= op->operand_count) return STITCH__NONE;
  uint32_t operand = op->tensors[position];
  if (operand == STITCH__NONE || stitch__tensor_storage(lowered, operand) != STITCH__INTERMEDIATE)
    return STITCH__NONE;
  for (size_t i = 0; i < op->operand_count; i++)
    if (i != position && op->tensors[i] != STITCH__NONE &&
        stitch__tensor_holder(lowered, op->tensors[i]) == operand)
      return STITCH__NONE;
  bool is_alike =
      have_one_type(stitch__tensor_value(lowered, operand),
                    stitch__tensor_value(lowered, op->tensors[op->operand_count + result]));
  return is_alike ? operand : STITCH__NONE;
}

stitch__buffer *stitch__buffers_at_bounds(const stitch__lowered *lowered) {
  size_t count = stitch__buffer_count(lowered);
  stitch__buffer *buffers = STITCH__NEW(lowered->program->allocator, stitch__buffer, count);
  if (!buffers) return NULL;
  for (size_t i = 0; i < count; i++)
    buffers[i].may_reuse = STITCH__NONE;
  for (size_t i = 0; i < lowered->ops.count; i++) {
    const stitch__op *op = &lowered->ops.items[i];
    for (size_t result = 0; result < op->result_count; result++) {
      uint32_t tensor = op->tensors[op->operand_count + result];
      if (tensor == STITCH__NONE || stitch__tensor_storage(lowered, tensor) != STITCH__INTERMEDIATE)
        continue;
      const stitch__value *value = stitch__tensor_value(lowered, tensor);
      buffers[tensor] = (stitch__buffer){
          stitch__shape_bytes(value->dtype, value->shape, value->rank), true,
          op->kind == STITCH__OP_CALL ? reusable_operand(lowered, op, result) : STITCH__NONE};
    }
  }
  return buffers;
}

typedef struct statement {
  const stitch__lowered *lowered;
  const stitch_allocator *allocator;
  const stitch__buffer *buffers;
  STITCH__VECTOR(stitch__access) accesses;
  STITCH__VECTOR(uint32_t) orders;
  uint32_t *access_start, *order_start;
  stitch__names lanes; /* the latest operation of each */
  uint32_t latest_effect;
} statement;

static bool state_accesses(statement *s, const stitch__op *op) {
  size_t count = op->operand_count + op->result_count;
  if (!STITCH__RESERVE(s->allocator, &s->accesses, count + 1)) return false;
  for (size_t i = 0; i < count; i++) {
    if (op->tensors[i] == STITCH__NONE) continue;
    stitch__reach reach = stitch__op_reach(s->lowered, op, i);
    s->accesses.items[s->accesses.count++] =
        (stitch__access){reach.start, reach.end, reach.holder, reach.writes};
  }
  uint32_t scratch = (uint32_t)stitch__scratch_buffer(s->lowered, op->origin);
  if (op->kind == STITCH__OP_CALL && s->buffers[scratch].in_arena)
    s->accesses.items[s->accesses.count++] = (stitch__access){0, UINT64_MAX, scratch, true};
  return true;
}

static void follow(statement *s, uint32_t earlier) {
  if (earlier != STITCH__NONE) s->orders.items[s->orders.count++] = earlier;
}

static bool state_orders(statement *s, uint32_t index) {
  const stitch__call *call = stitch__op_call(s->lowered, &s->lowered->ops.items[index]);
  if (!call) return true;
  if (!STITCH__RESERVE(s->allocator, &s->orders, call->after_count + 2)) return false;
  for (size_t i = 0; i < call->after_count; i++)
    follow(s, s->lowered->call_ops[call->after[i]]);
  if (call->handler->descriptor.flags & STITCH_SIDE_EFFECTS) {
    follow(s, s->latest_effect);
    s->latest_effect = index;
  }
  const char *lane = stitch__metadata_get(call->metadata, STITCH__LANE_KEY);
  if (!lane) return true;
  if (!stitch__names_reserve(&s->lanes, s->allocator, 1)) return false;
  follow(s, stitch__names_find(&s->lanes, lane));
  stitch__names_set(&s->lanes, lane, index);
  return true;
}

static bool state_ops(statement *s) {
  size_t count = s->lowered->ops.count;
  s->access_start = STITCH__NEW(s->allocator, uint32_t, count + 1);
  s->order_start = STITCH__NEW(s->allocator, uint32_t, count + 1);
  if (!s->access_start || !s->order_start) return false;
  for (uint32_t i = 0; i < count; i++) {
    if (!state_accesses(s, &s->lowered->ops.items[i]) || !state_orders(s, i)) return false;
    s->access_start[i + 1] = (uint32_t)s->accesses.count;
    s->order_start[i + 1] = (uint32_t)s->orders.count;
  }
  return true;
}

static stitch_status solve(const stitch__lowered *lowered, const stitch__buffer *buffers,
                           uint64_t flags, stitch__plan *out_plan, stitch_error *error) {
  statement s = {lowered, lowered->program->allocator, buffers, .latest_effect = STITCH__NONE};
  stitch_status status = state_ops(&s) ? STITCH_OK : STITCH__NO_MEMORY(error);
  stitch__problem problem = {.call_count = (uint32_t)lowered->ops.count,
                             .buffer_count = (uint32_t)stitch__buffer_count(lowered),
                             .buffers = buffers,
                             .access_start = s.access_start,
                             .accesses = s.accesses.items,
                             .order_start = s.order_start,
                             .orders = s.orders.items,
                             .serial = flags & (STITCH_SERIAL | STITCH_EAGER),
                             .small_arena = flags & STITCH_SMALL_ARENA};
  if (status == STITCH_OK) status = stitch__plan_solve(&problem, s.allocator, out_plan, error);
  stitch__free(s.allocator, s.accesses.items);
  stitch__free(s.allocator, s.orders.items);
  stitch__free(s.allocator, s.access_start);
  stitch__free(s.allocator, s.order_start);
  stitch__names_free(&s.lanes, s.allocator);
  return status;
}

/* The planner is told that every buffer is the host's, and they are then laid end to end. */
static stitch_status solve_unshared(const stitch__lowered *lowered, uint64_t flags,
                                    stitch__planning *planning, stitch_error *error) {
  size_t count = stitch__buffer_count(lowered);
  stitch__buffer *outside = STITCH__NEW(planning->allocator, stitch__buffer, count);
  if (!outside) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < count; i++)
    outside[i] = (stitch__buffer){planning->buffers[i].bytes, false, STITCH__NONE};
  stitch__plan *plan = &planning->plan;
  stitch_status status = solve(lowered, outside, flags, plan, error);
  stitch__free(planning->allocator, outside);
  for (size_t i = 0; status == STITCH_OK && i < count && plan->arena_bytes <= STITCH__MAX_BYTES;
       i++) {
    plan->offsets[i] = plan->arena_bytes;
    plan->arena_bytes += stitch__align_up(planning->buffers[i].bytes, STITCH__BUFFER_ALIGNMENT);
  }
  return status;
}

/* The edges into the copies for outputs are not counted. */
static uint32_t count_edges(const stitch__lowered *lowered, const stitch__plan *plan) {
  size_t end = lowered->ops.count;
  while (end && lowered->ops.items[end - 1].origin == lowered->program->calls.count)
    end--;
  return plan->predecessor_start[end];
}

stitch_status stitch__planning_create(const stitch__lowered *lowered, stitch__buffer *buffers,
                                      uint64_t flags, stitch__planning **out_planning,
                                      stitch_error *error) {
  const stitch_allocator *allocator = lowered->program->allocator;
  stitch__planning *planning = buffers ? STITCH__NEW(allocator, stitch__planning, 1) : NULL;
  if (!planning) {
    stitch__free(allocator, buffers);
    return STITCH__NO_MEMORY(error);
  }
  *planning = (stitch__planning){1, .allocator = allocator, .buffers = buffers};
  stitch_status status = flags & (STITCH_EAGER | STITCH__UNSHARED)
                             ? solve_unshared(lowered, flags, planning, error)
                             : solve(lowered, buffers, flags, &planning->plan, error);
  if (status == STITCH_OK && planning->plan.arena_bytes > STITCH__MAX_BYTES)
    status =
        STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the arena is larger than the limit of 64 TiB");
  if (status != STITCH_OK) {
    stitch__planning_release(planning);
    return status;
  }
  planning->edge_count = count_edges(lowered, &planning->plan);
  *out_planning = planning;
  return STITCH_OK;
}

void stitch__planning_release(stitch__planning *planning) {
  if (!planning || !stitch__unref(&planning->refs)) return;
  stitch__plan_free(&planning->plan, planning->allocator);
  stitch__free(planning->allocator, planning->buffers);
  stitch__free(planning->allocator, planning);
}
