/* A device: its memory and its code, whichever back end it has. */
#ifndef STITCH_RECORD_DEVICE_H
#define STITCH_RECORD_DEVICE_H

#include "base/lock.h"
#include "record/site.h"

/* What `enter` changed on this thread, for `leave` to restore. */
typedef struct stitch__thread_state {
  int capture_mode;
  bool pushed_context;
} stitch__thread_state;

/* `error` is never NULL. All but `close` run between `enter` and `leave`. */
typedef struct stitch__device_ops {
  void (*close)(stitch_device *device); /* frees the device */
  stitch_status (*allocate)(stitch_device *device, size_t bytes, void **out_buffer,
                            stitch_error *error);
  void (*free)(stitch_device *device, void *buffer);
  stitch_status (*copy)(stitch_device *device, void *to, const void *from, size_t bytes,
                        stitch_error *error);

  /* The rest is NULL for the CPU. */

  /* With no `error` it is for a release, and gets in even if the device is broken. */
  stitch_status (*enter)(stitch_device *device, stitch__thread_state *out_saved,
                         stitch_error *error);
  void (*leave)(stitch_device *device, const stitch__thread_state *saved);
  /* Checks a kernel launch, and finds its function and the exact size of its arguments. The
   * command may own a reference after a failure too. */
  stitch_status (*resolve_kernel)(const stitch__site *site, const stitch_kernel *kernel,
                                  stitch__command *command, stitch_error *error);
  const void *copy_image; /* has the kernel of record/copy.h */
  void (*unload_code)(struct stitch__attachment *attachment);
  /* Lets go of what hosts' graphs no longer need. */
  void (*collect)(stitch_device *device);
} stitch__device_ops;

/* The start of each back end's own device. */
struct stitch_device {
  const stitch__device_ops *ops;
  const struct stitch__backend *backend;
  stitch_device_info info;
  stitch_allocator allocator;
  /* The back end fills the members above, and leaves those below zero. */
  stitch_allocator buffer_allocator;
  stitch__refs refs;
  stitch__lock lock; /* guards the attachments */
  struct stitch__attachment *attachments;
};

/* A release can neither report a failure nor be repeated, so it gets a second try at entering. It
 * goes ahead whatever the answer, which says whether it must leave afterwards. */
static inline bool stitch__enter_to_release(stitch_device *device,
                                            stitch__thread_state *out_saved) {
  for (int tries = 0; device->ops->enter && tries < 2; tries++)
    if (device->ops->enter(device, out_saved, NULL) == STITCH_OK) return true;
  return false;
}

#endif
