/* Safetensors files, mapped. A tensor's dtype and shape are checked when it is asked for, so one
 * that Stitch could not hold does no harm while it is unused. */
#ifndef TOOLS_COMMON_SAFETENSORS_H
#define TOOLS_COMMON_SAFETENSORS_H

#include "tools/common/tensor.h"

typedef struct safetensors safetensors;

stitch_status safetensors_open(const char *path, safetensors **out_file, stitch_error *error);
/* The bytes must outlive the result. */
stitch_status safetensors_parse(const void *bytes, size_t length, safetensors **out_file,
                                stitch_error *error);
void safetensors_close(safetensors *file);

/* The names in the file's order: start with NULL, and get NULL after the last. */
const char *safetensors_next(const safetensors *file, const char *previous);
bool safetensors_has(const safetensors *file, const char *name);
/* Free the tensor with host_tensor_free. It is copied only if it is misaligned, and is valid until
 * the file is closed. */
stitch_status safetensors_get(const safetensors *file, const char *name, host_tensor *out_tensor,
                              stitch_error *error);

#endif
