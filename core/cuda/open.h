/* The CUDA back end. */
#ifndef STITCH_CUDA_OPEN_H
#define STITCH_CUDA_OPEN_H

#include "record/backend.h"

/* An `ordinal` of -1 means that of the host's context. `options` is complete, and its allocators
 * are checked. STITCH_NOT_FOUND says that there is no driver or no such GPU. */
stitch_status stitch__cuda_open(int ordinal, const stitch_device_options *options,
                                stitch_device **out_device, stitch_error *error);

#endif
