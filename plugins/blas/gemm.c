/* The shapes of a product. */
#include "gemm.h"

#include <limits.h>

#include "plugins/common/shape.h"

enum { TRANSPOSE_A, TRANSPOSE_B, ALPHA };

/* The size of an axis that is counted from the end, 1 being the last. Missing axes have size 1. */
static int64_t from_end(const DLTensor *tensor, int axis) {
  return axis <= tensor->ndim ? tensor->shape[tensor->ndim - axis] : 1;
}

static int64_t rows(const stitch_call *call, int operand) {
  return from_end(call->operands[operand], call->attrs[TRANSPOSE_A + operand].as.i ? 1 : 2);
}

static int64_t columns(const stitch_call *call, int operand) {
  return from_end(call->operands[operand], call->attrs[TRANSPOSE_A + operand].as.i ? 2 : 1);
}

static stitch_status broadcast_batch(const DLTensor *a, const DLTensor *b, stitch_type *c,
                                     stitch_error *error) {
  for (int axis = 3; axis <= c->rank; axis++) {
    const int64_t of_a = from_end(a, axis), of_b = from_end(b, axis);
    if (of_a != of_b && of_a != 1 && of_b != 1)
      return stitch_fail(error, STITCH_TYPE_MISMATCH,
                         "the batch axes %s and %s do not broadcast: sizes must be equal or 1",
                         shape_text(a->ndim - 2, a->shape).text,
                         shape_text(b->ndim - 2, b->shape).text);
    c->shape[c->rank - axis] = of_a == 1 ? of_b : of_a;
  }
  return STITCH_OK;
}

static stitch_status check_fits_int(const stitch_type *c, int64_t k, stitch_error *error) {
  double count = 1;
  for (int axis = 0; axis < c->rank - 2; axis++)
    count *= (double)c->shape[axis];
  if (count <= INT_MAX && k <= INT_MAX && c->shape[c->rank - 2] <= INT_MAX &&
      c->shape[c->rank - 1] <= INT_MAX)
    return STITCH_OK;
  return stitch_fail(error, STITCH_OUT_OF_RANGE,
                     "the result is %s and the inner size %" PRId64
                     ", but BLAS takes at most %d rows, columns, terms or matrices",
                     shape_text(c->rank, c->shape).text, k, INT_MAX);
}

stitch_status gemm_infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  const DLTensor *a = call->operands[0], *b = call->operands[1];
  if (columns(call, 0) != rows(call, 1))
    return stitch_fail(error, STITCH_TYPE_MISMATCH,
                       "after transposing, a has %" PRId64 " columns and b has %" PRId64
                       " rows, expected the same number",
                       columns(call, 0), rows(call, 1));
  stitch_type *c = &out_results[0];
  *c = (stitch_type){STITCH_F32, a->ndim > b->ndim ? a->ndim : b->ndim};
  c->shape[c->rank - 2] = rows(call, 0);
  c->shape[c->rank - 1] = columns(call, 1);
  const stitch_status status = broadcast_batch(a, b, c, error);
  return status == STITCH_OK ? check_fits_int(c, rows(call, 1), error) : status;
}

static factor factor_of(const stitch_call *call, int operand) {
  const DLTensor *tensor = call->operands[operand], *c = call->results[0];
  const int pitch = (int)from_end(tensor, 1);
  factor made = {tensor->data, call->attrs[TRANSPOSE_A + operand].as.i, pitch ? pitch : 1};
  for (int axis = c->ndim, kept = 0; axis > 2; axis--)
    if (from_end(c, axis) != 1)
      made.strides[kept++] = from_end(tensor, axis) == 1 ? 0 : tensor->strides[tensor->ndim - axis];
  return made;
}

gemm gemm_of(const stitch_call *call) {
  const DLTensor *c = call->results[0];
  gemm g = {factor_of(call, 0),
            factor_of(call, 1),
            c->data,
            .m = (int)rows(call, 0),
            .n = (int)columns(call, 1),
            .k = (int)rows(call, 1),
            .alpha = (float)call->attrs[ALPHA].as.f};
  for (int axis = 0; axis < c->ndim - 2; axis++)
    if (c->shape[axis] != 1) g.batch[g.batch_rank++] = c->shape[axis];
  if (stitch_elements(c)) g.count = (int)(stitch_elements(c) / g.m / g.n);
  return g;
}

const float *gemm_matrix(const gemm *g, const factor *f, int64_t element) {
  const float *matrix = f->data;
  for (int axis = g->batch_rank - 1; axis >= 0; element /= g->batch[axis--])
    matrix += element % g->batch[axis] * f->strides[axis];
  return matrix;
}
