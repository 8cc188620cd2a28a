/* Runs a graph in a random order that respects its edges, and then checks that a path joins every
 * two nodes that conflicted. */
#include "graph.h"

#include <inttypes.h>

#define NO_NODE UINT32_MAX

/* Ends a node whose dependencies have just been appended. */
static uint32_t close_node(struct schedule *schedule) {
  APPEND(schedule->first_dependency, schedule->dependencies.count);
  return schedule->count++;
}

static void splice(struct schedule *schedule, const struct graph *graph, uint32_t entry) {
  uint32_t *ends = zeroed(graph->nodes.count, sizeof *ends);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const struct node *node = graph->nodes.items[i];
    for (uint32_t j = 0; j < node->dependency_count; j++)
      APPEND(schedule->dependencies, ends[node->dependencies[j]]);
    if (!node->dependency_count && entry != NO_NODE) APPEND(schedule->dependencies, entry);
    ends[i] = close_node(schedule);
    if (!node->work->child) continue;
    splice(schedule, node->work->child, ends[i]);
    for (uint32_t inner = ends[i]; inner < schedule->count; inner++)
      APPEND(schedule->dependencies, inner);
    ends[i] = close_node(schedule);
  }
  free(ends);
}

void schedule_snapshot(struct operation *operation, const struct graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const struct node *node = graph->nodes.items[i];
    APPEND(operation->nodes, node->disabled ? NULL : work_retain(node->work));
    if (!node->work->child) continue;
    schedule_snapshot(operation, node->work->child);
    APPEND(operation->nodes, NULL);
  }
}

#define FOR_DEPENDENCIES(edge, schedule, node)                                                     \
  for (uint32_t edge = (schedule)->first_dependency.items[node];                                   \
       (edge) < (schedule)->first_dependency.items[(node) + 1]; (edge)++)

static void find_successors(struct schedule *s) {
  s->first_successor = zeroed(s->count + 1, sizeof(uint32_t));
  s->successors = zeroed(s->dependencies.count, sizeof(uint32_t));
  for (size_t edge = 0; edge < s->dependencies.count; edge++)
    s->first_successor[s->dependencies.items[edge]]++;
  for (uint32_t node = 0; node < s->count; node++)
    s->first_successor[node + 1] += s->first_successor[node];
  for (uint32_t node = 0; node < s->count; node++) {
    FOR_DEPENDENCIES(edge, s, node) {
      s->successors[--s->first_successor[s->dependencies.items[edge]]] = node;
    }
  }
}

/* A node continues the chain of its latest dependency that still ends one. */
static void find_chains(struct schedule *s) {
  bool *is_continued = zeroed(s->count, sizeof *is_continued);
  s->chain = zeroed(s->count, sizeof(uint32_t));
  for (uint32_t node = 0; node < s->count; node++) {
    uint32_t best = NO_NODE;
    FOR_DEPENDENCIES(edge, s, node) {
      uint32_t before = s->dependencies.items[edge];
      if (!is_continued[before] && (best == NO_NODE || before > best)) best = before;
    }
    s->chain[node] = best == NO_NODE ? node : s->chain[best];
    if (best != NO_NODE) is_continued[best] = true;
  }
  free(is_continued);
}

struct schedule *schedule_create(const struct graph *graph) {
  struct schedule *schedule = zeroed(1, sizeof *schedule);
  schedule->references = 1;
  APPEND(schedule->first_dependency, 0);
  splice(schedule, graph, NO_NODE);
  find_successors(schedule);
  find_chains(schedule);
  return schedule;
}

void schedule_release(struct schedule *schedule) {
  if (!schedule || --schedule->references) return;
  free(schedule->first_dependency.items);
  free(schedule->dependencies.items);
  free(schedule->first_successor);
  free(schedule->successors);
  free(schedule->chain);
  free(schedule);
}

static const char *name_of(const struct work *work) {
  if (work->type != CU_GRAPH_NODE_TYPE_KERNEL)
    return work->type == CU_GRAPH_NODE_TYPE_MEMCPY ? "memcpy" : "memset";
  const struct function *function = object_find(work->kernel.function, FUNCTIONS);
  return function ? function->kernel->name : "kernel";
}

static void report_race(struct operation *operation, const struct conflict *conflict) {
  struct work **nodes = operation->nodes.items;
  RUIN(operation->context, CUDA_ERROR_LAUNCH_FAILED,
       "race in a graph: no path joins node %u (%s) and node %u (%s), which both touch 0x%" PRIx64
       ", one of them writing",
       conflict->earlier, name_of(nodes[conflict->earlier]), conflict->later,
       name_of(nodes[conflict->later]), conflict->address);
}

static int by_earlier(const void *a, const void *b) {
  return three_way(((const struct conflict *)a)->earlier, ((const struct conflict *)b)->earlier);
}

/* Takes the conflicts of up to 64 earlier nodes, gives each of those nodes a bit, and pushes the
 * bits along the edges as far as the last later node. Returns the first conflict that is left. */
static const struct conflict *check_batch(struct operation *operation, const struct conflict *first,
                                          const struct conflict *end, uint64_t *reached_by) {
  const struct schedule *s = operation->schedule;
  const struct conflict *stop = first;
  uint32_t low = first->earlier, high = low;
  for (uint64_t bit = 1; stop < end && bit; bit <<= 1) {
    uint32_t earlier = stop->earlier;
    reached_by[earlier] = bit;
    if (earlier > high) high = earlier;
    for (; stop < end && stop->earlier == earlier; stop++)
      if (stop->later > high) high = stop->later;
  }
  for (uint32_t node = low; node <= high; node++) {
    FOR_DEPENDENCIES(edge, s, node) {
      reached_by[node] |= reached_by[s->dependencies.items[edge]];
    }
  }
  uint64_t bit = 1;
  for (const struct conflict *conflict = first; conflict < stop; conflict++) {
    if (conflict > first && conflict->earlier != conflict[-1].earlier) bit <<= 1;
    if (reached_by[conflict->later] & bit) continue;
    report_race(operation, conflict);
    return end;
  }
  memset(reached_by + low, 0, (high - low + 1) * sizeof *reached_by);
  return stop;
}

static void check_conflicts(struct operation *operation) {
  if (!operation->conflicts.count || operation->context->error) return;
  struct conflict *all = operation->conflicts.items, *end = all + operation->conflicts.count;
  qsort(all, operation->conflicts.count, sizeof *all, by_earlier);
  uint64_t *reached_by = zeroed(operation->schedule->count, sizeof *reached_by);
  for (const struct conflict *next = all; next < end;)
    next = check_batch(operation, next, end, reached_by);
  free(reached_by);
}

void schedule_run(struct operation *operation) {
  const struct schedule *s = operation->schedule;
  uint32_t *waiting_for = zeroed(3 * (size_t)s->count, sizeof(uint32_t));
  uint32_t *ready = waiting_for + s->count, ready_count = 0;
  operation->last_dependent = ready + s->count;
  for (uint32_t node = 0; node < s->count; node++) {
    waiting_for[node] = s->first_dependency.items[node + 1] - s->first_dependency.items[node];
    operation->last_dependent[node] = NO_NODE;
    if (!waiting_for[node]) ready[ready_count++] = node;
  }
  while (ready_count) {
    uint32_t pick = random_below(&settings.random, ready_count), node = ready[pick];
    ready[pick] = ready[--ready_count];
    FOR_DEPENDENCIES(edge, s, node) {
      operation->last_dependent[s->dependencies.items[edge]] = node;
    }
    operation->accessor.node = node;
    work_run(operation->nodes.items[node], operation);
    for (uint32_t edge = s->first_successor[node]; edge < s->first_successor[node + 1]; edge++)
      if (!--waiting_for[s->successors[edge]]) ready[ready_count++] = s->successors[edge];
  }
  check_conflicts(operation);
  free(waiting_for);
}
