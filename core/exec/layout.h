/* A program's plan: it states the planner's problem, and keeps the answer. It needs no device. */
#ifndef STITCH_EXEC_LAYOUT_H
#define STITCH_EXEC_LAYOUT_H

#include "plan/plan.h"
#include "program/program.h"

/* Beside the public flags of an executable: every intermediate keeps bytes of its own. */
#define STITCH__UNSHARED ((uint64_t)1 << 63)

/* Never changes, so clones share it. The plan's calls are the program's, then one for each output
 * that is copied at the end. Its buffers are the values, then the scratch of each call. */
typedef struct stitch__layout {
  stitch__refs refs;
  const stitch_allocator *allocator;
  uint32_t site_count, edge_count;
  stitch__buffer *buffers;
  stitch__plan plan;
} stitch__layout;

/* True if the output is an input, a view or an earlier output. */
bool stitch__output_is_copied(const stitch_program *program, size_t output);

static inline size_t stitch__scratch_buffer(const stitch_program *program, size_t call) {
  return program->values.count + call;
}

/* The buffers of a frozen program at its bounds, with no scratch. The caller may enlarge them, or
 * withdraw offers of reuse. NULL if memory ran out. */
stitch__buffer *stitch__buffers_at_bounds(const stitch_program *program);

/* Takes over `buffers`, also when it fails. `flags` are those of an executable. */
stitch_status stitch__layout_create(const stitch_program *program, stitch__buffer *buffers,
                                    uint64_t flags, stitch__layout **out_layout,
                                    stitch_error *error);
void stitch__layout_release(stitch__layout *layout);

/* The bytes of its root that a use of the value may touch, at any size. */
stitch__access stitch__value_access(const stitch_program *program, uint32_t value, bool writes);

#endif
