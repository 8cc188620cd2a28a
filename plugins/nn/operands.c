/* Reads and checks the tensors of a call. */
#include "nn.h"

void *nn_data(const DLTensor *tensor) {
  return tensor ? tensor->data : NULL;
}

static stitch_dtype dtype_of(const DLTensor *tensor) {
  return tensor ? stitch_dtype_from_dlpack(tensor->dtype) : 0;
}

struct floats nn_floats(const DLTensor *tensor) {
  return (struct floats){nn_data(tensor), dtype_of(tensor)};
}

struct indices nn_indices(const DLTensor *tensor) {
  return (struct indices){nn_data(tensor), dtype_of(tensor)};
}

int64_t nn_leading(const DLTensor *tensor, int trailing) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->ndim - trailing; axis++)
    count *= tensor->shape[axis];
  return count;
}

stitch_status nn_expect_shape(const DLTensor *tensor, const char *name, int rank,
                              const int64_t *shape, const char *why, stitch_error *error) {
  if (!tensor || same_shape(tensor, &(DLTensor){.ndim = rank, .shape = (int64_t *)shape}))
    return STITCH_OK;
  return stitch_fail(error, STITCH_TYPE_MISMATCH, "%s has the shape %s, expected %s %s", name,
                     shape_text(tensor->ndim, tensor->shape).text, shape_text(rank, shape).text,
                     why);
}

stitch_status nn_expect_cotangent(const stitch_call *call, const stitch_type *result,
                                  stitch_error *error) {
  const DLTensor *const *last = call->operands + call->operand_count - 2;
  const char *why = "as the forward call gives";
  stitch_status status = nn_expect_shape(last[0], "y", result->rank, result->shape, why, error);
  return status ? status : nn_expect_shape(last[1], "dy", result->rank, result->shape, why, error);
}

stitch_status nn_fail_index(const char *name, int64_t element, int64_t index, int64_t limit,
                            const char *limit_name, stitch_error *error) {
  return stitch_fail(error, STITCH_OUT_OF_RANGE,
                     "%s[%" PRId64 "] is %" PRId64 ", expected at least 0 and less than %" PRId64
                     " (%s)",
                     name, element, index, limit, limit_name);
}
