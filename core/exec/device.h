/* Using a device from inside the library. */
#ifndef STITCH_EXEC_DEVICE_H
#define STITCH_EXEC_DEVICE_H

#include "record/backend.h"

static inline stitch_status
stitch__device_enter(stitch_device *device, stitch__thread_state *out_saved, stitch_error *error) {
  return device->ops->enter ? device->ops->enter(device, out_saved, error) : STITCH_OK;
}

static inline void stitch__device_leave(stitch_device *device, const stitch__thread_state *saved) {
  if (device->ops->leave) device->ops->leave(device, saved);
}

static inline void stitch__device_collect(stitch_device *device) {
  if (device->ops->collect) device->ops->collect(device);
}

#endif
