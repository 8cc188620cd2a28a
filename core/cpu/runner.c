/* docs/scheduling.md tells how the parts fit, and why. */
#include "cpu/runner.h"
#include "base/status.h"
#include "cpu/dispatch.h"
#include "cpu/eager.h"
#include "cpu/governor.h"

#include <stdalign.h>

/* A graph is shared only if its longest path is at most this part of all its work. */
#define LONGEST_SPAN 0.85

struct stitch__runner {
  /* Helpers poll these two. */
  alignas(STITCH__CACHE_LINE) stitch__dispatcher dispatcher;
  stitch__eager eager;
  stitch__execution *execution;
  stitch__pool *pool;
  bool has_helpers;
  uint32_t *by_priority; /* the order of a launch alone, or NULL for program order */
  stitch__nodes nodes;
  stitch__levels levels;
  stitch__governor governor;
  stitch__outcome outcome; /* last, since its message need not be zeroed */
};

stitch_status stitch__cpu_open_runner(stitch__execution *execution, stitch__runner **out_runner,
                                      stitch_error *error) {
  stitch__runner *runner =
      stitch__allocate_aligned(execution->allocator, sizeof *runner, alignof(stitch__runner));
  if (!runner) return STITCH__NO_MEMORY(error);
  memset(runner, 0, offsetof(stitch__runner, outcome));
  runner->execution = execution;
  runner->pool = ((stitch__cpu_device *)execution->device)->pool;
  runner->has_helpers = execution->device->info.threads > 1;
  stitch__outcome_init(&runner->outcome, execution);
  stitch__eager_init(&runner->eager, runner->pool, &runner->outcome);
  *out_runner = runner;
  return STITCH_OK;
}

static void free_graph(stitch__runner *runner) {
  const stitch_allocator *allocator = runner->execution->allocator;
  stitch__dispatcher_free(&runner->dispatcher, allocator);
  stitch__levels_free(&runner->levels, allocator);
  stitch__nodes_free(&runner->nodes, allocator);
  stitch__free(allocator, runner->by_priority);
  runner->by_priority = NULL;
}

void stitch__cpu_close_runner(stitch__runner *runner) {
  stitch__eager_close(&runner->eager);
  free_graph(runner);
  stitch__free(runner->execution->allocator, runner);
}

static bool build_graph(stitch__runner *runner, bool has_priorities) {
  if (!stitch__nodes_init(&runner->nodes, &runner->outcome)) return false;
  if (!runner->has_helpers && !has_priorities) return true;
  if (!stitch__levels_init(&runner->levels, &runner->execution->graph,
                           runner->execution->allocator) ||
      !stitch__dispatcher_init(&runner->dispatcher, runner->pool, &runner->nodes, &runner->levels,
                               has_priorities))
    return false;
  if (!has_priorities || !runner->levels.branches) return true;
  runner->by_priority = STITCH__NEW(runner->execution->allocator, uint32_t, runner->nodes.count);
  if (!runner->by_priority) return false;
  stitch__dispatcher_prepare(&runner->dispatcher);
  stitch__dispatcher_list(&runner->dispatcher, runner->by_priority);
  return true;
}

stitch_status stitch__cpu_build(stitch__runner *runner, stitch_error *error) {
  stitch__execution *execution = runner->execution;
  bool has_priorities = false;
  execution->stats.graphs = 1;
  execution->stats.nodes = 0;
  for (uint32_t site = 0; site < execution->site_count; site++) {
    execution->stats.nodes += execution->sites[site].command_count;
    has_priorities |= execution->sites[site].priority != execution->sites[0].priority;
  }
  free_graph(runner);
  runner->governor = (stitch__governor){0};
  return build_graph(runner, has_priorities) ? STITCH_OK : STITCH__NO_MEMORY(error);
}

stitch_status stitch__cpu_patch(stitch__runner *runner, uint32_t site, stitch_error *error) {
  (void)error;
  double revised_ns = runner->nodes.revised_ns;
  stitch__nodes_refresh(&runner->nodes, site);
  if (runner->nodes.revised_ns != revised_ns) runner->governor.untimed = 0;
  return STITCH_OK;
}

static void run_alone(stitch__runner *runner) {
  if (runner->by_priority)
    stitch__nodes_run_list(&runner->nodes, runner->by_priority, runner->nodes.count, 0);
  else
    stitch__nodes_run_all(&runner->nodes);
}

static stitch__estimate estimate_of(const stitch__nodes *nodes) {
  return (stitch__estimate){nodes->total_ns, nodes->count};
}

static bool should_share(stitch__runner *runner) {
  if (!stitch__governor_allows_sharing(&runner->governor, estimate_of(&runner->nodes)))
    return false;
  stitch__dispatcher_prepare(&runner->dispatcher);
  return runner->dispatcher.chunks.span_ns <= LONGEST_SPAN * runner->nodes.total_ns;
}

static void run_governed(stitch__runner *runner) {
  stitch__nodes *nodes = &runner->nodes;
  stitch__stage stage = runner->governor.stage;
  bool shared = should_share(runner);
  nodes->measuring = stage <= STITCH__MEASURE_AGAIN;
  uint64_t start_ns = stitch__now_ns();
  if (shared)
    stitch__dispatcher_run(&runner->dispatcher);
  else
    run_alone(runner);
  double took_ns = (double)(stitch__now_ns() - start_ns);
  if (nodes->measuring) stitch__nodes_learn(nodes, stage == STITCH__MEASURE_AGAIN);
  nodes->measuring = false;
  if (stitch__outcome_failed(&runner->outcome)) return;
  double factor = stitch__governor_observe(&runner->governor, estimate_of(nodes), shared, took_ns);
  if (factor != 1) stitch__nodes_scale(nodes, factor);
}

stitch_status stitch__cpu_launch(stitch__runner *runner, void *stream, stitch_error *error) {
  (void)stream;
  bool can_overlap = runner->has_helpers && (runner->levels.branches || runner->nodes.tiled_count);
  if (runner->execution->eager) {
    stitch__eager_run(&runner->eager);
  } else if (!can_overlap) {
    run_alone(runner);
  } else if (runner->governor.untimed) {
    runner->governor.untimed--;
    run_alone(runner);
  } else {
    run_governed(runner);
  }
  return stitch__outcome_report(&runner->outcome, error);
}
