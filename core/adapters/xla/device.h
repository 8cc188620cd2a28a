/* What the handlers of one manifest share on one device, and the few things that the adapter itself
 * does there. */
#ifndef STITCH_ADAPTERS_XLA_DEVICE_H
#define STITCH_ADAPTERS_XLA_DEVICE_H

#include "adapters/xla/workers.h"
#include "base/lock.h"

typedef struct stitch__xla_device {
  const stitch_allocator *allocator;
  bool is_cuda;
  int32_t ordinal, threads;
  stitch__xla_workers *workers;
  stitch__lock scratch_lock;
  /* Declared here, since this folder is also built without the toolkit. */
  struct {
    int (*allocate)(unsigned long long *out_address, size_t bytes);
    int (*free)(unsigned long long address);
    int (*copy)(unsigned long long to, unsigned long long from, size_t bytes, void *stream);
    int (*exchange_capture_mode)(int *mode);
  } cuda;
} stitch__xla_device;

/* `allocator` is kept. */
stitch_status stitch__xla_device_open(const stitch_allocator *allocator,
                                      const stitch_device_info *info,
                                      stitch__xla_device **out_device, stitch_error *error);
void stitch__xla_device_close(stitch__xla_device *device);

/* Between these two, this thread may allocate and free while it captures a stream. */
int stitch__xla_relax_capture(const stitch__xla_device *device);
void stitch__xla_restore_capture(const stitch__xla_device *device, int mode);

stitch_status stitch__xla_copy(const stitch__xla_device *device, void *to, const void *from,
                               size_t bytes, void *stream, stitch_error *error);

/* The scratch memory of one call site, empty when zeroed. A graph that was captured with a block
 * may run at any later time, so blocks are reused by their site and freed only with it. */
typedef struct stitch__xla_scratch {
  struct stitch__xla_block *blocks;
} stitch__xla_scratch;

stitch_status stitch__xla_scratch_take(stitch__xla_device *device, stitch__xla_scratch *scratch,
                                       size_t bytes, size_t alignment, void **out_memory,
                                       stitch_error *error);
/* False if the memory is not taken from there. */
bool stitch__xla_scratch_return(stitch__xla_device *device, stitch__xla_scratch *scratch,
                                void *memory);
void stitch__xla_scratch_free(stitch__xla_device *device, stitch__xla_scratch *scratch);

#endif
