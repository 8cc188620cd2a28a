/* The lives of the arena's buffers: each gets its place at its first call, and gives it back after
 * its last. */
#ifndef STITCH_PLAN_PLACEMENT_H
#define STITCH_PLAN_PLACEMENT_H

#include "plan/plan.h"
#include "plan/space.h"

typedef struct stitch__placement {
  const stitch__problem *problem;
  stitch__plan *plan; /* gets `offsets`, `reused` and `arena_bytes` */
  struct stitch__life *lives;
  stitch__space space;
} stitch__placement;

/* Free also after a failed init. */
stitch_status stitch__placement_init(stitch__placement *placement, const stitch__problem *problem,
                                     stitch__order *order, stitch__plan *plan, stitch_error *error);
void stitch__placement_free(stitch__placement *placement, const stitch_allocator *allocator);

/* Places the buffers that the present call makes, once it has the edges that its accesses need.
 * Fails for lack of memory. */
bool stitch__placement_visit(stitch__placement *placement);

#endif
