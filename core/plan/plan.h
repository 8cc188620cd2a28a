/* The planner: from what each call reads and writes to edges between calls and places in an arena.
 * It is pure, and knows neither programs nor devices. */
#ifndef STITCH_PLAN_PLAN_H
#define STITCH_PLAN_PLAN_H

#include "base/memory.h"

typedef struct stitch__buffer {
  uint64_t bytes;
  /* A buffer in the arena holds nothing before its first access, which writes all of it, or after
   * its last. Any other buffer is the host's. */
  bool in_arena;
  /* An arena buffer of equal size that this one's first call reads, and whose place this one may
   * take if that is its last access; or STITCH__NONE. Several may name the same one. */
  uint32_t may_reuse;
} stitch__buffer;

/* Bytes [start, end) of a buffer. `end` may lie past the buffer's. An empty range conflicts with
 * nothing. The accesses of one call may overlap. */
typedef struct stitch__access {
  uint64_t start, end;
  uint32_t buffer;
  bool writes;
} stitch__access;

/* Lists for all calls in one array: those of call i are items [start[i], start[i + 1]). */
typedef struct stitch__problem {
  uint32_t call_count, buffer_count;
  const stitch__buffer *buffers;
  const uint32_t *access_start;
  const stitch__access *accesses;
  const uint32_t *order_start;
  const uint32_t *orders; /* earlier calls that a call must follow, whatever it accesses */
  bool serial;            /* each call follows the one before */
  bool small_arena;       /* edges may be added, so that more buffers can share bytes */
} stitch__problem;

typedef struct stitch__plan {
  uint32_t *predecessor_start;
  uint32_t *predecessors; /* ascending; none is implied by the others */
  /* Of each arena buffer, aligned to STITCH__BUFFER_ALIGNMENT, or if it is smaller than that to its
   * size rounded up to a power of two, and at least to 16. */
  uint64_t *offsets;
  bool *reused; /* of each buffer: it took the place that `may_reuse` offered */
  uint64_t arena_bytes;
} stitch__plan;

stitch_status stitch__plan_solve(const stitch__problem *problem, const stitch_allocator *allocator,
                                 stitch__plan *out_plan, stitch_error *error);
/* Also takes a zeroed plan. */
void stitch__plan_free(stitch__plan *plan, const stitch_allocator *allocator);

#endif
