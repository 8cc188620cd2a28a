/* The ways into a CUDA graph, and launch attributes. */
#include "tests/exec/rig.h"

#include <cuda.h>
#include <stdlib.h>

#define ON_CUDA(name) ON_DEVICE("cuda", cuda_entries, name)

ON_CUDA(each_call_says_how_it_entered) {
  static const struct {
    const char *handler;
    stitch_entry entry;
    const char *reason;
  } calls[] = {{"t.mix_recorded", STITCH_ENTRY_RECORDED, "record hook"},
               {"t.mix_captured", STITCH_ENTRY_CAPTURED, "is capturable"},
               {"t.mix_asking", STITCH_ENTRY_CAPTURED, "asked for capture"},
               {"t.mix_split", STITCH_ENTRY_SPLIT, "not capturable"},
               {"t.mix_host", STITCH_ENTRY_HOST, "only a CPU"}};
  const char *const *names = STITCH_NAMES("x", "a", "b", "c", "d", "y");
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[5]", 0);
  for (size_t i = 0; i < 5; i++)
    add_call(program, calls[i].handler, names[i], NULL, names[i + 1]);
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *y = counting(f, 5, 0);
  bind_both(exe, counting(f, 5, 0), y);
  run(exe);
  expect_counting(f, y, 5);
  for (size_t i = 0; i < 5; i++) {
    stitch_entry entry;
    const char *reason;
    OK(stitch_executable_explain(exe, i, &entry, &reason, &last_error));
    cr_assert(entry == calls[i].entry && strstr(reason, calls[i].reason), "%s: %s",
              calls[i].handler, reason);
  }
  stitch_stats stats = stats_of(exe);
  cr_assert(stats.graphs == 2 && stats.child_graphs == 2 && stats.nodes == 6);
  stitch_executable_release(exe);
}

ON_CUDA(a_strict_executable_refuses_every_fallback) {
  for (const char *const *handler = STITCH_NAMES("t.mix_captured", "t.mix_split", "t.mix_host");
       *handler; handler++) {
    stitch_program *program = new_program(f);
    add_input(program, "x", "u32[5]", 0);
    add_call(program, *handler, "x", NULL, "y");
    stitch_executable *exe;
    FAILS(stitch_executable_create(program, f->device,
                                   STITCH_STRUCT(stitch_executable_options, STITCH_STRICT), &exe,
                                   &last_error),
          STITCH_UNSUPPORTED, "strict", *handler);
    stitch_program_release(program);
  }
  stitch_executable *exe = compile_one(f, "t.mix_asking", STITCH_STRICT);
  bind_both(exe, counting(f, 5, 0), counting(f, 5, 0));
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_UNSUPPORTED, "strict",
        "asked for capture");
  stitch_executable_release(exe);
}

ON_CUDA(a_handler_that_waits_under_capture_is_named_and_nothing_runs) {
  stitch_program *program = new_program(f);
  add_input(program, "state", "u32[4]", STITCH_MUTATED);
  for (int i = 0; i < 5; i++) {
    if (i == 2)
      OK(stitch_program_add_call(
          program, STITCH_CALL("t.liar", STITCH_NAMES("state"), STITCH_NAMES("y")), &last_error));
    else
      add_call(program, "t.bump_captured", "state", NULL, NULL);
  }
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *state = counting(f, 4, 0);
  bind_both(exe, state, NULL);
  for (int attempt = 0; attempt < 2; attempt++)
    FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_UNSUPPORTED, "call 2 (t.liar)",
          "capturable");
  expect_counting(f, state, 0);
  OK(stitch_invoke(f->registry, f->device, "t.bump_captured", STITCH_TENSORS(state), NULL, NULL,
                   &last_error));
  expect_counting(f, state, 1);
  stitch_executable_release(exe);
}

ON_CUDA(a_refused_patch_rebuilds_with_its_reason) {
  if (!stand_in(f)) cr_skip_test("needs the stand-in driver, to make a call fail");
  stitch_executable *exe = compile_one(f, "t.mix_recorded", 0);
  DLTensor *y = counting(f, 5, 0);
  bind_both(exe, counting(f, 5, 0), y);
  run(exe);
  stand_in(f)->fail_call("cuGraphExecKernelNodeSetParams", 1, CUDA_ERROR_INVALID_VALUE);
  set_k(exe, 4);
  run(exe);
  expect_counting(f, y, 4);
  stitch_stats stats = stats_of(exe);
  cr_assert(stats.rebuilds == 1 && strstr(stats.rebuild_reason, "call 0") &&
            strstr(stats.rebuild_reason, "refused"));
  stitch_executable_release(exe);
}

ON_CUDA(a_poll_or_the_next_launch_reports_a_failed_kernel) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[1]", 0);
  OK(stitch_program_add_call(program, STITCH_CALL("t.check", STITCH_NAMES("x")), &last_error));
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *x = counting(f, 1, 123);
  bind_both(exe, x, NULL);
  OK(stitch_executable_launch(exe, NULL, &last_error));
  tensor_read(f, x); /* waits for the stream */
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_OUT_OF_RANGE, "earlier launch",
        "t.check", "123", "100");
  OK(stitch_executable_launch(exe, NULL, &last_error));
  stitch_status status = STITCH_OK;
  for (bool finished = false; !finished && status == STITCH_OK;)
    status = stitch_executable_poll(exe, &finished, &last_error);
  cr_assert_eq(status, STITCH_OUT_OF_RANGE);
  OK(stitch_executable_wait(exe, &last_error));
  stitch_executable_release(exe);
}

/* Runs t.launch with one attribute, eagerly and in a graph. */
static stitch_status launch_with(fixture *f, stitch_attr attr) {
  const stitch_attr attrs[] = {attr, {0}};
  DLTensor *eager = counting(f, 4, 9), *y = counting(f, 4, 9);
  stitch_status status = stitch_invoke(f->registry, f->device, "t.launch", NULL,
                                       STITCH_TENSORS(eager), attrs, &last_error);
  if (status != STITCH_OK) return status;
  stitch_program *program = new_program(f);
  OK(stitch_program_add_call(
      program, STITCH_CALL("t.launch", NULL, STITCH_NAMES("y"), attrs, STITCH_NAMES("u32[4]")),
      &last_error));
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, STITCH_STRICT);
  for (int round = 0; round < 2; round++, y = counting(f, 4, 9)) {
    bind_both(exe, NULL, y);
    run(exe);
    expect_counting(f, y, 1);
  }
  expect_counting(f, eager, 1);
  stitch_executable_release(exe);
  return STITCH_OK;
}

ON_CUDA(launch_attributes_work_or_are_explained) {
  const stitch_device_info *info = stitch_device_describe(f->device);
  OK(launch_with(f, (stitch_attr)STITCH_INT("shared", 80 << 10)));
  if (info->driver_version >= 12040) OK(launch_with(f, (stitch_attr)STITCH_INT("cooperative", 1)));
  FAILS(launch_with(f, (stitch_attr)STITCH_INT("shared", 1 << 20)), STITCH_UNSUPPORTED, "1048576",
        "shared memory", info->name);
  FAILS(launch_with(f, (stitch_attr)STITCH_STRING("kernel", "absent")), STITCH_NOT_FOUND,
        "kernel absent");
  if (info->driver_version >= 12040)
    FAILS(launch_with(f, (stitch_attr)STITCH_STRING("kernel", "mix")), STITCH_INVALID_ARGUMENT,
          "16 bytes of arguments, expected 56");
  if (info->compute_capability < 90) return;
  OK(launch_with(f, (stitch_attr)STITCH_INT("cluster", 2)));
  FAILS(launch_with(f, (stitch_attr)STITCH_INT("cluster", 3)), STITCH_INVALID_ARGUMENT,
        "cluster 3x1x1", "grid 4x1x1");
}

ON_CUDA(a_changed_launch_attribute_rebuilds_once_for_each_form) {
  if (stitch_device_describe(f->device)->driver_version < 12040) cr_skip_test("needs driver 12.4");
  stitch_program *program = new_program(f);
  OK(stitch_program_add_call(program,
                             STITCH_CALL("t.launch", NULL, STITCH_NAMES("y"),
                                         STITCH_VALUES(STITCH_PARAM("cooperative", "k")),
                                         STITCH_NAMES("u32[4]")),
                             &last_error));
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  for (int round = 0; round < 6; round++) {
    DLTensor *y = counting(f, 4, 9);
    bind_both(exe, NULL, y);
    set_k(exe, round % 2);
    run(exe);
    expect_counting(f, y, 1);
  }
  cr_assert(stats_of(exe).rebuilds == 1 &&
            strstr(stats_of(exe).rebuild_reason, "launch attributes"));
  stitch_executable_release(exe);
}

Test(cuda_entries, an_older_card_and_driver_work_and_say_what_they_lack) {
  setenv("CUDASIM_CAPABILITY", "8.0", 1);
  setenv("CUDASIM_DRIVER_VERSION", "12.0", 1);
  if (!cudasim_find()) cr_skip_test("needs the stand-in driver, to pose as another card");
  fixture f;
  fixture_open(&f, "cuda", fixture_plugins);
  cr_assert_eq(stitch_device_describe(f.device)->driver_version, 12000);
  OK(launch_with(&f, (stitch_attr)STITCH_INT("shared", 80 << 10)));
  FAILS(launch_with(&f, (stitch_attr)STITCH_INT("cluster", 2)), STITCH_UNSUPPORTED, "sm_90",
        "sm_80");
  fixture_close(&f);
}

ON_CUDA(code_that_the_driver_cannot_load_is_explained) {
  if (!stand_in(f)) cr_skip_test("needs the stand-in driver, to make a call fail");
  stitch_executable *exe = compile_one(f, "t.mix_recorded", 0);
  bind_both(exe, counting(f, 5, 0), counting(f, 5, 0));
  stand_in(f)->fail_call("cuModuleLoadData", 1, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INCOMPATIBLE, "kernel mix",
        "sm_90", "update the driver");
  stitch_executable_release(exe);
}
