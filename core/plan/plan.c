/* One pass over the calls in program order. Each gets its edges and then the places of its results,
 * which depend on what those edges imply. docs/scheduling.md has the reasons. */
#include "plan/plan.h"
#include "base/status.h"
#include "plan/conflicts.h"
#include "plan/placement.h"

typedef struct planner {
  const stitch__problem *problem;
  stitch__order order;
  stitch__conflicts conflicts;
  stitch__placement placement;
} planner;

static bool add_edges(planner *self, uint32_t call) {
  const stitch__problem *problem = self->problem;
  if (problem->serial) return call == 0 || stitch__order_add(&self->order, call - 1);
  for (uint32_t i = problem->order_start[call]; i < problem->order_start[call + 1]; i++)
    if (!stitch__order_add(&self->order, problem->orders[i])) return false;
  return stitch__conflicts_visit(&self->conflicts);
}

static stitch_status solve(planner *self, const stitch_allocator *allocator, stitch__plan *plan,
                           stitch_error *error) {
  const stitch__problem *problem = self->problem;
  if (!stitch__order_init(&self->order, allocator, problem->call_count) ||
      (!problem->serial && !stitch__conflicts_init(&self->conflicts, problem, &self->order)))
    return STITCH__NO_MEMORY(error);
  STITCH__TRY(stitch__placement_init(&self->placement, problem, &self->order, plan, error));
  for (uint32_t call = 0; call < problem->call_count; call++) {
    stitch__order_begin(&self->order, call);
    if (!add_edges(self, call) || !stitch__placement_visit(&self->placement))
      return STITCH__NO_MEMORY(error);
    stitch__order_end(&self->order);
  }
  plan->predecessor_start = self->order.edge_start;
  plan->predecessors = self->order.edges.items;
  self->order.edge_start = self->order.edges.items = NULL;
  return STITCH_OK;
}

stitch_status stitch__plan_solve(const stitch__problem *problem, const stitch_allocator *allocator,
                                 stitch__plan *out_plan, stitch_error *error) {
  planner self = {.problem = problem};
  stitch__plan plan = {0};
  stitch_status status = solve(&self, allocator, &plan, error);
  stitch__placement_free(&self.placement, allocator);
  stitch__conflicts_free(&self.conflicts);
  stitch__order_free(&self.order);
  if (status == STITCH_OK)
    *out_plan = plan;
  else
    stitch__plan_free(&plan, allocator);
  return status;
}

void stitch__plan_free(stitch__plan *plan, const stitch_allocator *allocator) {
  stitch__free(allocator, plan->predecessor_start);
  stitch__free(allocator, plan->predecessors);
  stitch__free(allocator, plan->offsets);
  stitch__free(allocator, plan->reused);
  *plan = (stitch__plan){0};
}
