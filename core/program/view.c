/* The layout of a view at one size. Offsets are in elements here. */
#include "program/view.h"
#include "base/status.h"

#include <inttypes.h>

typedef struct viewer {
  const stitch__value *view;
  const stitch__layout *base;
  const stitch__env *env;
  stitch__layout *layout;
  int64_t offset;
  stitch_error *error;
} viewer;

static int64_t elements_in(const stitch_type *type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++)
    count *= type->shape[axis];
  return count;
}

static void add_axis(viewer *v, int64_t size, int64_t stride) {
  v->layout->type.shape[v->layout->type.rank] = size;
  v->layout->strides[v->layout->type.rank++] = stride;
}

/* ---- Reshapes -------------------------------------------------------------------------------- */

/* An empty view leaves its -1 open. It then has the size that is known, or that at the bounds. */
static stitch_status open_size(const viewer *v, int axis, int64_t *out_size) {
  const stitch__expr *known = v->view->sizes ? v->view->sizes[axis] : NULL;
  if (known && known != &stitch__unknown)
    return stitch__evaluate_size(known, v->env, out_size, v->error);
  *out_size = v->view->shape ? v->view->shape[axis] : 0;
  return STITCH_OK;
}

static stitch_status reshape(viewer *v) {
  const stitch__expr *shape = v->view->expr;
  stitch_type *type = &v->layout->type;
  type->rank = shape->count;
  int inferred = -1;
  for (int axis = 0; axis < type->rank; axis++) {
    type->shape[axis] = 1;
    if (stitch__is_inferred(shape->items[axis]))
      inferred = axis;
    else
      STITCH__TRY(stitch__evaluate_size(shape->items[axis], v->env, &type->shape[axis], v->error));
  }
  STITCH__TRY(stitch__type_check(type, v->error));
  int64_t elements = elements_in(&v->base->type), known = elements_in(type);
  if (inferred >= 0 && known) type->shape[inferred] = elements / known;
  if (inferred >= 0 && !known) {
    STITCH__TRY(open_size(v, inferred, &type->shape[inferred]));
    STITCH__TRY(stitch__type_check(type, v->error));
  }
  if (elements_in(type) == elements) return STITCH_OK;
  stitch__set_message(v->error, "%s has %" PRId64 " elements, which do not fit the shape %s",
                      stitch__type_text(&v->base->type).text, elements, v->view->text);
  stitch__append_sizes(shape, v->env, v->error);
  return STITCH_TYPE_MISMATCH;
}

/* ---- Indices and slices ---------------------------------------------------------------------- */

static stitch_status check_axis(int64_t axis, const stitch_type *type, stitch_error *error) {
  if (axis >= -type->rank && axis < type->rank) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%s has no axis %" PRId64,
                      stitch__type_text(type).text, axis);
}

static stitch_status count_items(const stitch__expr *index, const stitch_type *base,
                                 int *out_unnamed, stitch_error *error) {
  int of_kind[STITCH__OPERATORS_END] = {0};
  for (size_t i = 0; i < index->count; i++)
    of_kind[index->items[i]->kind]++;
  int added = of_kind[STITCH_TERM_NONE], ellipses = of_kind[STITCH_TERM_ELLIPSIS];
  *out_unnamed = base->rank - (index->count - added - ellipses);
  if (ellipses > 1)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the index has ... more than once");
  if (*out_unnamed < 0)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the index is for %d axes, and %s has %d",
                        base->rank - *out_unnamed, stitch__type_text(base).text, base->rank);
  if (*out_unnamed + added + of_kind[STITCH_TERM_RANGE] > STITCH_MAX_RANK)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the rank is above the limit of %d",
                        STITCH_MAX_RANK);
  return STITCH_OK;
}

stitch_status stitch__expand_index(const stitch__value *view, const stitch_type *base,
                                   stitch__index *out_index, stitch_error *error) {
  *out_index = (stitch__index){0};
  if (view->kind == STITCH_KIND_SLICE) {
    STITCH__TRY(check_axis(view->axis, base, error));
    out_index->items[stitch__axis_from_start(view->axis, base->rank)] = view->expr;
    out_index->count = base->rank;
    return STITCH_OK;
  }
  int unnamed;
  STITCH__TRY(count_items(view->expr, base, &unnamed, error));
  for (size_t i = 0; i < view->expr->count; i++) {
    if (view->expr->items[i]->kind != STITCH_TERM_ELLIPSIS) {
      out_index->items[out_index->count++] = view->expr->items[i];
    } else {
      out_index->count += unnamed;
      unnamed = 0;
    }
  }
  out_index->count += unnamed;
  return STITCH_OK;
}

/* As in Python, an end that lies outside the axis is moved next to it, or onto it. */
static stitch_status find_end(const viewer *v, const stitch__expr *given, int64_t length,
                              bool backwards, int64_t *end) {
  if (given->kind == STITCH_TERM_NONE) return STITCH_OK;
  STITCH__TRY(stitch__evaluate(given, v->env, end, v->error));
  *end = *end < 0 ? STITCH__MAX(*end + length, -(int64_t)backwards)
                  : STITCH__MIN(*end, length - backwards);
  return STITCH_OK;
}

static stitch_status take_range(viewer *v, const stitch__expr *range, int axis) {
  int64_t length = v->base->type.shape[axis], stride = v->base->strides[axis], step = 1, count;
  if (range->items[2]->kind != STITCH_TERM_NONE)
    STITCH__TRY(stitch__evaluate(range->items[2], v->env, &step, v->error));
  int64_t start = step < 0 ? length - 1 : 0, stop = step < 0 ? -1 : length;
  STITCH__TRY(find_end(v, range->items[0], length, step < 0, &start));
  STITCH__TRY(find_end(v, range->items[1], length, step < 0, &stop));
  if (stitch__apply(STITCH__CEILING_DIVIDE, stop - start, step, &count)) {
    stitch__set_message(v->error, "the step of %s is 0", stitch__expr_text(range).text);
    stitch__append_sizes(range->items[2], v->env, v->error);
    return STITCH_OUT_OF_RANGE;
  }
  add_axis(v, STITCH__MAX(count, 0), count > 1 ? stride * step : stride);
  v->offset += start * stride;
  return STITCH_OK;
}

static stitch_status take_one(viewer *v, const stitch__expr *item, int axis) {
  int64_t length = v->base->type.shape[axis], at;
  STITCH__TRY(stitch__evaluate(item, v->env, &at, v->error));
  if (at < -length || at >= length) {
    stitch__set_message(v->error, "the index %" PRId64 " is outside axis %d of %s", at, axis,
                        stitch__type_text(&v->base->type).text);
    stitch__append_sizes(item, v->env, v->error);
    return STITCH_OUT_OF_RANGE;
  }
  v->offset += (at < 0 ? at + length : at) * v->base->strides[axis];
  return STITCH_OK;
}

static stitch_status take_index(viewer *v) {
  stitch__index index;
  STITCH__TRY(stitch__expand_index(v->view, &v->base->type, &index, v->error));
  for (int i = 0, axis = 0; i < index.count; i++) {
    const stitch__expr *item = index.items[i];
    if (item && item->kind == STITCH_TERM_NONE) {
      add_axis(v, 1, 1);
      continue;
    }
    if (!item)
      add_axis(v, v->base->type.shape[axis], v->base->strides[axis]);
    else
      STITCH__TRY((item->kind == STITCH_TERM_RANGE ? take_range : take_one)(v, item, axis));
    axis++;
  }
  return STITCH_OK;
}

static stitch_status take_slice(viewer *v) {
  STITCH__TRY(take_index(v));
  if (stitch__layout_is_compact(v->layout)) return STITCH_OK;
  return STITCH__FAIL(v->error, STITCH_UNSUPPORTED,
                      "the slice %s on axis %d of %s is not compact; an index can view any part, "
                      "and math.slice copies one",
                      v->view->text, stitch__axis_from_start(v->view->axis, v->base->type.rank),
                      stitch__type_text(&v->base->type).text);
}

/* ---- Transpositions and free strides --------------------------------------------------------- */

static stitch_status transpose(viewer *v) {
  const stitch__expr *axes = v->view->expr;
  const stitch_type *base = &v->base->type;
  uint32_t taken = 0;
  for (size_t i = 0; i < axes->count; i++) {
    STITCH__TRY(check_axis(axes->items[i]->number, base, v->error));
    int axis = stitch__axis_from_start(axes->items[i]->number, base->rank);
    taken |= 1U << axis;
    add_axis(v, base->shape[axis], v->base->strides[axis]);
  }
  if (axes->count == base->rank && taken == (1U << base->rank) - 1) return STITCH_OK;
  return STITCH__FAIL(v->error, STITCH_INVALID_ARGUMENT, "%s must name each axis of %s once",
                      v->view->text, stitch__type_text(base).text);
}

static bool lies_within_base(const viewer *v) {
  int64_t element = (int64_t)stitch__dtype_bytes(v->layout->type.dtype), start, end;
  int64_t elements = elements_in(&v->base->type);
  if (!stitch__layout_span(v->layout, &start, &end)) return false;
  return start == end || (v->offset >= 0 && v->offset < elements && start / element >= -v->offset &&
                          end / element <= elements - v->offset);
}

static stitch_status take_strides(viewer *v) {
  const stitch__expr *const *parts = v->view->expr->items;
  for (size_t axis = 0; axis < parts[0]->count; axis++) {
    int64_t size, stride;
    STITCH__TRY(stitch__evaluate_size(parts[0]->items[axis], v->env, &size, v->error));
    STITCH__TRY(stitch__evaluate(parts[1]->items[axis], v->env, &stride, v->error));
    add_axis(v, size, size > 1 ? stride : 1);
  }
  STITCH__TRY(stitch__evaluate(parts[2], v->env, &v->offset, v->error));
  STITCH__TRY(stitch__type_check(&v->layout->type, v->error));
  if (lies_within_base(v)) return STITCH_OK;
  stitch__set_message(v->error, "%.200s reaches outside %s", v->view->text,
                      stitch__type_text(&v->base->type).text);
  stitch__append_sizes(v->view->expr, v->env, v->error);
  return STITCH_OUT_OF_RANGE;
}

stitch_status stitch__view_layout(const stitch__value *view, stitch__layout *base,
                                  const stitch__env *env, stitch__layout *out_layout,
                                  int64_t *out_offset, stitch_error *error) {
  static stitch_status (*const takers[])(viewer *) = {[STITCH_KIND_RESHAPE] = reshape,
                                                      [STITCH_KIND_SLICE] = take_slice,
                                                      [STITCH_KIND_INDEX] = take_index,
                                                      [STITCH_KIND_TRANSPOSE] = transpose,
                                                      [STITCH_KIND_STRIDED] = take_strides};
  if (!stitch__view_follows_strides(view))
    stitch__set_compact_strides(base->strides, base->type.shape, base->type.rank);
  viewer v = {view, base, env, out_layout, .error = error};
  stitch_type *type = &out_layout->type;
  *type = (stitch_type){base->type.dtype};
  STITCH__TRY(takers[view->kind](&v));
  if (view->kind == STITCH_KIND_RESHAPE || stitch__layout_is_compact(out_layout))
    stitch__set_compact_strides(out_layout->strides, type->shape, type->rank);
  *out_offset = elements_in(type) ? v.offset * (int64_t)stitch__dtype_bytes(type->dtype) : 0;
  return STITCH_OK;
}

stitch_status stitch__check_writable(const stitch__value *view, const stitch__layout *layout,
                                     stitch_error *error) {
  if (!stitch__layout_may_repeat(layout)) return STITCH_OK;
  return STITCH__FAIL(
      error, STITCH_INVALID_ARGUMENT,
      "the view \"%s\" cannot be mutated, because as %s it may have an element twice", view->name,
      stitch__type_text(&layout->type).text);
}
