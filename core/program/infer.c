#include "program/infer.h"
#include "base/status.h"
#include "base/types.h"
#include "program/metadata.h"

#include <inttypes.h>

static void set_type(DLTensor *dl, stitch_dtype dtype, const int64_t *shape, int rank) {
  dl->dtype = stitch_dtype_to_dlpack(dtype);
  dl->ndim = rank;
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    dl->shape[axis] = shape[axis];
    dl->strides[axis] = stride;
    stride *= STITCH__MAX(shape[axis], 1);
  }
}

void stitch__tensor_set_type(DLTensor *dl, const stitch_type *type) {
  set_type(dl, type->dtype, type->shape, type->rank);
}

bool stitch__tensor_init(stitch__tensor *tensor, const stitch__value *value, bool typed,
                         stitch__arena *arena) {
  int64_t *sizes = STITCH__ARENA_NEW(arena, int64_t, 2 * (size_t)value->rank);
  if (!sizes) return false;
  *tensor = (stitch__tensor){{.shape = sizes, .strides = sizes + value->rank}, value->offset};
  if (typed) set_type(&tensor->dl, value->dtype, value->shape, value->rank);
  return true;
}

static int64_t size_of(stitch__extent extent, const int64_t *dims) {
  return dims && extent.dim != STITCH__NONE ? dims[extent.dim] : extent.size;
}

stitch_type stitch__declared_type(const stitch__value *value, const int64_t *dims) {
  stitch_type type = {value->dtype, value->rank};
  for (int axis = 0; axis < value->rank; axis++)
    type.shape[axis] = size_of(value->extents[axis], dims);
  return type;
}

static int64_t elements_in(const stitch_type *type, int first_axis, int end_axis) {
  int64_t count = 1;
  for (int axis = first_axis; axis < end_axis; axis++)
    count *= type->shape[axis];
  return count;
}

static stitch_status infer_reshape(const stitch__value *view, const stitch_type *base,
                                   const int64_t *dims, stitch_type *out_type,
                                   stitch_error *error) {
  stitch_type type = stitch__declared_type(view, dims);
  type.dtype = base->dtype;
  int64_t *inferred = NULL, elements = elements_in(base, 0, base->rank);
  for (int axis = 0; axis < type.rank; axis++)
    if (type.shape[axis] < 0) inferred = &type.shape[axis];
  if (inferred) *inferred = 1;
  STITCH__TRY(stitch__type_check(&type, error));
  int64_t known = elements_in(&type, 0, type.rank);
  if (inferred && known) *inferred = elements / known;
  /* An empty view leaves the -1 open. It then keeps the size that it has at the bounds. */
  if (inferred && !known) *inferred = view->shape ? view->shape[inferred - type.shape] : 0;
  if (elements_in(&type, 0, type.rank) != elements)
    return STITCH__FAIL(error, STITCH_TYPE_MISMATCH,
                        "%s has %" PRId64 " elements, which do not fit the shape %s",
                        stitch__type_text(base).text, elements, view->declared);
  *out_type = type;
  return STITCH_OK;
}

/* As in Python, an end that lies outside the axis is moved onto it. */
static int64_t clamp_end(stitch__extent extent, const int64_t *dims, int64_t length) {
  int64_t end = size_of(extent, dims);
  return end < 0 ? STITCH__MAX(end + length, 0) : STITCH__MIN(end, length);
}

static stitch_status infer_slice(const stitch__value *view, const stitch_type *base,
                                 const int64_t *dims, stitch_type *out_type, uint64_t *out_offset,
                                 stitch_error *error) {
  if (view->axis < -base->rank || view->axis >= base->rank)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%s has no axis %d",
                        stitch__type_text(base).text, view->axis);
  int axis = view->axis < 0 ? view->axis + base->rank : view->axis;
  int64_t start = clamp_end(view->extents[0], dims, base->shape[axis]);
  int64_t stop = clamp_end(view->extents[1], dims, base->shape[axis]);
  *out_type = *base;
  out_type->shape[axis] = STITCH__MAX(stop - start, 0);
  if (!elements_in(out_type, 0, base->rank)) return STITCH_OK;
  if (elements_in(base, 0, axis) > 1 && out_type->shape[axis] != base->shape[axis])
    return STITCH__FAIL(error, STITCH_UNSUPPORTED,
                        "the slice %s on axis %d of %s is not compact, so it cannot be a view; "
                        "math.slice copies one",
                        view->declared, axis, stitch__type_text(base).text);
  *out_offset = (uint64_t)(start * elements_in(base, axis + 1, base->rank)) *
                stitch__dtype_bytes(base->dtype);
  return STITCH_OK;
}

stitch_status stitch__infer_view(const stitch__value *view, const stitch_type *base,
                                 const int64_t *dims, stitch_type *out_type, uint64_t *out_offset,
                                 stitch_error *error) {
  *out_offset = 0;
  return view->kind == STITCH__RESHAPE ? infer_reshape(view, base, dims, out_type, error)
                                       : infer_slice(view, base, dims, out_type, out_offset, error);
}

stitch_call stitch__call_describe(const stitch__call *call, const DLTensor *const *tensors,
                                  const stitch_attr *attrs) {
  return (stitch_call){.size = sizeof(stitch_call),
                       .data = call->handler->descriptor.data,
                       .operands = tensors,
                       .results = tensors + call->operand_count,
                       .operand_count = call->operand_count,
                       .result_count = call->result_count,
                       .attrs = attrs,
                       .metadata = call->metadata,
                       .operand_metadata = call->value_metadata,
                       .result_metadata = call->value_metadata + call->operand_count};
}

static stitch_status check_declared(const stitch_operand *declared, const char *role,
                                    const stitch__value *value, const stitch_type *type,
                                    stitch_error *error) {
  if (declared->dtypes && !(declared->dtypes & type->dtype))
    return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "%s %s (\"%s\") is %s, expected dtype %s",
                        role, declared->name, value->name, stitch__type_text(type).text,
                        stitch__dtypes_text(declared->dtypes).text);
  if (declared->ranks && !(declared->ranks & STITCH_RANK(type->rank)))
    return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "%s %s (\"%s\") is %s, expected rank %s", role,
                        declared->name, value->name, stitch__type_text(type).text,
                        stitch__ranks_text(declared->ranks).text);
  return STITCH_OK;
}

static bool share_bytes(const DLTensor *a, const DLTensor *b) {
  uint64_t a_start = ((const stitch__tensor *)a)->offset;
  uint64_t b_start = ((const stitch__tensor *)b)->offset;
  return STITCH__MAX(a_start, b_start) <
         STITCH__MIN(a_start + stitch_bytes(a), b_start + stitch_bytes(b));
}

static stitch_status check_unaliased(const stitch_program *program, const stitch__call *call,
                                     const DLTensor *const *operands, size_t mutated,
                                     stitch_error *error) {
  const stitch__value *written = &program->values.items[call->values[mutated]];
  for (size_t i = 0; i < call->operand_count; i++) {
    if (i == mutated || !operands[i]) continue;
    const stitch__value *other = &program->values.items[call->values[i]];
    if (other->root == written->root && share_bytes(operands[mutated], operands[i]))
      return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                          "the mutated operand %s (\"%s\") overlaps operand %s (\"%s\")",
                          stitch__declared_operand(call->handler, mutated)->name, written->name,
                          stitch__declared_operand(call->handler, i)->name, other->name);
  }
  return STITCH_OK;
}

static stitch_status check_operands(const stitch_program *program, const stitch__call *call,
                                    const DLTensor *const *operands, stitch_error *error) {
  for (size_t i = 0; i < call->operand_count; i++) {
    if (!operands[i]) continue;
    const stitch_operand *declared = stitch__declared_operand(call->handler, i);
    stitch_type type = stitch_type_of(operands[i]);
    STITCH__TRY(
        check_declared(declared, "operand", &program->values.items[call->values[i]], &type, error));
    if (declared->flags & STITCH_MUTATED)
      STITCH__TRY(check_unaliased(program, call, operands, i, error));
  }
  return STITCH_OK;
}

void stitch__append_operands(const stitch_program *program, const stitch__call *call,
                             const DLTensor *const *operands, stitch_error *error) {
  enum { MOST_SHOWN = 8 };
  size_t shown = 0;
  for (size_t i = 0; error && i < call->operand_count && shown < MOST_SHOWN; i++) {
    if (!operands[i]) continue;
    const stitch__value *value = &program->values.items[call->values[i]];
    stitch_type type = stitch_type_of(operands[i]);
    char metadata[120];
    stitch__metadata_text(value->metadata, metadata, sizeof metadata);
    stitch__append(error, "%s%s = \"%s\" %s%s", shown++ ? ", " : " (operands: ",
                   stitch__declared_operand(call->handler, i)->name, value->name,
                   stitch__type_text(&type).text, metadata);
  }
  if (shown) stitch__append(error, ")");
}

static stitch_status run_infer(const stitch_program *program, const stitch__call *call,
                               const stitch_call *described, stitch_type *out_results,
                               stitch_error *error) {
  stitch_error unwanted;
  if (!error) error = &unwanted;
  error->message[0] = '\0';
  stitch__handler_enter(call->handler);
  stitch_status status = call->handler->descriptor.infer(described, out_results, error);
  stitch__handler_leave(call->handler);
  if (status == STITCH_OK) return STITCH_OK;
  status = stitch__hook_failed(status, "infer", error);
  stitch__append_operands(program, call, described->operands, error);
  return status;
}

static stitch_status settle_result(const stitch__call *call, size_t index,
                                   const stitch__value *value, const int64_t *dims,
                                   stitch_type *type, stitch_error *error) {
  if (!call->handler->descriptor.infer) *type = stitch__declared_type(value, dims);
  stitch_status status = stitch__type_check(type, error);
  if (status != STITCH_OK) {
    stitch__prefix(error, "the inferred type of \"%s\"", value->name);
    return status;
  }
  if (value->declared) {
    stitch_type stated = stitch__declared_type(value, dims);
    if (!stitch__type_equal(&stated, type))
      return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "result \"%s\" is stated as %s, expected %s",
                          value->name, stitch__type_text(&stated).text,
                          stitch__type_text(type).text);
  }
  return check_declared(stitch__declared_result(call->handler, index), "result", value, type,
                        error);
}

stitch_status stitch__infer_call(const stitch_program *program, const stitch__call *call,
                                 const stitch_call *described, const int64_t *dims,
                                 stitch_type *out_results, stitch_error *error) {
  STITCH__TRY(check_operands(program, call, described->operands, error));
  memset(out_results, 0, call->result_count * sizeof *out_results);
  if (call->handler->descriptor.infer)
    STITCH__TRY(run_infer(program, call, described, out_results, error));
  for (size_t i = 0; i < call->result_count; i++) {
    uint32_t value = call->values[call->operand_count + i];
    if (value != STITCH__NONE)
      STITCH__TRY(
          settle_result(call, i, &program->values.items[value], dims, &out_results[i], error));
  }
  return STITCH_OK;
}
