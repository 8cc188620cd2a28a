/* NumPy's .npy files: formats 1 to 3, either order of axes and of bytes, any rank up to ours. */
#ifndef TOOLS_COMMON_NPY_H
#define TOOLS_COMMON_NPY_H

#include "tools/common/tensor.h"

/* Free the tensor with host_tensor_free. `expected` serves only a file of raw bytes that does not
 * say which 8-bit float it holds. */
stitch_status npy_load(const char *path, stitch_dtype expected, host_tensor *out_tensor,
                       stitch_error *error);
stitch_status npy_read(const in_file *file, stitch_dtype expected, host_tensor *out_tensor,
                       stitch_error *error);

/* Writes the bytes that numpy.save would; the stream tells of a failure. NumPy lacks bf16 and the
 * 8-bit floats, so they become raw elements ("V2", "V1"). */
void npy_write(FILE *stream, const host_tensor *tensor);

#endif
