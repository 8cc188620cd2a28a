/* The public face of a device. */
#include "exec/device.h"
#include "base/status.h"
#include "cpu/cpu.h"
#include "cuda/open.h"
#include "record/attachment.h"

const char *stitch_version(void) {
  return PACKAGE_VERSION;
}

/* The ordinal in "cuda" or "cuda:N", or -1. */
static int cuda_ordinal(const char *name) {
  if (!strcmp(name, "cuda")) return 0;
  if (strncmp(name, "cuda:", strlen("cuda:")) != 0) return -1;
  const char *digits = name + strlen("cuda:");
  size_t length = strlen(digits);
  if (!length || length > 6 || strspn(digits, "0123456789") != length) return -1;
  int ordinal = 0;
  for (; *digits; digits++)
    ordinal = ordinal * 10 + (*digits - '0');
  return ordinal;
}

static stitch_status open_named(const char *name, const stitch_device_options *options,
                                stitch_device **out_device, stitch_error *error) {
  /* A context knows its own device, so only an ordinal that is spelt out is compared with it. */
  bool any_ordinal = options->cuda_context && (!name || !strcmp(name, "cuda"));
  if (any_ordinal) return stitch__cuda_open(-1, options, out_device, error);
  if (!name) {
    stitch_status status = stitch__cuda_open(0, options, out_device, error);
    return status == STITCH_NOT_FOUND ? stitch__cpu_open(options, out_device, error) : status;
  }
  if (!strcmp(name, "cpu")) return stitch__cpu_open(options, out_device, error);
  if (cuda_ordinal(name) >= 0)
    return stitch__cuda_open(cuda_ordinal(name), options, out_device, error);
  return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                      "unknown device \"%s\"; expected cpu, cuda or cuda:N", name);
}

stitch_status stitch_device_open(const char *name, const stitch_device_options *options,
                                 stitch_device **out_device, stitch_error *error) {
  STITCH__REQUIRE(out_device, error);
  stitch_error unwanted;
  stitch_device_options complete;
  STITCH__TRY(stitch__read_options(&complete, sizeof complete, options, error));
  STITCH__TRY(stitch__check_allocator(&complete.allocator, error));
  STITCH__TRY(stitch__check_allocator(&complete.buffer_allocator, error));
  stitch_device *device;
  STITCH__TRY(open_named(name, &complete, &device, error ? error : &unwanted));
  device->buffer_allocator = complete.buffer_allocator;
  device->refs = 1;
  *out_device = device;
  return STITCH_OK;
}

void stitch_device_release(stitch_device *device) {
  if (!device) return;
  stitch__device_collect(device);
  if (!stitch__unref(&device->refs)) return;
  stitch__thread_state saved;
  bool entered = stitch__enter_to_release(device, &saved);
  stitch__close_attachments(device);
  if (entered) stitch__device_leave(device, &saved);
  device->ops->close(device);
}

const stitch_device_info *stitch_device_describe(const stitch_device *device) {
  return device ? &device->info : NULL;
}

static stitch_status allocate_buffer(stitch_device *device, size_t bytes, void **out_buffer,
                                     stitch_error *error) {
  if (!device->buffer_allocator.allocate)
    return device->ops->allocate(device, bytes, out_buffer, error);
  void *buffer =
      stitch__allocate_aligned(&device->buffer_allocator, bytes, STITCH__BUFFER_ALIGNMENT);
  if (!buffer)
    return STITCH__FAIL(error, STITCH_OUT_OF_MEMORY, "the host's allocator refused %zu bytes",
                        bytes);
  if ((uintptr_t)buffer % STITCH__BUFFER_ALIGNMENT) {
    stitch__free(&device->buffer_allocator, buffer);
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                        "the host's allocator ignored the alignment of %d bytes",
                        STITCH__BUFFER_ALIGNMENT);
  }
  *out_buffer = buffer;
  return STITCH_OK;
}

stitch_status stitch_device_allocate(stitch_device *device, size_t bytes, void **out_buffer,
                                     stitch_error *error) {
  STITCH__REQUIRE(device, error);
  STITCH__REQUIRE(out_buffer, error);
  stitch_error unwanted;
  if (!error) error = &unwanted;
  stitch__thread_state saved;
  STITCH__TRY(stitch__device_enter(device, &saved, error));
  stitch_status status = allocate_buffer(device, STITCH__MAX(bytes, (size_t)1), out_buffer, error);
  stitch__device_leave(device, &saved);
  return status;
}

void stitch_device_free(stitch_device *device, void *buffer) {
  if (!device || !buffer) return;
  stitch__thread_state saved;
  bool entered = stitch__enter_to_release(device, &saved);
  if (device->buffer_allocator.free)
    stitch__free(&device->buffer_allocator, buffer);
  else
    device->ops->free(device, buffer);
  if (entered) stitch__device_leave(device, &saved);
}

stitch_status stitch_device_copy(stitch_device *device, void *to, const void *from, size_t bytes,
                                 stitch_error *error) {
  STITCH__REQUIRE(device, error);
  if (!bytes || to == from) return STITCH_OK;
  STITCH__REQUIRE(to, error);
  STITCH__REQUIRE(from, error);
  stitch_error unwanted;
  if (!error) error = &unwanted;
  stitch__thread_state saved;
  STITCH__TRY(stitch__device_enter(device, &saved, error));
  stitch_status status = device->ops->copy(device, to, from, bytes, error);
  stitch__device_leave(device, &saved);
  return status;
}
