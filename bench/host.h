/* What the benchmarks that embed Stitch share. Any failure ends the process. */
#ifndef BENCH_HOST_H
#define BENCH_HOST_H

#include <stdlib.h>
#include <stitch/stitch.h>

static stitch_error failure; /* pass it to the call inside MUST */

static inline void must(stitch_status status, const char *call) {
  if (status == STITCH_OK) return;
  fprintf(stderr, "%s: %s\n", call, failure.message);
  exit(1);
}
#define MUST(call) must(call, #call)

#define FLOATS(address, count)                                                                     \
  (&(DLTensor){(void *)(address), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){count}})

typedef struct value_name {
  char text[12];
} value_name;

/* Without snprintf, which would take as long as the call that is being added. */
static inline value_name name_of(uint32_t index) {
  value_name name = {"v"};
  for (char *digit = name.text + 1; index; index /= 10)
    *digit++ = (char)('0' + index % 10);
  return name;
}

static inline stitch_program *new_program(const stitch_plugin *plugin) {
  stitch_registry *registry;
  stitch_program *program;
  MUST(stitch_registry_open(STITCH_STRUCT(stitch_registry_options,
                                          .paths = (const char *const[]){NULL},
                                          .plugins = STITCH_LIST(stitch_plugin, plugin)),
                            &registry, &failure));
  MUST(stitch_program_create(registry, &program, &failure));
  stitch_registry_release(registry);
  return program;
}

/* For two threads. It takes over the program. */
static inline stitch_executable *compile(stitch_program *program, uint64_t flags) {
  stitch_device *device;
  stitch_executable *executable;
  MUST(stitch_device_open("cpu", STITCH_STRUCT(stitch_device_options, .threads = 2), &device,
                          &failure));
  MUST(stitch_executable_create(program, device,
                                STITCH_STRUCT(stitch_executable_options, .flags = flags),
                                &executable, &failure));
  stitch_device_release(device);
  stitch_program_release(program);
  return executable;
}

#endif
