/* Building graphs from the sites' commands, and patching them. */
#include "cuda/runner.h"

#include <stdlib.h>

typedef struct builder {
  stitch__runner *runner;
  CUgraph graph;
  uint32_t first_site; /* of the segment; the stream orders it after earlier ones */
  bool is_final;       /* it is never patched, so disabled commands need no true nodes */
  CUgraphNode *exits;  /* for each site, the node that follows all its work, or NULL */
  CUgraphNode entry;   /* if not NULL, it stands for the predecessors of the present site */
  STITCH__VECTOR(CUgraphNode) after;
  STITCH__VECTOR(CUgraphNode) made; /* for the commands of one site */
  STITCH__VECTOR(bool) awaited;     /* likewise: whether a later command waits for it */
  uint64_t nodes, children;
  bool has_priorities;
  stitch_error *error;
} builder;

static int compare_nodes(const void *a, const void *b) {
  uintptr_t first = (uintptr_t) * (const CUgraphNode *)a,
            second = (uintptr_t) * (const CUgraphNode *)b;
  return (first > second) - (first < second);
}

/* The driver refuses a list that has a node twice. */
static void drop_repeats(builder *b) {
  if (b->after.count < 2) return;
  qsort(b->after.items, b->after.count, sizeof *b->after.items, compare_nodes);
  size_t kept = 1;
  for (size_t i = 1; i < b->after.count; i++)
    if (b->after.items[i] != b->after.items[kept - 1]) b->after.items[kept++] = b->after.items[i];
  b->after.count = kept;
}

static stitch_status wait_for(builder *b, CUgraphNode node) {
  if (!node || STITCH__PUSH(b->runner->work->allocator, &b->after, node)) return STITCH_OK;
  return STITCH__NO_MEMORY(b->error);
}

static stitch_status wait_for_predecessors(builder *b, uint32_t site) {
  if (b->entry) return wait_for(b, b->entry);
  const stitch__plan *plan = b->runner->work->plan;
  for (uint32_t i = plan->predecessor_start[site]; i < plan->predecessor_start[site + 1]; i++)
    if (plan->predecessors[i] >= b->first_site)
      STITCH__TRY(wait_for(b, b->exits[plan->predecessors[i]]));
  return STITCH_OK;
}

static stitch_status wait_for_command(builder *b, size_t command) {
  b->awaited.items[command] = true;
  return wait_for(b, b->made.items[command]);
}

/* One node, or none, that follows all that is waited for. */
static stitch_status join(builder *b, CUgraphNode *out_node) {
  drop_repeats(b);
  *out_node = b->after.count ? b->after.items[0] : NULL;
  if (b->after.count < 2) return STITCH_OK;
  b->nodes++;
  return STITCH__CU(b->runner->gpu, b->error, GraphAddEmptyNode, out_node, b->graph, b->after.items,
                    b->after.count);
}

static bool is_root(const stitch__site *site, size_t number) {
  return site->commands[number].after ? !site->commands[number].after_count : !number;
}

/* Many commands that each wait for many calls do so through one node, or the edges would number
 * their product. */
static stitch_status add_entry(builder *b, uint32_t index) {
  const stitch__site *site = &b->runner->work->sites[index];
  size_t roots = 0;
  for (size_t i = 0; i < site->command_count; i++)
    roots += is_root(site, i);
  b->entry = NULL;
  if (roots < 2) return STITCH_OK;
  b->after.count = 0;
  STITCH__TRY(wait_for_predecessors(b, index));
  return roots * b->after.count > roots + b->after.count ? join(b, &b->entry) : STITCH_OK;
}

static stitch_status add_command(builder *b, uint32_t index, size_t number) {
  const stitch__site *site = &b->runner->work->sites[index];
  const stitch__command *command = &site->commands[number];
  b->after.count = 0;
  if (is_root(site, number)) STITCH__TRY(wait_for_predecessors(b, index));
  if (!command->after && number) STITCH__TRY(wait_for_command(b, number - 1));
  for (size_t i = 0; command->after && i < command->after_count; i++)
    STITCH__TRY(wait_for_command(b, command->after[i]));
  b->awaited.items[number] = false;
  if (b->is_final && !command->enabled) return join(b, &b->made.items[number]);
  drop_repeats(b);
  b->nodes++;
  b->children += command->kind == STITCH__CHILD;
  b->has_priorities |= site->priority != 0;
  return stitch__node_add(b->runner, b->graph, b->after.items, b->after.count, command,
                          site->priority, &b->made.items[number], b->error);
}

static stitch_status add_commands(builder *b, uint32_t index) {
  const stitch__work *work = b->runner->work;
  size_t count = work->sites[index].command_count;
  if (!STITCH__RESERVE(work->allocator, &b->made, count) ||
      !STITCH__RESERVE(work->allocator, &b->awaited, count))
    return STITCH__NO_MEMORY(b->error);
  STITCH__TRY(add_entry(b, index));
  for (size_t i = 0; i < count; i++)
    STITCH__TRY(add_command(b, index, i));
  b->after.count = 0;
  if (!count) STITCH__TRY(wait_for_predecessors(b, index));
  for (size_t i = 0; i < count; i++)
    if (!b->awaited.items[i]) STITCH__TRY(wait_for(b, b->made.items[i]));
  return join(b, &b->exits[index]);
}

static stitch_status add_site(builder *b, uint32_t site) {
  stitch_status status = add_commands(b, site);
  if (status != STITCH_OK) stitch__blame_site(b->runner->work, site, b->error);
  return status;
}

static stitch_status open_builder(builder *b, stitch__runner *runner, stitch_error *error) {
  *b = (builder){runner, .error = error};
  b->exits = STITCH__NEW(runner->work->allocator, CUgraphNode, runner->work->site_count);
  return b->exits ? STITCH_OK : STITCH__NO_MEMORY(error);
}

static void close_builder(builder *b) {
  const stitch_allocator *allocator = b->runner->work->allocator;
  stitch__free(allocator, b->exits);
  stitch__free(allocator, b->after.items);
  stitch__free(allocator, b->made.items);
  stitch__free(allocator, b->awaited.items);
}

static stitch_status fill_snapshot(builder *b) {
  b->is_final = true;
  STITCH__TRY(STITCH__CU(b->runner->gpu, b->error, GraphCreate, &b->graph, 0));
  for (uint32_t i = 0; i < b->runner->work->site_count; i++)
    STITCH__TRY(add_site(b, i));
  CUgraphNode node; /* an empty child graph has crashed drivers */
  return b->nodes
             ? STITCH_OK
             : STITCH__CU(b->runner->gpu, b->error, GraphAddEmptyNode, &node, b->graph, NULL, 0);
}

stitch_status stitch__cuda_snapshot(stitch__runner *runner, CUgraph *out_graph,
                                    stitch_error *error) {
  builder b;
  STITCH__TRY(open_builder(&b, runner, error));
  stitch_status status = fill_snapshot(&b);
  if (status == STITCH_OK)
    *out_graph = b.graph;
  else if (b.graph)
    runner->gpu->driver.GraphDestroy(b.graph);
  close_builder(&b);
  return status;
}

static void destroy_graphs(stitch__object *object) {
  stitch__graphs *graphs = (stitch__graphs *)object;
  const stitch__driver *driver = &graphs->runner->gpu->driver;
  const stitch_allocator *allocator = graphs->runner->work->allocator;
  for (size_t i = 0; i < graphs->segments.count; i++) {
    if (graphs->segments.items[i].exec) driver->GraphExecDestroy(graphs->segments.items[i].exec);
    if (graphs->segments.items[i].source) driver->GraphDestroy(graphs->segments.items[i].source);
  }
  for (size_t i = 0; i < graphs->node_count; i++) {
    stitch__object_release(graphs->nodes[i].in_use);
    stitch__object_release(graphs->nodes[i].in_source);
  }
  stitch__free(allocator, graphs->segments.items);
  stitch__free(allocator, graphs->first_node);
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

static stitch__node new_node(CUgraphNode handle, const stitch__command *command, uint32_t segment) {
  return (stitch__node){handle,
                        hold_object(command),
                        command->kind == STITCH__KERNEL ? hold_object(command) : NULL,
                        clusters_of(command),
                        segment,
                        true};
}

static stitch_status set_enabled(stitch__graphs *graphs, stitch__node *node, bool enabled,
                                 stitch_error *error) {
  if (node->enabled == enabled) return STITCH_OK;
  CUgraphExec exec = graphs->segments.items[node->segment].exec;
  STITCH__TRY(
      STITCH__CU(graphs->runner->gpu, error, GraphNodeSetEnabled, exec, node->handle, enabled));
  node->enabled = enabled;
  return STITCH_OK;
}

static stitch_status instantiate(builder *b, stitch__graphs *graphs, stitch__segment *segment) {
  unsigned long long flags = b->has_priorities ? CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY : 0;
  STITCH__TRY(STITCH__CU(b->runner->gpu, b->error, GraphInstantiateWithFlags, &segment->exec,
                         segment->source, flags));
  for (uint32_t index = b->first_site; index < segment->end; index++) {
    const stitch__site *site = &b->runner->work->sites[index];
    for (size_t i = 0; i < site->command_count; i++)
      STITCH__TRY(set_enabled(graphs, &graphs->nodes[graphs->first_node[index] + i],
                              site->commands[i].enabled, b->error));
  }
  return STITCH_OK;
}

static stitch_status build_segment(builder *b, stitch__graphs *graphs) {
  const stitch__work *work = b->runner->work;
  uint32_t number = (uint32_t)graphs->segments.count;
  if (!STITCH__PUSH(work->allocator, &graphs->segments, (stitch__segment){b->first_site}))
    return STITCH__NO_MEMORY(b->error);
  stitch__segment *segment = &graphs->segments.items[number];
  STITCH__TRY(STITCH__CU(b->runner->gpu, b->error, GraphCreate, &segment->source, 0));
  b->graph = segment->source;
  uint64_t nodes_before = b->nodes;
  for (; segment->end < work->site_count && work->sites[segment->end].entry != STITCH_ENTRY_SPLIT;
       segment->end++) {
    const stitch__site *site = &work->sites[segment->end];
    STITCH__TRY(add_site(b, segment->end));
    graphs->first_node[segment->end] = (uint32_t)graphs->node_count;
    for (size_t i = 0; i < site->command_count; i++)
      graphs->nodes[graphs->node_count++] = new_node(b->made.items[i], &site->commands[i], number);
  }
  if (b->nodes > nodes_before) STITCH__TRY(instantiate(b, graphs, segment));
  b->first_site = segment->end + 1;
  return STITCH_OK;
}

static stitch_status build_graphs(builder *b, stitch__graphs *graphs) {
  stitch__work *work = b->runner->work;
  size_t commands = 0;
  for (size_t i = 0; i < work->site_count; i++)
    commands += work->sites[i].command_count;
  graphs->first_node = STITCH__NEW(work->allocator, uint32_t, work->site_count);
  graphs->nodes = STITCH__NEW(work->allocator, stitch__node, commands);
  if (!graphs->first_node || !graphs->nodes) return STITCH__NO_MEMORY(b->error);
  while (b->first_site <= work->site_count)
    STITCH__TRY(build_segment(b, graphs));
  work->stats.nodes = b->nodes;
  work->stats.child_graphs = b->children;
  work->stats.graphs = 0;
  for (size_t i = 0; i < graphs->segments.count; i++)
    work->stats.graphs += graphs->segments.items[i].exec != NULL;
  return STITCH_OK;
}

stitch_status stitch__cuda_build(stitch__runner *runner, stitch_error *error) {
  builder b;
  STITCH__TRY(open_builder(&b, runner, error));
  stitch__graphs *graphs = STITCH__NEW(runner->work->allocator, stitch__graphs, 1);
  if (graphs) *graphs = (stitch__graphs){{1, destroy_graphs}, runner};
  stitch_status status = graphs ? build_graphs(&b, graphs) : STITCH__NO_MEMORY(error);
  close_builder(&b);
  if (status != STITCH_OK) {
    stitch__object_release((stitch__object *)graphs);
    return status;
  }
  if (runner->graphs) stitch__cuda_retire(runner, &runner->graphs->object);
  runner->graphs = graphs;
  runner->self_ordered = false;
  return STITCH_OK;
}

static stitch_status patch_node(stitch__runner *runner, stitch__node *node,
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
  const stitch__site *site = &runner->work->sites[index];
  stitch__node *nodes = &runner->graphs->nodes[runner->graphs->first_node[index]];
  for (size_t i = 0; i < site->command_count; i++) {
    const stitch__command *command = &site->commands[i];
    if (!command->changed) continue;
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
