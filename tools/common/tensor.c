#include "tools/common/tensor.h"
#include "tools/common/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensor files assume a little-endian host");

#define MAX_BYTES ((uint64_t)1 << 46)

size_t dtype_bytes(stitch_dtype dtype) {
  return stitch_dtype_to_dlpack(dtype).bits / 8U;
}

type_string type_text(const stitch_type *type) {
  type_string result;
  char *end = stpcpy(stpcpy(result.text, stitch_dtype_name(type->dtype)), "[");
  for (int axis = 0; axis < type->rank; axis++)
    end += sprintf(end, axis ? ",%" PRId64 : "%" PRId64, type->shape[axis]);
  stpcpy(end, "]");
  return result;
}

stitch_status type_bytes(const stitch_type *type, size_t *out_bytes, stitch_error *error) {
  uint64_t extent = dtype_bytes(type->dtype);
  bool is_empty = false;
  for (const int64_t *size = type->shape; size < type->shape + type->rank; size++) {
    is_empty |= *size == 0;
    if (*size < 0 || (*size && extent > MAX_BYTES / (uint64_t)*size))
      return FAILURE(error, STITCH_OUT_OF_RANGE, "%s %s", type_text(type).text,
                     *size < 0 ? "has a negative size" : "is larger than the limit of 64 TiB");
    if (*size) extent *= (uint64_t)*size;
  }
  *out_bytes = is_empty ? 0 : extent;
  return STITCH_OK;
}

/* Walks the result in order, and keeps the matching offset into the column-major source. */
static void transpose(const host_tensor *tensor, const unsigned char *from) {
  const stitch_type *type = &tensor->type;
  size_t element = dtype_bytes(type->dtype), strides[STITCH_MAX_RANK] = {element};
  for (int axis = 1; axis < type->rank; axis++)
    strides[axis] = strides[axis - 1] * (size_t)type->shape[axis - 1];

  int64_t index[STITCH_MAX_RANK] = {0};
  for (size_t to = 0, offset = 0; to < tensor->bytes; to += element) {
    memcpy((unsigned char *)tensor->copy + to, from + offset, element);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
      offset += strides[axis];
      if (++index[axis] < type->shape[axis]) break;
      offset -= strides[axis] * (size_t)index[axis];
      index[axis] = 0;
    }
  }
}

static void swap_bytes(const host_tensor *tensor) {
  /* The halves of a complex number keep their order. */
  bool is_complex = tensor->type.dtype & (STITCH_C64 | STITCH_C128);
  size_t width = dtype_bytes(tensor->type.dtype) / (is_complex ? 2 : 1);
  for (size_t at = 0; at < tensor->bytes; at += width) {
    unsigned char *low = (unsigned char *)tensor->copy + at, *high = low + width - 1;
    for (; low < high; low++, high--) {
      unsigned char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

stitch_status host_tensor_read(const in_file *file, size_t offset, const stitch_type *type,
                               unsigned layout, host_tensor *out_tensor, stitch_error *error) {
  host_tensor tensor = {.type = *type};
  RETURN_IF_FAILED(type_bytes(type, &tensor.bytes, error));
  RETURN_IF_FAILED(in_file_read(file, offset, tensor.bytes, &tensor.copy, error));
  if (layout & STORED_COLUMN_MAJOR && tensor.bytes) {
    void *stored = tensor.copy;
    int cause = posix_memalign(&tensor.copy, 64, tensor.bytes);
    if (!cause) transpose(&tensor, stored);
    free(stored);
    if (cause) return OUT_OF_MEMORY(error);
  }
  if (layout & STORED_BIG_ENDIAN) swap_bytes(&tensor);
  tensor.data = tensor.copy;
  *out_tensor = tensor;
  return STITCH_OK;
}

void host_tensor_free(host_tensor *tensor) {
  free(tensor->copy);
  *tensor = (host_tensor){0};
}
