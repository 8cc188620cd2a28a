/* What is known of a view at every size: its axes, and whether it is compact. */
#include "program/view.h"

#define FIXED STITCH__FIXED_SIZE

/* ---- Ranges ---------------------------------------------------------------------------------- */

/* Where an end lies on the axis, plus `shift`. The length of a range is at least 0 anyway, so its
 * lower end is only kept from lying before the axis, and its upper end from lying past it. */
static stitch__size place_end(stitch__algebra *algebra, const stitch__expr *given,
                              stitch__size length, int64_t shift, bool is_upper) {
  if (given->kind == STITCH_TERM_NONE) return is_upper ? length : FIXED(0);
  stitch__size end = stitch__simplify(algebra, given);
  stitch__size shifted = stitch__combine(algebra, STITCH__ADD, end, FIXED(shift));
  if (stitch__size_at_least(end, 0))
    return is_upper ? stitch__combine(algebra, STITCH__MINIMUM, shifted, length) : shifted;
  if (!stitch__size_at_most(end, -1)) return STITCH__UNKNOWN_SIZE;
  shifted = stitch__combine(algebra, STITCH__ADD, length, shifted);
  return is_upper ? shifted : stitch__combine(algebra, STITCH__MAXIMUM, shifted, FIXED(0));
}

/* How many elements lie between the ends. */
static stitch__size extent_of(stitch__algebra *algebra, const stitch__expr *range,
                              stitch__size length, bool backwards) {
  const stitch__expr *lower = range->items[backwards], *upper = range->items[!backwards];
  if (lower->kind == STITCH_TERM_INT && lower->number < 0 && lower->number > INT64_MIN &&
      upper->kind == STITCH_TERM_NONE) /* the last few */
    return stitch__combine(algebra, STITCH__MINIMUM, length, FIXED(-lower->number - backwards));
  stitch__size low = place_end(algebra, lower, length, backwards, false);
  stitch__size high = place_end(algebra, upper, length, backwards, true);
  if (stitch__size_is(low, 0) && stitch__sizes_equal(high, length)) return length;
  return stitch__combine(algebra, STITCH__MAXIMUM,
                         stitch__combine(algebra, STITCH__SUBTRACT, high, low), FIXED(0));
}

static stitch__size step_of(stitch__algebra *algebra, const stitch__expr *range) {
  return range->items[2]->kind == STITCH_TERM_NONE ? FIXED(1)
                                                   : stitch__simplify(algebra, range->items[2]);
}

static stitch__size size_of_range(stitch__algebra *algebra, const stitch__expr *range,
                                  stitch__size length, stitch__size step) {
  bool backwards = stitch__size_at_most(step, -1);
  if (!backwards && !stitch__size_at_least(step, 0)) return STITCH__UNKNOWN_SIZE;
  if (backwards) step = stitch__combine(algebra, STITCH__SUBTRACT, FIXED(0), step);
  return stitch__combine(algebra, STITCH__CEILING_DIVIDE,
                         extent_of(algebra, range, length, backwards), step);
}

/* ---- The kinds of views ---------------------------------------------------------------------- */

/* A part is compact if it takes single elements, then one run, and then whole axes. */
static bool index_sizes(stitch__algebra *algebra, const stitch__value *view,
                        const stitch__size *base, stitch__size *out) {
  stitch_type type = stitch__value_type(&algebra->program->values.items[view->source]);
  stitch__index index;
  stitch__expand_index(view, &type, &index, NULL);
  bool is_compact = true, has_run = false;
  for (int i = 0; i < index.count; i++) {
    const stitch__expr *item = index.items[i];
    if (item && item->kind == STITCH_TERM_NONE) {
      *out++ = FIXED(1);
      continue;
    }
    bool is_range = item && item->kind == STITCH_TERM_RANGE;
    stitch__size length = *base++, step = is_range ? step_of(algebra, item) : FIXED(1);
    stitch__size size = is_range ? size_of_range(algebra, item, length, step)
                        : item   ? FIXED(1)
                                 : length;
    if (is_range || !item) *out++ = size;
    bool is_single = stitch__size_at_most(size, 1);
    is_compact &=
        (is_single || stitch__size_is(step, 1)) && (!has_run || stitch__sizes_equal(size, length));
    has_run |= !is_single;
  }
  return is_compact || view->kind == STITCH_KIND_SLICE;
}

static bool transposed_sizes(const stitch__value *view, const stitch__size *base,
                             stitch__size *out) {
  bool keeps_order = true;
  for (int i = 0, latest = -1; i < view->rank; i++) {
    int axis = stitch__axis_from_start(view->expr->items[i]->number, view->rank);
    out[i] = base[axis];
    if (stitch__size_at_most(out[i], 1)) continue;
    keeps_order &= axis > latest;
    latest = axis;
  }
  return keeps_order;
}

static bool reshaped_sizes(stitch__algebra *algebra, const stitch__value *view,
                           const stitch__size *base, stitch__size *out) {
  int inferred = -1;
  bool is_open = false; /* at the bounds, any size would do for the -1 */
  for (int axis = 0; axis < view->rank; axis++) {
    if (stitch__is_inferred(view->expr->items[axis])) inferred = axis;
    out[axis] = axis == inferred ? FIXED(1) : stitch__simplify(algebra, view->expr->items[axis]);
    is_open |= axis != inferred && !view->shape[axis];
  }
  int base_rank = algebra->program->values.items[view->source].rank;
  if (inferred >= 0)
    out[inferred] = is_open ? STITCH__UNKNOWN_SIZE
                            : stitch__quotient(algebra, base, base_rank, out, view->rank);
  return true;
}

static bool strided_sizes(stitch__algebra *algebra, const stitch__value *view, stitch__size *out) {
  bool is_compact = true;
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    out[axis] = stitch__simplify(algebra, view->expr->items[0]->items[axis]);
    stitch__size stride = stitch__simplify(algebra, view->expr->items[1]->items[axis]);
    const stitch__size *inner = out + axis + 1;
    int inner_count = view->rank - axis - 1;
    /* The quotient is rounded down, so it is taken both ways. */
    is_compact &= stitch__size_at_most(out[axis], 1) ||
                  (stitch__size_is(stitch__quotient(algebra, inner, inner_count, &stride, 1), 1) &&
                   stitch__size_is(stitch__quotient(algebra, &stride, 1, inner, inner_count), 1));
  }
  return is_compact;
}

bool stitch__view_sizes(stitch__algebra *algebra, const stitch__value *view,
                        stitch__size *out_sizes) {
  stitch__size base[STITCH_MAX_RANK] = {0};
  for (int axis = 0; axis < algebra->program->values.items[view->source].rank; axis++)
    base[axis] = stitch__axis_size(algebra, view->source, axis);
  switch (view->kind) {
  case STITCH_KIND_RESHAPE: return reshaped_sizes(algebra, view, base, out_sizes);
  case STITCH_KIND_TRANSPOSE: return transposed_sizes(view, base, out_sizes);
  case STITCH_KIND_STRIDED: return strided_sizes(algebra, view, out_sizes);
  default: return index_sizes(algebra, view, base, out_sizes);
  }
}
