/* Which earlier calls a call conflicts with: for each byte of each buffer, the last writer and the
 * readers since. */
#ifndef STITCH_PLAN_CONFLICTS_H
#define STITCH_PLAN_CONFLICTS_H

#include "plan/order.h"
#include "plan/plan.h"

typedef struct stitch__conflicts {
  const stitch__problem *problem;
  stitch__order *order;
  struct stitch__history *histories; /* of each buffer */
  STITCH__VECTOR(struct stitch__byte_run) segments;
  stitch__links readers;
  int64_t credit; /* steps that may still be spent on being exact */
} stitch__conflicts;

/* These fail only for lack of memory. Free also after a failed init. */
bool stitch__conflicts_init(stitch__conflicts *conflicts, const stitch__problem *problem,
                            stitch__order *order);
void stitch__conflicts_free(stitch__conflicts *conflicts);

/* Orders the present call after those that it conflicts with, and notes its accesses. */
bool stitch__conflicts_visit(stitch__conflicts *conflicts);

#endif
