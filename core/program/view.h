/* What a view makes of its base: at one size, and at every size. */
#ifndef STITCH_PROGRAM_VIEW_H
#define STITCH_PROGRAM_VIEW_H

#include "base/layout.h"
#include "program/symbolic.h"

/* An index and a transposition follow the strides of their base. The other kinds count its
 * elements in row-major order, so they need it compact. */
static inline bool stitch__view_follows_strides(const stitch__value *view) {
  return view->kind == STITCH_KIND_INDEX || view->kind == STITCH_KIND_TRANSPOSE;
}

/* An index with `...` spelt out: a NULL item is a whole axis. */
typedef struct stitch__index {
  const stitch__expr *items[2 * STITCH_MAX_RANK];
  int count;
} stitch__index;

/* Of an index or a slice. */
stitch_status stitch__expand_index(const stitch__value *view, const stitch_type *base,
                                   stitch__index *out_index, stitch_error *error);

/* The offset is in bytes from the first element of the base, which it makes compact if it must. */
stitch_status stitch__view_layout(const stitch__value *view, stitch__layout *base,
                                  const stitch__env *env, stitch__layout *out_layout,
                                  int64_t *out_offset, stitch_error *error);

/* Refuses a layout in which writing one element could change another. */
stitch_status stitch__check_writable(const stitch__value *view, const stitch__layout *layout,
                                     stitch_error *error);

/* Of a view that has its type. True if it is compact at every size, given that its base is. */
bool stitch__view_sizes(stitch__algebra *algebra, const stitch__value *view,
                        stitch__size *out_sizes);

#endif
