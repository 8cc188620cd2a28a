#include "cpu/nodes.h"

/* Until they are measured, tasks without a hint are taken to share this time. So those of a small
 * program count as long, since waking a thread in vain costs little beside missing the chance. */
#define PRESUMED_TOTAL_NS 5e7
#define LEAST_TILE_NS 1.0

enum { LONGEST_COPIED_ARGS = 64 };

typedef struct stitch__args_unit {
  _Alignas(16) char bytes[16];
} args_unit;

/* ---- Building and patching ------------------------------------------------------------------- */

static bool is_one_line(const stitch__site *site) {
  for (uint32_t i = 1; i < site->command_count; i++)
    if (site->commands[i].after) return false;
  return true;
}

static void revise(stitch__nodes *nodes, stitch__node *node, size_t tiles, double tile_ns) {
  double before = stitch__node_cost(node);
  nodes->tiled_count += (uint32_t)(tiles > 1) - (uint32_t)(node->tiles > 1);
  node->tiles = tiles;
  node->tile_ns = (float)STITCH__MIN(STITCH__MAX(tile_ns, LEAST_TILE_NS), 1e15);
  double change = stitch__node_cost(node) - before;
  nodes->total_ns += change;
  nodes->revised_ns += change < 0 ? -change : change;
}

/* A changed hint moves the estimate in proportion, so what was measured is not lost. */
static double estimate(const stitch__nodes *nodes, const stitch__node *node, size_t tiles,
                       float hint_ns) {
  if (hint_ns > 0) return node->hint_ns > 0 ? hint_ns / node->hint_ns * node->tile_ns : hint_ns;
  return node->tile_ns > 0 ? node->tile_ns : PRESUMED_TOTAL_NS / nodes->count / (double)tiles;
}

static uint32_t units_for(const stitch__command *command) {
  return (uint32_t)((command->args_bytes + sizeof(args_unit) - 1) / sizeof(args_unit));
}

/* Arguments that have no room, or have outgrown it, stay where they are. */
static stitch__shortcut shortcut_to(stitch__nodes *nodes, uint32_t index,
                                    const stitch__command *command) {
  const uint32_t *room = &nodes->args_start[index];
  if (!command->args_bytes || units_for(command) > room[1] - room[0])
    return (stitch__shortcut){command->as.task.run, command->args};
  return (stitch__shortcut){command->as.task.run,
                            memcpy(&nodes->args[room[0]], command->args, command->args_bytes)};
}

static void refresh_node(stitch__nodes *nodes, uint32_t index, const stitch__command *command) {
  stitch__node *node = &nodes->items[index];
  size_t tiles = stitch__command_tiles(command);
  bool is_direct = tiles == 1 && command->kind == STITCH__TASK && !nodes->work->trace;
  nodes->shortcuts[index] = is_direct ? shortcut_to(nodes, index, command) : (stitch__shortcut){0};
  if (tiles) {
    float hint_ns = (float)stitch__command_hint_ns(command);
    revise(nodes, node, tiles, estimate(nodes, node, tiles, hint_ns));
    node->hint_ns = hint_ns;
  } else if (node->tiles) {
    revise(nodes, node, 0, node->tile_ns);
  }
}

void stitch__nodes_refresh(stitch__nodes *nodes, uint32_t site) {
  const stitch__command *commands = nodes->work->sites[site].commands;
  for (uint32_t index = nodes->site_start[site]; index < nodes->site_start[site + 1]; index++)
    if (nodes->items[index].command != STITCH__NONE)
      refresh_node(nodes, index, &commands[nodes->items[index].command]);
}

static bool count_nodes(stitch__nodes *nodes) {
  const stitch__work *work = nodes->work;
  uint64_t count = 0;
  for (uint32_t site = 0; site < work->site_count; site++) {
    uint64_t commands = work->sites[site].command_count;
    count += is_one_line(&work->sites[site]) ? STITCH__MAX(commands, 1U) : commands + 2;
    nodes->site_start[site + 1] = (uint32_t)count;
  }
  nodes->count = (uint32_t)count;
  return count < STITCH__NONE / (LONGEST_COPIED_ARGS / sizeof(args_unit));
}

static void lay_out_site(stitch__nodes *nodes, uint32_t site) {
  const stitch__site *own = &nodes->work->sites[site];
  uint32_t start = nodes->site_start[site], end = nodes->site_start[site + 1];
  uint32_t first_command = end - start == own->command_count ? start : start + 1;
  for (uint32_t index = start; index < end; index++) {
    uint32_t command = index - first_command;
    bool is_empty = index < first_command || command >= own->command_count;
    bool has_room = !is_empty && own->commands[command].args_bytes <= LONGEST_COPIED_ARGS;
    nodes->items[index].site = site;
    nodes->items[index].command = is_empty ? STITCH__NONE : command;
    nodes->args_start[index + 1] =
        nodes->args_start[index] + (has_room ? units_for(&own->commands[command]) : 0);
  }
}

bool stitch__nodes_init(stitch__nodes *nodes, stitch__outcome *outcome) {
  const stitch__work *work = outcome->work;
  *nodes = (stitch__nodes){
      .work = work,
      .outcome = outcome,
      .site_start = STITCH__NEW(work->allocator, uint32_t, (size_t)work->site_count + 1)};
  if (!nodes->site_start || !count_nodes(nodes)) return false;
  nodes->shortcuts = STITCH__NEW(work->allocator, stitch__shortcut, nodes->count);
  nodes->args_start = STITCH__NEW(work->allocator, uint32_t, (size_t)nodes->count + 1);
  nodes->items = STITCH__NEW(work->allocator, stitch__node, nodes->count);
  if (!nodes->shortcuts || !nodes->args_start || !nodes->items) return false;
  for (uint32_t site = 0; site < work->site_count; site++)
    lay_out_site(nodes, site);
  nodes->args = STITCH__NEW(work->allocator, args_unit, nodes->args_start[nodes->count]);
  if (!nodes->args) return false;
  for (uint32_t site = 0; site < work->site_count; site++)
    stitch__nodes_refresh(nodes, site);
  return true;
}

void stitch__nodes_free(stitch__nodes *nodes, const stitch_allocator *allocator) {
  stitch__free(allocator, nodes->site_start);
  stitch__free(allocator, nodes->shortcuts);
  stitch__free(allocator, nodes->args);
  stitch__free(allocator, nodes->args_start);
  stitch__free(allocator, nodes->items);
  *nodes = (stitch__nodes){0};
}

/* ---- Learning -------------------------------------------------------------------------------- */

static double clock_overhead_ns(void) {
  uint64_t least = UINT64_MAX;
  for (int i = 0; i < 4; i++) {
    uint64_t start_ns = stitch__now_ns(), ns = stitch__now_ns() - start_ns;
    least = STITCH__MIN(least, ns);
  }
  return (double)least;
}

/* Sums afresh, which also clears the rounding errors that patches leave. */
static void add_up(stitch__nodes *nodes) {
  nodes->total_ns = 0;
  for (uint32_t index = 0; index < nodes->count; index++)
    nodes->total_ns += stitch__node_cost(&nodes->items[index]);
}

void stitch__nodes_learn(stitch__nodes *nodes, bool again) {
  bool only_lower = again && nodes->total_ns < 1.25 * nodes->learnt_ns &&
                    nodes->learnt_ns < 1.25 * nodes->total_ns;
  double overhead_ns = clock_overhead_ns();
  bool is_whole = !stitch__outcome_failed(nodes->outcome);
  for (stitch__node *node = nodes->items; node < nodes->items + nodes->count; node++) {
    double spent_ns = (double)atomic_load_explicit(&node->spent_ns, memory_order_relaxed);
    atomic_store_explicit(&node->spent_ns, 0, memory_order_relaxed);
    if (!node->tiles || !is_whole) continue;
    double tile_ns = (spent_ns - overhead_ns) / (double)node->tiles;
    if (!only_lower || tile_ns < node->tile_ns) revise(nodes, node, node->tiles, tile_ns);
  }
  add_up(nodes);
  nodes->learnt_ns = nodes->total_ns;
  nodes->revised_ns += nodes->total_ns; /* whatever was made from guesses is out of date */
}

void stitch__nodes_scale(stitch__nodes *nodes, double factor) {
  for (stitch__node *node = nodes->items; node < nodes->items + nodes->count; node++)
    if (node->tiles) revise(nodes, node, node->tiles, node->tile_ns * factor);
  add_up(nodes);
}

/* ---- Running --------------------------------------------------------------------------------- */

static stitch__piece piece_of(const stitch__nodes *nodes, uint32_t index, size_t first_tile,
                              size_t end_tile) {
  const stitch__node *node = &nodes->items[index];
  const stitch__command *command = &nodes->work->sites[node->site].commands[node->command];
  return (stitch__piece){index, node->site, command, first_tile, end_tile};
}

void stitch__nodes_run_tiles(stitch__nodes *nodes, uint32_t index, size_t first_tile,
                             size_t end_tile, size_t worker) {
  if (first_tile == end_tile) return;
  uint64_t spent_ns = stitch__piece_run(
      nodes->outcome, piece_of(nodes, index, first_tile, end_tile), worker, nodes->measuring);
  if (nodes->measuring)
    atomic_fetch_add_explicit(&nodes->items[index].spent_ns, spent_ns, memory_order_relaxed);
}

static void run_whole(stitch__nodes *nodes, uint32_t index, size_t worker) {
  stitch__nodes_run_tiles(nodes, index, 0, nodes->items[index].tiles, worker);
}

/* False if the task failed. */
static inline bool take_shortcut(stitch__nodes *nodes, const stitch__shortcut *shortcut,
                                 size_t worker, stitch_error *error) {
  error->message[0] = '\0';
  stitch_status status = shortcut->run(shortcut->args, 0, worker, error);
  if (__builtin_expect(status == STITCH_OK, true)) return true;
  stitch__piece piece = piece_of(nodes, (uint32_t)(shortcut - nodes->shortcuts), 0, 1);
  stitch__outcome_note(nodes->outcome, &piece, status, error);
  return false;
}

void stitch__nodes_run_all(stitch__nodes *nodes) {
  if (nodes->measuring) {
    for (uint32_t index = 0; index < nodes->count; index++)
      run_whole(nodes, index, 0);
    return;
  }
  stitch_error error;
  const stitch__shortcut *end = nodes->shortcuts + nodes->count;
  for (const stitch__shortcut *shortcut = nodes->shortcuts; shortcut < end; shortcut++) {
    if (__builtin_expect(shortcut->run != NULL, true)) {
      if (!take_shortcut(nodes, shortcut, 0, &error)) return;
    } else {
      run_whole(nodes, (uint32_t)(shortcut - nodes->shortcuts), 0);
      if (stitch__outcome_failed(nodes->outcome)) return;
    }
  }
}

void stitch__nodes_run_list(stitch__nodes *nodes, const uint32_t *list, size_t count,
                            size_t worker) {
  stitch_error error;
  for (const uint32_t *index = list; index < list + count; index++) {
    const stitch__shortcut *shortcut = &nodes->shortcuts[*index];
    if (!shortcut->run || nodes->measuring)
      run_whole(nodes, *index, worker);
    else if (stitch__outcome_allows(nodes->outcome, *index))
      take_shortcut(nodes, shortcut, worker, &error);
  }
}
