/* A tensor in the host's memory, as the readers of tensor files give it. */
#ifndef TOOLS_COMMON_TENSOR_H
#define TOOLS_COMMON_TENSOR_H

#include "tools/common/in_file.h"

/* The data is compact, row-major, in the host's byte order and aligned to its element size. */
typedef struct host_tensor {
  stitch_type type;
  const void *data;
  size_t bytes;
  void *copy; /* what `data` points to, if the tensor owns that */
} host_tensor;

/* It does nothing to a zeroed one. */
void host_tensor_free(host_tensor *tensor);

/* How a file stores elements. */
enum { STORED_BIG_ENDIAN = 1 << 0, STORED_COLUMN_MAJOR = 1 << 1 };

/* For readers. From `offset` on, the file holds the whole of the type. */
stitch_status host_tensor_read(const in_file *file, size_t offset, const stitch_type *type,
                               unsigned layout, host_tensor *out_tensor, stitch_error *error);

size_t dtype_bytes(stitch_dtype dtype);
/* Fails for a negative size, and past the library's limit of 64 TiB. */
stitch_status type_bytes(const stitch_type *type, size_t *out_bytes, stitch_error *error);

/* Returned by value: printf("%s", type_text(&type).text) prints such as "f32[2,3]". */
typedef struct type_string {
  char text[200];
} type_string;

type_string type_text(const stitch_type *type);

/* Describes compact data on a device. It points into `type`, which must outlive it. */
static inline DLTensor dl_tensor(const stitch_type *type, const void *data, DLDevice device) {
  return (DLTensor){.data = (void *)data,
                    .device = device,
                    .ndim = type->rank,
                    .dtype = stitch_dtype_to_dlpack(type->dtype),
                    .shape = (int64_t *)type->shape};
}

#endif
