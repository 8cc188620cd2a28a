/* Very many launches, each with other addresses, sizes and parameters, hold memory flat. */
#include "tests/exec/rig.h"

#include <malloc.h>
#include <stdlib.h>

enum { MOST_ELEMENTS = 16, OFFSETS = 1009, CHECKS = 10, SLACK = 2 };

static _Atomic size_t live_bytes;

static void *allocate_measured(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory;
  if (posix_memalign(&memory, alignment, bytes)) return NULL;
  live_bytes += malloc_usable_size(memory);
  return memory;
}

static void free_measured(void *user, void *memory) {
  (void)user;
  live_bytes -= malloc_usable_size(memory);
  free(memory);
}

static size_t driver_objects(const fixture *f) {
  size_t count = 0;
  for (int kind = 0; stand_in(f) && kind < CUDASIM_OBJECT_KINDS; kind++)
    count += stand_in(f)->live(kind);
  return count;
}

static void measure_from_now(fixture *f) {
  stitch_allocator measured = {allocate_measured, free_measured};
  fixture_close(f);
  OK(stitch_device_open(f->is_cuda ? "cuda" : "cpu",
                        STITCH_STRUCT(stitch_device_options, .threads = 1, .allocator = measured),
                        &f->device, &last_error));
  OK(stitch_registry_open(STITCH_STRUCT(stitch_registry_options, STITCH_NAMES(NULL),
                                        fixture_plugins, .allocator = measured),
                          &f->registry, &last_error));
}

/* Each stretch ends with a wait. What is held then must not grow after the first. */
static void endure(fixture *f, long launches) {
  const char *wanted = getenv("STITCH_TEST_LAUNCHES");
  if (wanted) launches = strtol(wanted, NULL, 10);
  measure_from_now(f);
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, "t.mix_asking", "x", NULL, "a"); /* rebuilds, as it changes its form */
  add_call(program, f->is_cuda ? "t.mix_host" : "t.mix_staged", "a", NULL, "b");
  add_call(program, "t.mix_updated", "b", NULL, "y");
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *x = counting(f, OFFSETS + MOST_ELEMENTS, 0), *y = counting(f, MOST_ELEMENTS, 0);

  size_t first_bytes = 0, first_objects = 0;
  uint64_t seed = 1;
  for (int check = 0; check < CHECKS; check++) {
    uint32_t offset = 0, k = 0;
    for (long i = 0; i < launches / CHECKS; i++) {
      if (i % 2 == 0) x->shape[0] = y->shape[0] = random_below(&seed, MOST_ELEMENTS + 1);
      if (i + 1 == launches / CHECKS) x->shape[0] = y->shape[0] = MOST_ELEMENTS;
      x->byte_offset = sizeof(uint32_t) * (offset = random_below(&seed, OFFSETS));
      bind_both(exe, x, y);
      set_k(exe, k = random_below(&seed, 1000));
      OK(stitch_executable_launch(exe, NULL, &last_error));
      if (i % 64 == 63) OK(stitch_executable_wait(exe, &last_error));
    }
    OK(stitch_executable_wait(exe, &last_error));
    expect_counting(f, y, offset + 3 * k);
    if (!check) first_bytes = live_bytes, first_objects = driver_objects(f);
    cr_assert_leq(live_bytes, first_bytes + first_bytes / 20, "%zu bytes grew to %zu", first_bytes,
                  (size_t)live_bytes);
    cr_assert_leq(driver_objects(f), first_objects + SLACK);
  }
  cr_log_info("%ld launches: from %zu to %zu bytes", launches, first_bytes, (size_t)live_bytes);
  stitch_executable_release(exe);
}

ON_DEVICE("cpu", endurance, a_million_changing_launches_hold_memory_flat_cpu) {
  endure(f, 1000000);
}

ON_DEVICE("cuda", endurance, thousands_of_changing_launches_hold_memory_flat_cuda) {
  endure(f, 2000);
}
