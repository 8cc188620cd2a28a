/* A struct whose `size` was forgotten is refused by each function that takes one. */
#include "tests/support/support.h"

#include <stddef.h>

#define REFUSED(call) FAILS(call, STITCH_INVALID_ARGUMENT, "`size`")

static bool never_written(void *user, const char *text, size_t length) {
  (void)user, (void)text, (void)length;
  cr_assert_fail("the program was written");
  return false;
}

/* The second is the size of a pointer to the struct. */
static const size_t wrong_sizes[] = {0, sizeof(void *)};

TEST_ON_BOTH(sizes, options_that_cover_no_member_are_refused) {
  stitch_program *program, *other;
  stitch_executable *executable;
  stitch_device *device;
  OK(stitch_program_create(f->registry, &program, &last_error));
  for (size_t i = 0; i < 2; i++) {
    const stitch_device_options threads = {wrong_sizes[i], .threads = 7};
    const stitch_executable_options eager = {wrong_sizes[i], .flags = STITCH_EAGER};
    const stitch_format_options old = {wrong_sizes[i], (stitch_target[]){{"math.neg", 1}, {0}}};
    REFUSED(stitch_device_open(f->is_cuda ? "cuda" : "cpu", &threads, &device, &last_error));
    REFUSED(stitch_executable_create(program, f->device, &eager, &executable, &last_error));
    REFUSED(stitch_program_parse(f->registry, "{\"stitch\": 1}", 13, &old, &other, &last_error));
    REFUSED(stitch_program_load(f->registry, "/dev/null", &old, &other, &last_error));
    REFUSED(stitch_program_write(program, never_written, NULL, &old, &last_error));
    REFUSED(stitch_program_save(program, "/dev/null", &old, &last_error));
  }
  stitch_program_release(program);
}

TEST_ON_BOTH(sizes, other_structs_with_no_size_are_refused) {
  stitch_registry *registry;
  stitch_program *program;
  stitch_executable *executable;
  REFUSED(stitch_registry_open(&(stitch_registry_options){0}, &registry, &last_error));
  OK(stitch_program_create(f->registry, &program, &last_error));
  OK(stitch_program_add_input(program, "x", "f32[]", 0, &last_error));
  const stitch_call_spec call = {0, "math.neg", STITCH_NAMES("x"), STITCH_NAMES("y")};
  cr_assert_eq(stitch_program_add_call(program, &call, NULL), STITCH_INVALID_ARGUMENT);
  REFUSED(stitch_program_item(program, STITCH_PART_INPUTS, 0, &(stitch_item){0}, &last_error));
  OK(stitch_executable_create(program, f->device, NULL, &executable, &last_error));
  REFUSED(stitch_executable_stats(executable, &(stitch_stats){0}, &last_error));
  stitch_executable_release(executable);
  stitch_program_release(program);
}

Test(sizes, members_past_the_size_of_an_older_host_count_as_zero) {
  stitch_device_options options;
  memset(&options, 0xff, sizeof options);
  options.size = offsetof(stitch_device_options, threads) + sizeof options.threads;
  options.threads = 3;
  stitch_device *device;
  OK(stitch_device_open("cpu", &options, &device, &last_error));
  cr_assert_eq(stitch_device_describe(device)->threads, 3);
  stitch_device_release(device);
}
