/* What is left after a refusal, and after a release. */
#include "tests/exec/rig.h"

ON_DEVICE("cpu", recovery, a_program_that_gave_no_executable_can_still_be_edited) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  OK(stitch_program_add_call(program, STITCH_CALL("t.liar", STITCH_NAMES("x"), STITCH_NAMES("y")),
                             &last_error));
  stitch_executable *exe;
  FAILS(stitch_executable_create(program, f->device, NULL, &exe, &last_error), STITCH_UNSUPPORTED,
        "no CPU implementation");
  add_output(program, "y");
  stitch_program_release(program);
}

ON_DEVICE("cuda", recovery, a_failed_second_executable_leaves_the_program_frozen_cuda) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, "t.mix_host", "x", NULL, "y");
  stitch_executable *exe, *strict;
  OK(stitch_executable_create(program, f->device, NULL, &exe, &last_error));
  FAILS(stitch_executable_create(program, f->device,
                                 STITCH_STRUCT(stitch_executable_options, STITCH_STRICT), &strict,
                                 &last_error),
        STITCH_UNSUPPORTED, "strict");
  FAILS(stitch_program_add_output(program, "y", &last_error), STITCH_INVALID_ARGUMENT,
        "cannot be edited");
  stitch_executable_release(exe);
  stitch_program_release(program);
}

static void refuse_a_size_and_go_back(fixture *f, const char *handler) {
  stitch_executable *exe = compile_one(f, handler, STITCH_STRICT);
  bind_both(exe, counting(f, 8, 0), counting(f, 8, 0));
  run(exe);
  bind_both(exe, counting(f, 3, 0), counting(f, 3, 0));
  for (int i = 0; i < 2; i++)
    FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_UNSUPPORTED, "strict", handler);
  DLTensor *y = counting(f, 8, 0);
  bind_both(exe, counting(f, 8, 10), y);
  run(exe);
  expect_counting(f, y, 11);
  cr_assert_eq(stats_of(exe).rebuilds, 0);
  stitch_executable_release(exe);
}

ON_BOTH(recovery, a_strict_executable_goes_on_after_refusing_a_size) {
  refuse_a_size_and_go_back(f, "t.mix_staged");
  if (f->is_cuda) refuse_a_size_and_go_back(f, "t.mix_asking");
}

ON_BOTH(recovery, the_last_executable_of_a_registry_closes_its_plugins) {
  stitch_executable *exe = compile_one(f, "t.mix_recorded", 0);
  stitch_registry_release(f->registry);
  f->registry = NULL;
  cr_assert_eq(handlers_seen.live_devices, 1);
  stitch_executable_release(exe);
  cr_assert_eq(handlers_seen.live_devices, 0);
}
