/* One graph, launched again and again while buffers, sizes and parameters change. */
#include "tests/exec/rig.h"

static const char *const ways[] = {MIX_WAYS};

static const char *named(char name[64], const char *prefix, size_t index) {
  snprintf(name, 64, "%s%zu", prefix, index);
  return name;
}

static const char *handler_for(char name[64], const char *operation, size_t way) {
  snprintf(name, 64, "t.%s_%s", operation, ways[way]);
  return name;
}

ON_BOTH(replay, fresh_buffers_need_no_copy_and_no_rebuild) {
  stitch_executable *exe = compile_one(f, "t.mix_recorded", STITCH_STRICT);
  DLTensor *old[2] = {0};
  for (uint32_t round = 0; round < 3; round++) {
    DLTensor *x = counting(f, 40, round * 100), *y = counting(f, 40, 0);
    for (int i = 0; round && i < 2; i++)
      tensor_free(f, old[i]);
    bind_both(exe, old[0] = x, old[1] = y);
    run(exe);
    expect_counting(f, y, round * 100 + 1);
  }
  stitch_stats stats = stats_of(exe);
  cr_assert(stats.nodes == 1 && stats.graphs == 1 && stats.child_graphs == 0);
  cr_assert(stats.node_updates == 2 && stats.rebuilds == 0 && stats.arena_bytes == 0);
  if (stand_in(f)) cr_assert_eq(stand_in(f)->calls_with_prefix("cuGraphInstantiate"), 1);
  stitch_executable_release(exe);
}

ON_BOTH(replay, rebinding_one_input_of_many_patches_only_its_nodes) {
  enum { INPUTS = 50, CALLS = 10000, USES = CALLS / INPUTS };
  stitch_program *program = new_program(f);
  char a[64], b[64], result[64];
  for (size_t i = 0; i < INPUTS; i++)
    add_input(program, named(b, "x", i), "u32[1]", 0);
  for (size_t i = 0; i < CALLS; i++)
    add_call(program, "t.mix_recorded", i ? named(a, "h", i - 1) : "x0", named(b, "x", i % INPUTS),
             named(result, "h", i));
  add_output(program, result);
  stitch_executable *exe = compile(f, program, STITCH_STRICT);
  DLTensor *zero = counting(f, 1, 0), *y = counting(f, 1, 0);
  for (size_t i = 0; i < INPUTS; i++)
    OK(stitch_executable_bind_input(exe, i, zero, &last_error));
  bind_both(exe, NULL, y);
  run(exe);
  expect_counting(f, y, CALLS);

  DLTensor *two = counting(f, 1, 2);
  for (int round = 0; round < 2; round++) { /* the second time, nothing changes */
    int records = handlers_seen.records;
    if (stand_in(f)) stand_in(f)->reset_counts();
    OK(stitch_executable_bind_input(exe, 7, two, &last_error));
    run(exe);
    cr_assert_eq(handlers_seen.records - records, round ? 0 : USES);
    cr_assert_eq(stats_of(exe).node_updates, USES);
    if (stand_in(f)) {
      cr_assert_eq(stand_in(f)->calls("cuGraphLaunch"), 1);
      cr_assert_eq(stand_in(f)->calls_with_prefix("cuGraph"), round ? 1 : 1 + USES);
    }
    expect_counting(f, y, CALLS + USES * 6);
  }
  stitch_executable_release(exe);
}

ON_BOTH(replay, an_unchanged_launch_allocates_nothing) {
  static counting_allocator counts;
  count_allocations(f, &counts);
  stitch_executable *exe = compile_one(f, "t.mix_staged", 0);
  bind_both(exe, counting(f, 40, 0), counting(f, 40, 0));
  run(exe);
  long made = counts.made;
  uint64_t records = stats_of(exe).records;
  for (int i = 0; i < 100; i++)
    run(exe);
  cr_assert(made > 0 && counts.made == made);
  cr_assert_eq(stats_of(exe).records, records);
  stitch_executable_release(exe);
}

ON_BOTH(replay, each_mutation_happens_once_across_rebuilds_and_fallbacks) {
  stitch_program *program = new_program(f);
  char name[64];
  add_input(program, "x", "u32[n]", 0);
  add_input(program, "state", "u32[5]", STITCH_MUTATED);
  for (size_t way = 0; way < MIX_WAY_COUNT; way++)
    add_call(program, handler_for(name, "bump", way), "state", NULL, NULL);
  add_call(program, "t.mix_staged", "x", NULL, "unused");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *state = counting(f, 5, 0);
  OK(stitch_executable_bind_input(exe, 1, state, &last_error));
  for (uint32_t launches = 1; launches <= 6; launches++) {
    bind_both(exe, counting(f, 6 - launches, 0), NULL);
    OK(stitch_executable_prepare(exe, &last_error));
    run(exe);
    expect_counting(f, state, launches * MIX_WAY_COUNT);
  }
  cr_assert_geq(stats_of(exe).rebuilds, 1);
  stitch_executable_release(exe);
}

ON_BOTH(replay, one_change_at_a_time) {
  char name[64];
  for (size_t way = 0; way < MIX_WAY_COUNT; way++) {
    stitch_executable *exe = compile_one(f, handler_for(name, "mix", way), 0);
    DLTensor *x = counting(f, 48, 0), *other = counting(f, 48, 500), *y = counting(f, 48, 0);
    bind_both(exe, x, y);
    run(exe);
    expect_counting(f, y, 1);
    set_k(exe, 9);
    run(exe);
    expect_counting(f, y, 9);
    x->shape[0] = other->shape[0] = y->shape[0] = 17;
    bind_both(exe, x, y);
    tensor_write(f, y, (uint32_t[17]){0});
    run(exe);
    expect_counting(f, y, 9);
    bind_both(exe, other, NULL);
    run(exe);
    expect_counting(f, y, 509);
    other->byte_offset = 8;
    bind_both(exe, other, NULL);
    run(exe);
    expect_counting(f, y, 511);
    stitch_executable_release(exe);
  }
}

ON_BOTH(replay, update_replaces_record_only_while_alignment_holds) {
  stitch_executable *exe = compile_one(f, "t.mix_updated", STITCH_STRICT);
  bind_both(exe, counting(f, 64, 0), counting(f, 64, 0));
  run(exe);
  DLTensor *aligned = counting(f, 64, 0),
           *shifted = tensor_new_at(f, &(stitch_type){STITCH_U32, 1, {64}}, NULL, 4);
  bind_both(exe, NULL, aligned);
  set_k(exe, 5);
  run(exe);
  expect_counting(f, aligned, 5);
  cr_assert(handlers_seen.records == 1 && handlers_seen.updates == 1 && stats_of(exe).updates == 1);
  bind_both(exe, NULL, shifted);
  run(exe);
  expect_counting(f, shifted, 5);
  cr_assert(handlers_seen.records == 2 && handlers_seen.updates == 1);
  set_k(exe, -1); /* the hook answers "record again" */
  run(exe);
  expect_counting(f, shifted, UINT32_MAX);
  cr_assert(handlers_seen.records == 3 && handlers_seen.updates == 2 && stats_of(exe).updates == 1);
  stitch_executable_release(exe);
}

ON_BOTH(replay, a_dimension_flips_between_zero_and_more) {
  char name[64];
  for (size_t way = 0; way < MIX_WAY_COUNT; way++) {
    stitch_executable *exe = compile_one(f, handler_for(name, "mix", way), 0);
    for (uint32_t round = 0; round < 6; round++) {
      DLTensor *y = counting(f, round % 2 * 10, 0);
      bind_both(exe, counting(f, round % 2 * 10, round), y);
      run(exe);
      expect_counting(f, y, round + 1);
    }
    stitch_stats stats = stats_of(exe);
    /* A child graph cannot change its nodes, and a driver may refuse to resize a fill. */
    bool may_rebuild =
        f->is_cuda && (!strcmp(ways[way], "captured") || !strcmp(ways[way], "staged"));
    cr_assert(may_rebuild || !stats.rebuilds, "%s: %s", name, stats.rebuild_reason);
    cr_assert(!stats.rebuilds || strstr(stats.rebuild_reason, name));
    stitch_executable_release(exe);
  }
}

ON_BOTH(replay, a_size_past_the_bound_names_both) {
  stitch_executable *exe = compile_one(f, "t.mix_recorded", 0);
  FAILS(stitch_executable_bind_input(exe, 0, counting(f, 65, 0), &last_error), STITCH_OUT_OF_RANGE,
        "\"x\"", "n is 65", "64");
  FAILS(stitch_executable_set_dim(exe, 0, -1, &last_error), STITCH_OUT_OF_RANGE, "n is -1");
  stitch_executable_release(exe);
}

ON_BOTH(replay, memory_stays_bounded_over_many_sizes_and_addresses) {
  enum { ROUNDS = 10000 };
  static counting_allocator counts;
  count_allocations(f, &counts);
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, "t.mix_captured", "x", NULL, "a");
  add_call(program, "t.mix_host", "a", NULL, "b");
  add_call(program, "t.mix_updated", "b", NULL, "y");
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *x = counting(f, ROUNDS + 64, 0), *y = counting(f, 64, 0);
  long early = 0;
  for (int round = 0; round < ROUNDS; round++) {
    x->shape[0] = y->shape[0] = 1 + round % 64;
    x->byte_offset = 4 * (uint64_t)round;
    bind_both(exe, x, y);
    OK(stitch_executable_launch(exe, NULL, &last_error));
    if (round % 8 == 7) expect_counting(f, y, (uint32_t)round + 3); /* the executable is not told */
    if (round < ROUNDS / 10 && counts.live > early) early = counts.live;
    if (round >= ROUNDS / 10 && counts.live > 2 * early)
      cr_assert_fail("%ld blocks are live", (long)counts.live);
  }
  if (stand_in(f)) cr_assert_leq(stand_in(f)->live(CUDASIM_GRAPHS), 8);
  stitch_executable_release(exe);
}

ON_BOTH(replay, one_executable_outlives_another_on_its_stream) {
  stitch_executable *first = compile_one(f, "t.mix_staged", 0),
                    *second = compile_one(f, "t.mix_staged", 0);
  DLTensor *middle = counting(f, 9, 0), *y = counting(f, 9, 0);
  bind_both(first, counting(f, 9, 10), middle);
  bind_both(second, middle, y);
  OK(stitch_executable_launch(first, NULL, &last_error));
  OK(stitch_executable_launch(second, NULL, &last_error));
  stitch_executable_release(first);
  expect_counting(f, y, 12);
  set_k(second, 5);
  run(second);
  expect_counting(f, y, 16);
  stitch_executable_release(second);
}

ON_BOTH(replay, views_that_come_to_overlap_stay_ordered) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", STITCH_MUTATED);
  OK(stitch_program_add_slice(program, "head", "x", 0, ":8", &last_error));
  OK(stitch_program_add_slice(program, "tail", "x", 0, "-8:", &last_error));
  add_call(program, "t.bump_recorded", "head", NULL, NULL);
  add_call(program, "t.mix_recorded", "tail", NULL, "y");
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, STITCH_STRICT);
  DLTensor *y = counting(f, 8, 0);
  bind_both(exe, counting(f, 64, 0), y);
  run(exe);
  expect_counting(f, y, 57);
  bind_both(exe, counting(f, 8, 0), y);
  run(exe);
  expect_counting(f, y, 2);
  cr_assert_eq(stats_of(exe).edges, 1);
  stitch_executable_release(exe);
}

ON_BOTH(replay, a_resize_that_aliases_a_mutated_operand_is_refused) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", STITCH_MUTATED);
  OK(stitch_program_add_slice(program, "head", "x", 0, ":8", &last_error));
  OK(stitch_program_add_slice(program, "tail", "x", 0, "-8:", &last_error));
  add_call(program, "t.bump_recorded", "head", "tail", NULL);
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *x = counting(f, 12, 0);
  bind_both(exe, x, NULL);
  for (int attempt = 0; attempt < 2; attempt++)
    FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT, "\"head\"",
          "overlaps", "\"tail\"");
  expect_counting(f, x, 0);
  bind_both(exe, counting(f, 16, 0), NULL);
  run(exe);
  stitch_executable_release(exe);
}

ON_BOTH(replay, results_and_scratch_that_peak_below_the_bound_are_planned_again) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  OK(stitch_program_add_call(
      program, STITCH_CALL("t.spread", STITCH_NAMES("x"), STITCH_NAMES("sevens")), &last_error));
  add_call(program, "t.mix_staged", "x", "sevens", "y");
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  uint64_t arena_bytes = 0;
  for (const int *size = (const int[]){64, 20, 3, 0}; *size; size++) {
    DLTensor *y = counting(f, *size, 0);
    bind_both(exe, counting(f, *size, 0), y);
    run(exe);
    expect_counting(f, y, 22);
    stitch_stats stats = stats_of(exe);
    cr_assert_geq(stats.arena_bytes, arena_bytes);
    cr_assert(*size == 64 || strstr(stats.rebuild_reason, "no longer fit"));
    arena_bytes = stats.arena_bytes;
  }
  cr_assert_geq(arena_bytes, 1 << 14);
  stitch_executable_release(exe);
}

ON_BOTH(replay, queued_launches_each_see_their_own_values) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, "t.mix_host", "x", NULL, "a");
  add_call(program, "t.mix_staged", "a", NULL, "b");
  add_call(program, "t.mix_host_recorded", "b", NULL, "y");
  add_call(program, "t.log", NULL, NULL, NULL);
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *xs[10], *ys[10];
  for (int i = 0; i < 10; i++)
    xs[i] = counting(f, 10 - i, 0), ys[i] = counting(f, 10 - i, 0);
  for (int i = 0; i < 10; i++) {
    bind_both(exe, xs[i], ys[i]);
    set_k(exe, 100 + i);
    OK(stitch_executable_launch(exe, NULL, &last_error));
  }
  OK(stitch_executable_wait(exe, &last_error));
  cr_assert(handlers_seen.logged == 10 && stats_of(exe).rebuilds >= 1);
  for (int i = 0; i < 10; i++) {
    expect_counting(f, ys[i], 3 * (100 + (uint32_t)i));
    cr_assert_eq(handlers_seen.log[i], 100 + i);
  }
  stitch_executable_release(exe);
}

ON_BOTH(replay, a_strict_executable_refuses_to_rebuild) {
  stitch_executable *exe = compile_one(f, "t.mix_staged", STITCH_STRICT);
  bind_both(exe, counting(f, 8, 0), counting(f, 8, 0));
  run(exe);
  bind_both(exe, counting(f, 3, 0), counting(f, 3, 0));
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_UNSUPPORTED, "strict",
        "t.mix_staged", "no longer fit");
  stitch_executable_release(exe);
}

ON_BOTH(replay, the_earliest_failed_call_is_reported_once) {
  for (int host_first = 0; host_first < 2; host_first++) {
    stitch_program *program = new_program(f);
    add_input(program, "x", "u32[n]", 0);
    const char *first = host_first ? "t.check_host" : "t.check",
               *second = host_first ? "t.check" : "t.check_host";
    OK(stitch_program_add_call(
        program,
        STITCH_CALL(first, STITCH_NAMES("x"), .attrs = STITCH_VALUES(STITCH_INT("limit", 1000))),
        &last_error));
    OK(stitch_program_add_call(
        program,
        STITCH_CALL(first, STITCH_NAMES("x"), .metadata = STITCH_PAIRS({"layer", "\x1b[1m"})),
        &last_error));
    OK(stitch_program_add_call(program, STITCH_CALL(second, STITCH_NAMES("x")), &last_error));
    stitch_executable *exe = compile(f, program, 0);
    bind_both(exe, counting(f, 2, 99), NULL);
    stitch_status status = stitch_executable_launch(exe, NULL, &last_error);
    if (f->is_cuda) status = stitch_executable_wait(exe, &last_error);
    check_failure(status, STITCH_OUT_OF_RANGE,
                  STITCH_NAMES("call 1", first, "too large", "100", "layer=\\x1b[1m"), __FILE__,
                  __LINE__);
    bind_both(exe, counting(f, 2, 0), NULL);
    run(exe);
    stitch_executable_release(exe);
  }
}

ON_BOTH(replay, effects_lanes_and_named_order_become_edges) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[4]", 0);
  const stitch_call_spec *calls[] = {
      STITCH_CALL("t.log", .attrs = STITCH_VALUES(STITCH_INT("k", 1))),
      STITCH_CALL("t.check", STITCH_NAMES("x"), .metadata = STITCH_PAIRS({"stitch.lane", "a"}),
                  .name = "first"),
      STITCH_CALL("t.check", STITCH_NAMES("x"),
                  .metadata = STITCH_PAIRS({"stitch.lane", "b"}, {"stitch.priority", "3"})),
      STITCH_CALL("t.log", .attrs = STITCH_VALUES(STITCH_INT("k", 2))),
      STITCH_CALL("t.check", STITCH_NAMES("x"), .metadata = STITCH_PAIRS({"stitch.lane", "a"})),
      STITCH_CALL("t.check", STITCH_NAMES("x"), .after = STITCH_NAMES("first")),
      STITCH_CALL("t.check", STITCH_NAMES("x"))};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
    OK(stitch_program_add_call(program, calls[i], &last_error));
  stitch_executable *exe = compile(f, program, 0);
  bind_both(exe, counting(f, 4, 0), NULL);
  run(exe);
  cr_assert_eq(stats_of(exe).edges, 3);
  cr_assert(handlers_seen.logged == 2 && handlers_seen.log[0] == 1 && handlers_seen.log[1] == 2);
  if (stand_in(f)) cr_assert_eq(stand_in(f)->calls("cuGraphKernelNodeSetAttribute"), 1);
  stitch_executable_release(exe);
}
