/* The CPU back end. */
#ifndef STITCH_CPU_CPU_H
#define STITCH_CPU_CPU_H

#include "record/backend.h"

/* `options` is complete, and its allocators are checked. */
stitch_status stitch__cpu_open(const stitch_device_options *options, stitch_device **out_device,
                               stitch_error *error);

#endif
