/* Safetensors files. A tensor is checked and read when it is asked for, so one that is unused takes
 * no memory, and does no harm if Stitch could not hold it. */
#ifndef TOOLS_COMMON_SAFETENSORS_H
#define TOOLS_COMMON_SAFETENSORS_H

#include "tools/common/tensor.h"

typedef struct safetensors safetensors;

stitch_status safetensors_open(const char *path, safetensors **out_file, stitch_error *error);
/* The bytes must outlive the result. */
stitch_status safetensors_parse(const void *bytes, size_t length, safetensors **out_file,
                                stitch_error *error);
void safetensors_close(safetensors *file);

/* These two are for a file that was opened by its path. The check fails if it was saved since. */
const char *safetensors_path(const safetensors *file);
stitch_status safetensors_check_current(const safetensors *file, stitch_error *error);

/* The names in the file's order: start with NULL, and get NULL after the last. */
const char *safetensors_next(const safetensors *file, const char *previous);
bool safetensors_has(const safetensors *file, const char *name);
/* Free the tensor with host_tensor_free. It may outlive the file. */
stitch_status safetensors_get(const safetensors *file, const char *name, host_tensor *out_tensor,
                              stitch_error *error);

#endif
