/* States a lowered program as the planner's problem, and keeps the answer. It needs no device. */
#ifndef STITCH_EXEC_PLANNING_H
#define STITCH_EXEC_PLANNING_H

#include "lower/lowered.h"
#include "plan/plan.h"

/* Beside the public flags of an executable: every intermediate keeps bytes of its own. */
#define STITCH__UNSHARED ((uint64_t)1 << 63)

/* Never changes, so clones share it. The plan's calls are the operations. Its buffers are the
 * tensors, then the scratch of each call. */
typedef struct stitch__planning {
  stitch__refs refs;
  uint32_t edge_count;
  const stitch_allocator *allocator;
  stitch__buffer *buffers;
  stitch__plan plan;
} stitch__planning;

static inline size_t stitch__scratch_buffer(const stitch__lowered *lowered, size_t call) {
  return stitch__tensor_count(lowered) + call;
}

static inline size_t stitch__buffer_count(const stitch__lowered *lowered) {
  return stitch__scratch_buffer(lowered, lowered->program->calls.count);
}

/* The origin of the first operation that writes a buffer of the arena. */
uint32_t stitch__buffer_origin(const stitch__lowered *lowered, size_t buffer);

/* The buffers at the bounds, with no scratch. The caller may enlarge them, or withdraw offers of
 * reuse. NULL if memory ran out. */
stitch__buffer *stitch__buffers_at_bounds(const stitch__lowered *lowered);

/* Takes over `buffers`, also when it fails. `flags` are those of an executable. */
stitch_status stitch__planning_create(const stitch__lowered *lowered, stitch__buffer *buffers,
                                      uint64_t flags, stitch__planning **out_planning,
                                      stitch_error *error);
void stitch__planning_release(stitch__planning *planning);

#endif
