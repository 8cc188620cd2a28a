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

stitch_status nn_fail_index(const char *name, int64_t element, int64_t index, int64_t limit,
                            const char *limit_name, stitch_error *error) {
  return stitch_fail(error, STITCH_OUT_OF_RANGE,
                     "%s[%" PRId64 "] is %" PRId64 ", expected at least 0 and less than %" PRId64
                     " (%s)",
                     name, element, index, limit, limit_name);
}
