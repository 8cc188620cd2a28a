/* The CPU as a device. */
#include "base/status.h"
#include "cpu/cpu.h"

struct stitch__runner {
  stitch__work *work;
};

static void close_device(stitch_device *device) {
  stitch_allocator allocator = device->allocator;
  stitch__free(&allocator, device);
}

static stitch_status allocate_buffer(stitch_device *device, size_t bytes, void **out_buffer,
                                     stitch_error *error) {
  *out_buffer = stitch__allocate_aligned(&(stitch_allocator){0}, bytes, STITCH__BUFFER_ALIGNMENT);
  if (*out_buffer) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_OUT_OF_MEMORY, "%s: out of memory for a buffer of %zu bytes",
                      device->info.name, bytes);
}

static void free_buffer(stitch_device *device, void *buffer) {
  (void)device;
  stitch__free(&(stitch_allocator){0}, buffer);
}

static stitch_status copy_buffer(stitch_device *device, void *to, const void *from, size_t bytes,
                                 stitch_error *error) {
  (void)device, (void)error;
  if (bytes) memmove(to, from, bytes);
  return STITCH_OK;
}

static stitch_status open_runner(stitch__work *work, stitch__runner **out_runner,
                                 stitch_error *error) {
  *out_runner = STITCH__NEW(work->allocator, stitch__runner, 1);
  if (!*out_runner) return STITCH__NO_MEMORY(error);
  (*out_runner)->work = work;
  return STITCH_OK;
}

static void close_runner(stitch__runner *runner) {
  stitch__free(runner->work->allocator, runner);
}

static stitch_status build(stitch__runner *runner, stitch_error *error) {
  (void)error;
  stitch__work *work = runner->work;
  work->stats.graphs = 1;
  work->stats.nodes = 0;
  for (uint32_t site = 0; site < work->site_count; site++)
    work->stats.nodes += work->sites[site].command_count;
  return STITCH_OK;
}

static stitch_status patch(stitch__runner *runner, uint32_t site, stitch_error *error) {
  (void)runner, (void)site, (void)error;
  return STITCH_OK;
}

static stitch_status launch(stitch__runner *runner, void *stream, stitch_error *error) {
  (void)stream;
  const stitch__work *work = runner->work;
  for (uint32_t index = 0; index < work->site_count; index++) {
    const stitch__site *site = &work->sites[index];
    stitch_status status = stitch__commands_run(site->commands, site->command_count, error);
    if (status == STITCH_OK) continue;
    stitch__blame_site(work, index, error);
    return status;
  }
  return STITCH_OK;
}

static const stitch__backend backend = {.close = close_device,
                                        .allocate = allocate_buffer,
                                        .free = free_buffer,
                                        .copy = copy_buffer,
                                        .open_runner = open_runner,
                                        .close_runner = close_runner,
                                        .build = build,
                                        .patch = patch,
                                        .launch = launch};

stitch_status stitch__cpu_open(const stitch_device_options *options, stitch_device **out_device,
                               stitch_error *error) {
  stitch_device *device = STITCH__NEW(&options->allocator, stitch_device, 1);
  if (!device) return STITCH__NO_MEMORY(error);
  device->backend = &backend;
  device->allocator = options->allocator;
  device->info = (stitch_device_info){
      .size = sizeof device->info, .name = "cpu", .device = {kDLCPU, 0}, .threads = 1};
  *out_device = device;
  return STITCH_OK;
}
