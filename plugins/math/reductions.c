/* sum and argmax. */
#include "handlers.h"

enum { AXIS, KEEPDIMS, DTYPE };

static stitch_status reduced_axes(const stitch_call *call, uint32_t *out_axes,
                                  stitch_error *error) {
  int rank = call->operands[0]->ndim;
  if (call->attrs[AXIS].count > 0) return axes_of(&call->attrs[AXIS], rank, out_axes, error);
  *out_axes = (1U << rank) - 1;
  return STITCH_OK;
}

static stitch_status infer_reduced(const stitch_call *call, stitch_type *out_results,
                                   stitch_error *error) {
  const DLTensor *x = call->operands[0];
  uint32_t axes;
  stitch_status status = reduced_axes(call, &axes, error);
  stitch_type y = {.dtype = STITCH_F32};
  for (int axis = 0; axis < x->ndim; axis++) {
    if (!(axes >> axis & 1))
      y.shape[y.rank++] = x->shape[axis];
    else if (call->attrs[KEEPDIMS].as.i)
      y.shape[y.rank++] = 1;
  }
  out_results[0] = y;
  return status;
}

static stitch_status infer_argmax(const stitch_call *call, stitch_type *out_results,
                                  stitch_error *error) {
  const DLTensor *x = call->operands[0];
  const stitch_attr *axis = &call->attrs[AXIS];
  if (axis->count > 1)
    return stitch_fail(error, STITCH_INVALID_ARGUMENT, "'axis' has %zu axes, expected one or none",
                       axis->count);
  stitch_type *y = &out_results[0];
  stitch_status status = infer_reduced(call, y, error);
  if (status == STITCH_OK)
    status = dtype_of(&call->attrs[DTYPE], STITCH_I32 | STITCH_I64, &y->dtype, error);
  if (status != STITCH_OK) return status;

  int64_t length =
      axis->count ? x->shape[axis_index(axis->as.ints[0], x->ndim)] : stitch_elements(x);
  if (length == 0 && stitch_elements(&(DLTensor){.ndim = y->rank, .shape = y->shape}) > 0)
    return stitch_fail(error, STITCH_INVALID_ARGUMENT,
                       "x has the shape %s, expected at least one element to choose from",
                       shape_text(x->ndim, x->shape).text);
  if (y->dtype == STITCH_I32 && length - 1 > INT32_MAX)
    return stitch_fail(error, STITCH_OUT_OF_RANGE,
                       "an index among %" PRId64 " elements does not fit i32; set 'dtype' to i64",
                       length);
  return STITCH_OK;
}

static size_t scratch_bytes(const stitch_call *call) {
  return reduce_scratch_bytes(call, stitch_elements(call->operands[0]));
}

static stitch_status record_reduction(const stitch_call *call, stitch_recorder *recorder,
                                      stitch_error *error) {
  const DLTensor *x = call->operands[0], *y = call->results[0];
  struct reduce reduce = {REDUCE_SUM, y->data, x->data, x, .scratch = call->scratch};
  if (y->dtype.code == kDLInt)
    reduce.reduction = y->dtype.bits == 32 ? REDUCE_ARGMAX_I32 : REDUCE_ARGMAX_I64;
  stitch_status status = reduced_axes(call, &reduce.axes, error);
  return status == STITCH_OK ? record_reduce(call, recorder, &reduce) : status;
}

/* Repeats dy along the axes that were summed. */
static stitch_status record_sum_grad(const stitch_call *call, stitch_recorder *recorder,
                                     stitch_error *error) {
  const DLTensor *dx = call->results[0];
  uint32_t axes;
  stitch_status status = reduced_axes(call, &axes, error);
  if (status != STITCH_OK) return status;
  struct region to = whole_tensor(dx), from = {call->operands[OPERAND_DY], 0, walk_line(1, 1)};
  int64_t stride = 1;
  for (int axis = dx->ndim - 1; axis >= 0; axis--) {
    bool summed = axes >> axis & 1;
    walk_add(&from.walk, dx->shape[axis], summed ? 0 : stride);
    if (!summed) stride *= dx->shape[axis];
  }
  return record_move(call, recorder, &to, &from);
}

#define KEEPDIMS_ATTR                                                                              \
  STITCH_ATTR(STITCH_BOOL("keepdims", false), .doc = "Keep each reduced axis, with size 1.")

static const stitch_attr_spec *const sum_attrs[] = {
    STITCH_ATTR(STITCH_INTS("axis", NULL, 0), .flags = STITCH_AXIS,
                .doc = "The axes to sum over; none means all."),
    KEEPDIMS_ATTR, NULL};

static const stitch_attr last_axis[] = {INTS("axis", -1), {0}};
static const stitch_attr outer_axes[] = {INTS("axis", 0, 2), STITCH_BOOL("keepdims", true), {0}};
static const stitch_attr first_axis_i64[] = {INTS("axis", 0), STITCH_STRING("dtype", "i64"), {0}};

HANDLER(sum, .doc = "The sum of x over some axes, accumulated in f64.", X_TO_Y(STITCH_F32),
        .attrs = sum_attrs, .infer = infer_reduced,
        EVERYWHERE(.record = record_reduction, .scratch_bytes = scratch_bytes),
        .batching = STITCH_BATCH_BROADCAST_ALL, .gradient = "math.sum_grad",
        .samples = STITCH_SAMPLES(SAMPLE("f32[3,37]"), SAMPLE_WITH(last_axis, "f32[3,37]"),
                                  SAMPLE_WITH(outer_axes, "f32[3,4,5,2]")));

GRADIENT(sum, infer_reduced, DY_TO_DX(STITCH_F32), .attrs = sum_attrs,
         EVERYWHERE(.record = record_sum_grad), .batching = STITCH_BATCH_BROADCAST_ALL,
         .samples = STITCH_SAMPLES(SAMPLE("f32[3,37]", "f32[]", "f32[]"),
                                   SAMPLE_WITH(last_axis, "f32[3,37]", "f32[3]", "f32[3]")));

HANDLER(argmax, .doc = "The index of the first maximum of x, or of its first NaN.",
        .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32)),
        .results = STITCH_OPERANDS(STITCH_OPERAND("index", STITCH_I32 | STITCH_I64)),
        .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INTS("axis", NULL, 0), .flags = STITCH_AXIS,
                                          .doc = "One axis; none means all of x, flat."),
                              KEEPDIMS_ATTR,
                              STITCH_ATTR(STITCH_STRING("dtype", "i32"), .doc = "i32 or i64.")),
        .infer = infer_argmax,
        EVERYWHERE(.record = record_reduction, .scratch_bytes = scratch_bytes),
        .batching = STITCH_BATCH_BROADCAST_ALL,
        .samples = STITCH_SAMPLES(SAMPLE_WITH(last_axis, "f32[3,137]"), SAMPLE("f32[70000]"),
                                  SAMPLE_WITH(first_axis_i64, "f32[5,37]")));
