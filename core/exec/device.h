/* Using a device from inside the library. */
#ifndef STITCH_EXEC_DEVICE_H
#define STITCH_EXEC_DEVICE_H

#include "record/backend.h"

static inline stitch_status stitch__device_enter(stitch_device *device, stitch__visit *out_visit,
                                                 stitch_error *error) {
  return device->backend->enter ? device->backend->enter(device, out_visit, error) : STITCH_OK;
}

static inline void stitch__device_leave(stitch_device *device, const stitch__visit *visit) {
  if (device->backend->leave) device->backend->leave(device, visit);
}

static inline void stitch__device_collect(stitch_device *device) {
  if (device->backend->collect) device->backend->collect(device);
}

#endif
