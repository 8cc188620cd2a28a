#include "record/graph.h"

enum { MOST_NODES = 1 << 29, MOST_EMPTY_NODES = 2 /* of one site */ };

typedef struct builder {
  stitch__graph *graph;
  const stitch__site *sites;
  const stitch__plan *plan;
  const stitch_allocator *allocator;
  uint32_t first_unsplit; /* the site after the latest split */
  bool *awaited;          /* of each command of the present site: a later one waits for it */
  bool has_failed;
} builder;

/* Edges come first, and then the node that they lead into. */
static void add_edge(builder *b, uint32_t from, stitch__edge_type type) {
  STITCH__ASSERT(from < b->graph->count); /* so program order is a topological one */
  b->has_failed |= b->graph->edges.count >= STITCH__NONE ||
                   !STITCH__PUSH(b->allocator, &b->graph->edges, (stitch__edge){from, type});
}

static uint32_t add_node(builder *b, uint32_t site, uint32_t command) {
  stitch__graph *graph = b->graph;
  graph->nodes[graph->count] = (stitch__node){site, command};
  graph->edge_start[graph->count + 1] = (uint32_t)graph->edges.count;
  return graph->count++;
}

static void follow_sites(builder *b, uint32_t site) {
  const stitch__plan *plan = b->plan;
  for (uint32_t i = plan->predecessor_start[site]; i < plan->predecessor_start[site + 1]; i++) {
    uint32_t earlier = plan->predecessors[i];
    add_edge(b, b->graph->site_start[earlier + 1] - 1,
             earlier < b->first_unsplit ? STITCH__EDGE_STREAM : STITCH__EDGE_FULL);
  }
}

static void follow_command(builder *b, uint32_t first_command, uint32_t command) {
  b->awaited[command] = true;
  add_edge(b, first_command + command, STITCH__EDGE_FULL);
}

static bool is_root(const stitch__site *site, uint32_t command) {
  return site->commands[command].after ? !site->commands[command].after_count : !command;
}

/* Many commands that each wait for many sites do so through one node, or the edges would number
 * their product. Gives that node, or STITCH__NONE. */
static uint32_t add_entry(builder *b, uint32_t index) {
  const stitch__site *site = &b->sites[index];
  uint64_t roots = 0;
  uint64_t awaited = b->plan->predecessor_start[index + 1] - b->plan->predecessor_start[index];
  for (uint32_t i = 0; i < site->command_count; i++)
    roots += is_root(site, i);
  if (roots && roots * awaited <= roots + awaited) return STITCH__NONE;
  follow_sites(b, index);
  return add_node(b, index, STITCH__NONE);
}

static void add_exit(builder *b, uint32_t index, uint32_t first_command) {
  uint32_t count = b->sites[index].command_count, sinks = 0;
  for (uint32_t i = 0; i < count; i++)
    sinks += !b->awaited[i];
  if (sinks < 2) return;
  for (uint32_t i = 0; i < count; i++)
    if (!b->awaited[i]) follow_command(b, first_command, i);
  add_node(b, index, STITCH__NONE);
}

static void add_site(builder *b, uint32_t index) {
  const stitch__site *site = &b->sites[index];
  uint32_t entry = add_entry(b, index), first_command = b->graph->count;
  for (uint32_t i = 0; i < site->command_count; i++) {
    const stitch__command *command = &site->commands[i];
    if (is_root(site, i) && entry == STITCH__NONE)
      follow_sites(b, index);
    else if (is_root(site, i))
      add_edge(b, entry, STITCH__EDGE_FULL);
    else if (!command->after)
      follow_command(b, first_command, i - 1);
    for (uint32_t j = 0; command->after && j < command->after_count; j++)
      follow_command(b, first_command, command->after[j]);
    b->awaited[i] = false;
    add_node(b, index, i);
  }
  add_exit(b, index, first_command);
  b->graph->site_start[index + 1] = b->graph->count;
  if (site->entry == STITCH_ENTRY_SPLIT) b->first_unsplit = index + 1;
}

static bool reserve(builder *b, uint32_t site_count) {
  size_t nodes = 0, longest = 0;
  for (const stitch__site *site = b->sites; site < b->sites + site_count; site++) {
    nodes += site->command_count > 1 ? site->command_count + MOST_EMPTY_NODES : 1;
    longest = STITCH__MAX(longest, site->command_count);
  }
  if (nodes > MOST_NODES) return false;
  stitch__graph *graph = b->graph;
  graph->nodes = STITCH__NEW(b->allocator, stitch__node, nodes);
  graph->site_start = STITCH__NEW(b->allocator, uint32_t, (size_t)site_count + 1);
  graph->edge_start = STITCH__NEW(b->allocator, uint32_t, nodes + 1);
  b->awaited = STITCH__NEW(b->allocator, bool, longest);
  size_t edges = b->plan->predecessor_start[site_count] + nodes - site_count;
  return graph->nodes && graph->site_start && graph->edge_start &&
         STITCH__RESERVE(b->allocator, &graph->edges, edges + 1) && b->awaited;
}

bool stitch__graph_build(stitch__graph *graph, const stitch__site *sites, uint32_t site_count,
                         const stitch__plan *plan, const stitch_allocator *allocator) {
  stitch__graph_free(graph, allocator);
  builder b = {graph, sites, plan, allocator};
  b.has_failed = !reserve(&b, site_count);
  for (uint32_t site = 0; site < site_count && !b.has_failed; site++)
    add_site(&b, site);
  stitch__free(allocator, b.awaited);
  return !b.has_failed;
}

void stitch__graph_free(stitch__graph *graph, const stitch_allocator *allocator) {
  stitch__free(allocator, graph->nodes);
  stitch__free(allocator, graph->site_start);
  stitch__free(allocator, graph->edge_start);
  stitch__free(allocator, graph->edges.items);
  *graph = (stitch__graph){0};
}
