#include "tools/inspect/graph.h"
#include "base/status.h"
#include "base/types.h"
#include "exec/layout.h"
#include "program/metadata.h"

/* One operand of the call whose edges are being explained. */
typedef struct use {
  stitch__access access;
  uint32_t value;
  uint32_t next; /* of the same root, or STITCH__NONE */
} use;

typedef struct explainer {
  const stitch_program *program;
  uint64_t flags;
  stitch__arena *arena;
  use *uses;
  uint32_t *first_use; /* of each root, or STITCH__NONE */
  uint32_t *listed_in; /* of each value: the latest edge that lists it, counted from 1 */
  uint32_t *found;     /* the values of one edge */
} explainer;

static stitch__access access_at(const stitch_program *program, const stitch__call *call,
                                uint32_t position) {
  bool writes = position >= call->operand_count ||
                stitch__declared_operand(call->handler, position)->flags & STITCH_MUTATED;
  return stitch__value_access(program, call->values[position], writes);
}

/* Sets up the uses of a call, or takes them away again. */
static void index_uses(explainer *x, const stitch__call *call, bool add) {
  for (uint32_t i = call->operand_count; i-- > 0;) {
    if (call->values[i] == STITCH__NONE) continue;
    stitch__access access = access_at(x->program, call, i);
    x->uses[i] = (use){access, call->values[i], x->first_use[access.buffer]};
    x->first_use[access.buffer] = add ? i : STITCH__NONE;
  }
}

static bool conflict(stitch__access a, stitch__access b) {
  return (a.writes || b.writes) && STITCH__MAX(a.start, b.start) < STITCH__MIN(a.end, b.end);
}

static void find_values(explainer *x, edge *e, uint32_t number) {
  const stitch__call *from = &x->program->calls.items[e->from];
  for (uint32_t i = 0; i < from->operand_count + from->result_count; i++) {
    if (from->values[i] == STITCH__NONE) continue;
    stitch__access earlier = access_at(x->program, from, i);
    for (uint32_t at = x->first_use[earlier.buffer]; at != STITCH__NONE; at = x->uses[at].next) {
      const use *later = &x->uses[at];
      if (!conflict(earlier, later->access)) continue;
      if (earlier.writes || !e->cause) e->cause = earlier.writes ? "data" : "overwrite";
      if (x->listed_in[later->value] != number) x->found[e->value_count++] = later->value;
      x->listed_in[later->value] = number;
    }
  }
}

static const char *cause_of_order(const explainer *x, const edge *e) {
  const stitch__call *from = &x->program->calls.items[e->from];
  const stitch__call *to = &x->program->calls.items[e->to];
  for (uint32_t i = 0; i < to->after_count; i++)
    if (to->after[i] == e->from) return "after";
  if (from->handler->descriptor.flags & to->handler->descriptor.flags & STITCH_SIDE_EFFECTS)
    return "side_effects";
  const char *from_lane = stitch__metadata_get(from->metadata, STITCH__LANE_KEY);
  const char *to_lane = stitch__metadata_get(to->metadata, STITCH__LANE_KEY);
  if (from_lane && to_lane && !strcmp(from_lane, to_lane)) return "lane";
  return x->flags & STITCH_SERIAL ? "serial" : "memory";
}

static bool explainer_init(explainer *x) {
  size_t value_count = x->program->values.count, most_operands = 0;
  for (size_t i = 0; i < x->program->calls.count; i++)
    most_operands = STITCH__MAX(most_operands, x->program->calls.items[i].operand_count);
  x->uses = STITCH__ARENA_NEW(x->arena, use, most_operands);
  x->found = STITCH__ARENA_NEW(x->arena, uint32_t, most_operands);
  x->first_use = STITCH__ARENA_NEW(x->arena, uint32_t, value_count);
  x->listed_in = STITCH__ARENA_NEW(x->arena, uint32_t, value_count);
  if (!x->uses || !x->found || !x->first_use || !x->listed_in) return false;
  for (size_t i = 0; i < value_count; i++)
    x->first_use[i] = STITCH__NONE;
  return true;
}

static bool explain_edges(explainer *x, const stitch__layout *layout, graph *g) {
  edge *edges = STITCH__ARENA_NEW(x->arena, edge, layout->edge_count);
  if (!edges || !explainer_init(x)) return false;
  const uint32_t *start = layout->plan.predecessor_start;
  for (uint32_t to = 0; to < x->program->calls.count; to++) {
    index_uses(x, &x->program->calls.items[to], true);
    for (uint32_t i = start[to]; i < start[to + 1]; i++) {
      edge *e = &edges[i];
      *e = (edge){layout->plan.predecessors[i], to};
      find_values(x, e, i + 1);
      if (!e->cause) e->cause = cause_of_order(x, e);
      e->values = stitch__arena_copy(x->arena, x->found, e->value_count, sizeof *x->found);
      if (!e->values) return false;
    }
    index_uses(x, &x->program->calls.items[to], false);
  }
  g->edges = edges;
  g->edge_count = layout->edge_count;
  return true;
}

static bool measure_shape(size_t call_count, stitch__arena *arena, graph *g) {
  uint32_t *depth = STITCH__ARENA_NEW(arena, uint32_t, call_count);
  uint32_t *previous = STITCH__ARENA_NEW(arena, uint32_t, call_count); /* on its longest chain */
  uint32_t *at_depth = STITCH__ARENA_NEW(arena, uint32_t, call_count);
  uint32_t *path = STITCH__ARENA_NEW(arena, uint32_t, call_count);
  if (!depth || !previous || !at_depth || !path) return false;
  for (const edge *e = g->edges; e < g->edges + g->edge_count; e++) {
    if (depth[e->from] < depth[e->to]) continue;
    depth[e->to] = depth[e->from] + 1;
    previous[e->to] = e->from;
  }
  uint32_t deepest = 0;
  for (uint32_t call = 0; call < call_count; call++) {
    if (++at_depth[depth[call]] > g->width) g->width++;
    if (depth[call] > depth[deepest]) deepest = call;
  }
  g->critical_path = path;
  g->critical_length = call_count ? depth[deepest] + 1 : 0;
  for (uint32_t i = g->critical_length; i-- > 0; deepest = previous[deepest])
    path[i] = deepest;
  return true;
}

static uint64_t bytes_of(const stitch_program *program, const uint32_t *values, size_t count) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < count; i++) {
    stitch_type type = stitch__value_type(&program->values.items[values[i]]);
    bytes += stitch__type_bytes(&type);
  }
  return bytes;
}

/* Scratch depends on the device, so this takes an executable. It allocates no buffer. */
static int64_t arena_on_cpu(stitch_program *program, uint64_t flags) {
  stitch_device *device = NULL;
  stitch_executable *executable = NULL;
  stitch_executable_options options = {sizeof options, flags};
  size_t bytes = 0;
  bool known =
      stitch_device_open("cpu", NULL, &device, NULL) == STITCH_OK &&
      stitch_executable_create(program, device, &options, &executable, NULL) == STITCH_OK &&
      stitch_executable_arena_bytes(executable, &bytes, NULL) == STITCH_OK;
  stitch_executable_release(executable);
  stitch_device_release(device);
  return known ? (int64_t)bytes : -1;
}

static void measure_memory(stitch_program *program, const stitch__layout *layout, graph *g) {
  g->input_bytes = bytes_of(program, program->inputs.items, program->inputs.count);
  g->output_bytes = bytes_of(program, program->outputs.items, program->outputs.count);
  for (size_t i = 0; i < program->values.count; i++)
    if (layout->buffers[i].in_arena) g->intermediate_bytes += layout->buffers[i].bytes;
  g->shared_bytes = layout->plan.arena_bytes;
}

stitch_status graph_plan(stitch_program *program, uint64_t flags, stitch__arena *arena,
                         graph *out_graph, stitch_error *error) {
  stitch__layout *layout;
  STITCH__TRY(
      stitch__layout_create(program, stitch__buffers_at_bounds(program), flags, &layout, error));
  *out_graph = (graph){.arena_bytes = arena_on_cpu(program, flags)};
  measure_memory(program, layout, out_graph);
  bool done = explain_edges(&(explainer){program, flags, arena}, layout, out_graph) &&
              measure_shape(program->calls.count, arena, out_graph);
  stitch__layout_release(layout);
  return done ? STITCH_OK : STITCH__NO_MEMORY(error);
}
