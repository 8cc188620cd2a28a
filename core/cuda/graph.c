/* The executable's own graphs: instantiating and patching them. */
#include "cuda/runner.h"

static void destroy_graphs(stitch__object *object) {
  stitch__graphs *graphs = (stitch__graphs *)object;
  const stitch__driver *driver = &graphs->runner->gpu->driver;
  const stitch_allocator *allocator = graphs->runner->execution->allocator;
  for (size_t i = 0; i < graphs->segments.count; i++) {
    if (graphs->segments.items[i].exec) driver->GraphExecDestroy(graphs->segments.items[i].exec);
    if (graphs->segments.items[i].source) driver->GraphDestroy(graphs->segments.items[i].source);
  }
  for (size_t i = 0; i < graphs->node_count; i++) {
    stitch__object_release(graphs->nodes[i].in_use);
    stitch__object_release(graphs->nodes[i].in_source);
  }
  stitch__free(allocator, graphs->segments.items);
  stitch__free(allocator, graphs->nodes);
  stitch__free(allocator, graphs);
}

/* The driver clones a child graph, so its node needs nothing kept. */
static stitch__object *hold_object(const stitch__command *command) {
  return command->kind == STITCH__CHILD ? NULL
                                        : stitch__object_retain(stitch__command_object(command));
}

static uint64_t clusters_of(const stitch__command *command) {
  return command->kind == STITCH__CHILD ? ((stitch__child *)command->as.object)->clusters : 0;
}

static stitch__cuda_node new_node(CUgraphNode handle, const stitch__command *command,
                                  uint32_t segment) {
  return (stitch__cuda_node){handle,
                             hold_object(command),
                             command->kind == STITCH__KERNEL ? hold_object(command) : NULL,
                             clusters_of(command),
                             segment,
                             true};
}

static stitch_status set_enabled(stitch__graphs *graphs, stitch__cuda_node *node, bool enabled,
                                 stitch_error *error) {
  if (node->enabled == enabled) return STITCH_OK;
  CUgraphExec exec = graphs->segments.items[node->segment].exec;
  STITCH__TRY(
      STITCH__CU(graphs->runner->gpu, error, GraphNodeSetEnabled, exec, node->handle, enabled));
  node->enabled = enabled;
  return STITCH_OK;
}

static stitch_status instantiate(stitch__graphs *graphs, const stitch__destination *target,
                                 uint32_t first_site, stitch_error *error) {
  const stitch__execution *execution = graphs->runner->execution;
  uint32_t number = (uint32_t)graphs->segments.count - 1;
  stitch__segment *segment = &graphs->segments.items[number];
  STITCH__TRY(STITCH__CU(
      graphs->runner->gpu, error, GraphInstantiateWithFlags, &segment->exec, segment->source,
      target->has_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0));
  const uint32_t *site_start = execution->graph.site_start;
  for (uint32_t i = site_start[first_site]; i < site_start[segment->end]; i++) {
    const stitch__command *command =
        stitch__node_command(execution->sites, execution->graph.nodes[i]);
    if (!command) continue;
    graphs->nodes[i] = new_node(target->handles[i], command, number);
    STITCH__TRY(set_enabled(graphs, &graphs->nodes[i], command->enabled, error));
  }
  return STITCH_OK;
}

static stitch_status add_segment(stitch__graphs *graphs, stitch__destination *target,
                                 uint32_t first_site, uint32_t end_site, stitch_error *error) {
  stitch__runner *runner = graphs->runner;
  if (!STITCH__PUSH(runner->execution->allocator, &graphs->segments, (stitch__segment){end_site}))
    return STITCH__NO_MEMORY(error);
  stitch__segment *segment = &graphs->segments.items[graphs->segments.count - 1];
  STITCH__TRY(STITCH__CU(runner->gpu, error, GraphCreate, &segment->source, 0));
  target->graph = segment->source;
  uint64_t nodes_before = target->node_count;
  STITCH__TRY(stitch__cuda_emit(runner, target, first_site, end_site, error));
  return target->node_count > nodes_before ? instantiate(graphs, target, first_site, error)
                                           : STITCH_OK;
}

static stitch_status build_graphs(stitch__graphs *graphs, stitch__destination *target,
                                  stitch_error *error) {
  stitch__execution *execution = graphs->runner->execution;
  graphs->nodes = STITCH__NEW(execution->allocator, stitch__cuda_node, execution->graph.count);
  if (!graphs->nodes || !target->handles) return STITCH__NO_MEMORY(error);
  graphs->node_count = execution->graph.count;
  for (uint32_t first = 0, end = 0; end <= execution->site_count; end++) {
    if (end < execution->site_count && execution->sites[end].entry != STITCH_ENTRY_SPLIT) continue;
    STITCH__TRY(add_segment(graphs, target, first, end, error));
    first = end + 1;
  }
  execution->stats.nodes = target->node_count;
  execution->stats.child_graphs = target->child_count;
  execution->stats.graphs = 0;
  for (size_t i = 0; i < graphs->segments.count; i++)
    execution->stats.graphs += graphs->segments.items[i].exec != NULL;
  return STITCH_OK;
}

stitch_status stitch__cuda_build(stitch__runner *runner, stitch_error *error) {
  const stitch__execution *execution = runner->execution;
  stitch__graphs *graphs = STITCH__NEW(execution->allocator, stitch__graphs, 1);
  if (!graphs) return STITCH__NO_MEMORY(error);
  *graphs = (stitch__graphs){{1, destroy_graphs}, runner};
  stitch__destination target = {
      .handles = STITCH__NEW(execution->allocator, CUgraphNode, execution->graph.count)};
  stitch_status status = build_graphs(graphs, &target, error);
  stitch__free(execution->allocator, target.handles);
  if (status != STITCH_OK) {
    stitch__object_release((stitch__object *)graphs);
    return status;
  }
  if (runner->graphs) stitch__cuda_retire(runner, &runner->graphs->object);
  runner->graphs = graphs;
  runner->self_ordered = false;
  return STITCH_OK;
}

static stitch_status patch_node(stitch__runner *runner, stitch__cuda_node *node,
                                const stitch__command *command, stitch_error *error) {
  stitch__graphs *graphs = runner->graphs;
  if (command->enabled) {
    STITCH__TRY(stitch__node_set(runner, graphs->segments.items[node->segment].exec, node->handle,
                                 command, error));
    stitch__object *before = node->in_use;
    node->in_use = hold_object(command);
    if (before == node->in_use)
      stitch__object_release(before);
    else if (before)
      stitch__cuda_retire(runner, before);
  }
  return set_enabled(graphs, node, command->enabled, error);
}

stitch_status stitch__cuda_patch(stitch__runner *runner, uint32_t index, stitch_error *error) {
  const stitch__graph *graph = &runner->execution->graph;
  stitch__cuda_node *nodes = runner->graphs->nodes;
  for (uint32_t i = graph->site_start[index]; i < graph->site_start[index + 1]; i++) {
    const stitch__command *command =
        stitch__node_command(runner->execution->sites, graph->nodes[i]);
    if (!command || !command->changed) continue;
    if (nodes[i].clusters != clusters_of(command) || nodes[i].clusters == STITCH__UNKNOWN_CLUSTERS)
      return STITCH__FAIL(error, STITCH__REFUSED,
                          "its captured kernels may have other clusters, which no patch changes");
    if (patch_node(runner, &nodes[i], command, error) == STITCH_OK) continue;
    if (runner->gpu->sticky_error) return STITCH_DEVICE_ERROR;
    stitch__prefix(error, "the driver refused a patch");
    return STITCH__REFUSED;
  }
  return STITCH_OK;
}
