/* The command graph as nodes of one of the driver's graphs. */
#include "cuda/runner.h"

#include <stdlib.h>

typedef STITCH__VECTOR(CUgraphNode) node_list;

static int compare_nodes(const void *a, const void *b) {
  uintptr_t first = (uintptr_t) * (const CUgraphNode *)a,
            second = (uintptr_t) * (const CUgraphNode *)b;
  return (first > second) - (first < second);
}

/* The driver refuses a list that has a node twice. */
static void drop_repeats(node_list *list) {
  if (list->count < 2) return;
  qsort(list->items, list->count, sizeof *list->items, compare_nodes);
  size_t kept = 1;
  for (size_t i = 1; i < list->count; i++)
    if (list->items[i] != list->items[kept - 1]) list->items[kept++] = list->items[i];
  list->count = kept;
}

static bool list_predecessors(const stitch__execution *execution, const stitch__destination *target,
                              uint32_t index, node_list *out_list) {
  const stitch__graph *graph = &execution->graph;
  out_list->count = 0;
  for (uint32_t i = graph->edge_start[index]; i < graph->edge_start[index + 1]; i++) {
    stitch__edge edge = graph->edges.items[i];
    CUgraphNode handle = edge.type == STITCH__EDGE_FULL ? target->handles[edge.from] : NULL;
    if (handle && !STITCH__PUSH(execution->allocator, out_list, handle)) return false;
  }
  drop_repeats(out_list);
  return true;
}

static stitch_status emit_node(stitch__runner *runner, stitch__destination *target, uint32_t index,
                               node_list *after, stitch_error *error) {
  const stitch__execution *execution = runner->execution;
  stitch__node node = execution->graph.nodes[index];
  const stitch__command *command = stitch__node_command(execution->sites, node);
  STITCH__ASSERT(execution->sites[node.site].entry != STITCH_ENTRY_SPLIT);
  CUgraphNode *handle = &target->handles[index];
  if (!list_predecessors(execution, target, index, after)) return STITCH__NO_MEMORY(error);
  if (!command || (target->is_final && !command->enabled)) {
    *handle = after->count ? after->items[0] : NULL;
    if (after->count < 2) return STITCH_OK;
    target->node_count++;
    return STITCH__CU(runner->gpu, error, GraphAddEmptyNode, handle, target->graph, after->items,
                      after->count);
  }
  int32_t priority = execution->sites[node.site].priority;
  target->node_count++;
  target->child_count += command->kind == STITCH__CHILD;
  target->has_priorities |= priority != 0;
  return stitch__node_add(runner, target->graph, after->items, after->count, command, priority,
                          handle, error);
}

stitch_status stitch__cuda_emit(stitch__runner *runner, stitch__destination *target,
                                uint32_t first_site, uint32_t end_site, stitch_error *error) {
  const stitch__graph *graph = &runner->execution->graph;
  node_list after = {0};
  stitch_status status = STITCH_OK;
  for (uint32_t i = graph->site_start[first_site];
       i < graph->site_start[end_site] && status == STITCH_OK; i++) {
    status = emit_node(runner, target, i, &after, error);
    if (status != STITCH_OK) stitch__blame_site(runner->execution, graph->nodes[i].site, error);
  }
  stitch__free(runner->execution->allocator, after.items);
  return status;
}
