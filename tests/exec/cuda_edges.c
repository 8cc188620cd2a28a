/* What the driver is told of a graph, and what is read back from a captured one. */
#include "tests/exec/rig.h"

/* y = concat(x + 1, x + 1, ...), where each sum is a call of its own. */
static stitch_executable *compile_join(fixture *f, size_t count) {
  enum { MOST = 400 };
  static char names[MOST][8];
  const char *operands[MOST + 1] = {0};
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[1]", 0);
  for (size_t i = 0; i < count; i++) {
    snprintf(names[i], sizeof names[i], "v%u", (unsigned)i % MOST);
    add_call(program, "t.mix_recorded", "x", NULL, operands[i] = names[i]);
  }
  OK(stitch_program_add_call(program, STITCH_CALL("math.concat", operands, STITCH_NAMES("y")),
                             &last_error));
  add_output(program, "y");
  return compile(f, program, 0);
}

ON_DEVICE("cuda", cuda_edges, many_calls_that_feed_many_commands_need_few_dependencies) {
  for (size_t count = 4; count <= 400; count *= 10) {
    stitch_executable *exe = compile_join(f, count);
    DLTensor *y = counting(f, (int64_t)count, 0);
    bind_both(exe, counting(f, 1, 41), y);
    if (stand_in(f)) stand_in(f)->reset_counts();
    run(exe);
    if (stand_in(f)) cr_assert_eq(stand_in(f)->dependencies(), 3 * count);
    const uint32_t *values = tensor_read(f, y);
    for (size_t i = 0; i < count; i++)
      cr_assert_eq(values[i], 42);
    stitch_executable_release(exe);
  }
}

ON_DEVICE("cuda", cuda_edges, a_captured_node_that_names_no_function_is_still_patched) {
  stitch_executable *exe = compile_one(f, "t.mix_captured", 0);
  for (uint32_t round = 0; round < 3; round++) {
    DLTensor *y = counting(f, 5, 0);
    bind_both(exe, counting(f, 5, round), y);
    run(exe);
    expect_counting(f, y, round + 1);
  }
  cr_assert_eq(stats_of(exe).rebuilds, 0);
  if (stand_in(f) && stitch_device_describe(f->device)->compute_capability >= 90)
    cr_assert_eq(stand_in(f)->calls("cuKernelGetFunction"), 3);
  stitch_executable_release(exe);
}
