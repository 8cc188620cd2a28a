/* A plan that runs calls one after another and gives each buffer bytes of its own. */
#include "plan/plan.h"
#include "base/status.h"

stitch_status stitch__plan_solve(const stitch__problem *problem, const stitch_allocator *allocator,
                                 stitch__plan *out_plan, stitch_error *error) {
  stitch__plan plan = {
      .predecessor_start = STITCH__NEW(allocator, uint32_t, (size_t)problem->call_count + 1),
      .predecessors = STITCH__NEW(allocator, uint32_t, problem->call_count),
      .offsets = STITCH__NEW(allocator, uint64_t, problem->buffer_count),
      .reused = STITCH__NEW(allocator, bool, problem->buffer_count)};
  if (!plan.predecessor_start || !plan.predecessors || !plan.offsets || !plan.reused) {
    stitch__plan_free(&plan, allocator);
    return STITCH__NO_MEMORY(error);
  }
  for (uint32_t call = 0; call < problem->call_count; call++)
    plan.predecessor_start[call + 1] = plan.predecessors[call] = call;
  for (uint32_t buffer = 0; buffer < problem->buffer_count; buffer++) {
    if (!problem->buffers[buffer].in_arena) continue;
    plan.offsets[buffer] = plan.arena_bytes;
    plan.arena_bytes += stitch__align_up(problem->buffers[buffer].bytes, STITCH__BUFFER_ALIGNMENT);
  }
  *out_plan = plan;
  return STITCH_OK;
}

void stitch__plan_free(stitch__plan *plan, const stitch_allocator *allocator) {
  stitch__free(allocator, plan->predecessor_start);
  stitch__free(allocator, plan->predecessors);
  stitch__free(allocator, plan->offsets);
  stitch__free(allocator, plan->reused);
  *plan = (stitch__plan){0};
}
