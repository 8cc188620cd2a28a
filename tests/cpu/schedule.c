/* What runs, in which order, and on which threads. */
#include "tests/cpu/rig.h"
#include "tests/plan/heap.h"
#include "tests/support/support.h"

#include <stdlib.h>

static rig r;
static stitch_device *device;

static void clean_up(void) {
  rig_free(&r);
  stitch_device_release(device);
  device = NULL;
}

TestSuite(schedule, .fini = clean_up, .timeout = 120);

static void build(size_t threads) {
  device = open_cpu(threads);
  cr_assert_eq(rig_build(&r, device), STITCH_OK, "%s", r.error.message);
}

static void launch(void) {
  if (rig_launch(&r) != STITCH_OK || r.fault)
    cr_assert_fail("launch %llu: %s", (unsigned long long)r.launch,
                   r.fault ? r.fault : r.error.message);
}

static probe *task(uint32_t call) {
  return &r.calls[call].tasks[0];
}

static void order(uint32_t earlier, uint32_t later) {
  r.calls[later].after[r.calls[later].after_count++] = earlier;
}

Test(schedule, random_graphs_run_each_tile_once_and_in_order_through_resizes) {
  static const uint64_t flags[] = {0, 0, 0, STITCH_SERIAL, STITCH_EAGER};
  for (uint64_t seed = 0; seed < 60; seed++) {
    clean_up();
    rig_init(&r, seed ? 1 + (uint32_t)seed * 3 : 5000);
    rig_shuffle(&r, seed);
    r.options.flags = flags[seed % 5];
    build(4 - seed % 4);
    for (uint64_t round = 0; round < 8; round++) {
      launch();
      if (round % 2) rig_resize(&r, seed + round);
    }
  }
}

Test(schedule, a_program_may_have_no_calls) {
  rig_init(&r, 0);
  build(2);
  launch();
  cr_expect_eq(r.tickets, 0);
}

Test(schedule, independent_calls_overlap_from_the_first_launch) {
  rig_init(&r, 4);
  for (uint32_t call = 0; call < 4; call++)
    task(call)->meeting = 4;
  build(4);
  launch();
  cr_expect_eq(r.helped, 3);
}

Test(schedule, independent_tasks_of_one_call_overlap) {
  rig_init(&r, 1);
  r.calls[0].task_count = 2;
  r.calls[0].tasks[0].meeting = r.calls[0].tasks[1].meeting = 2;
  r.calls[0].tasks[1].is_forked = true;
  build(2);
  launch();
  cr_expect_eq(r.helped, 1);
}

Test(schedule, tiles_overlap_in_every_mode) {
  static const uint64_t modes[] = {0, STITCH_SERIAL, STITCH_EAGER};
  for (size_t i = 0; i < 3; i++) {
    clean_up();
    rig_init(&r, 1);
    task(0)->tiles = 3;
    task(0)->meeting = 3;
    task(0)->hint_ns = 1000000;
    r.options.flags = modes[i];
    build(3);
    launch();
    cr_expect_eq(r.helped, 2);
  }
}

Test(schedule, a_patch_that_makes_work_long_shares_it_at_once) {
  rig_init(&r, 1);
  task(0)->hint_ns = 10;
  build(2);
  for (int round = 0; round < 10; round++)
    launch();
  task(0)->tiles = 2;
  task(0)->meeting = 2;
  task(0)->hint_ns = 10000000;
  rig_touch(&r);
  launch();
  cr_expect_eq(r.helped, 1);
}

Test(schedule, work_that_grows_with_no_hint_and_no_patch_comes_to_be_shared) {
  rig_init(&r, 4);
  build(2);
  for (int round = 0; round < 40; round++)
    launch();
  for (uint32_t call = 0; call < 4; call++)
    task(call)->busy_ns = 2000000;
  do
    launch();
  while (!r.helped && r.launch < 1000);
  cr_expect_gt(r.helped, 0);
}

Test(schedule, of_the_ready_calls_the_highest_priority_runs_first) {
  static const int priorities[] = {0, -1, 3, 0, 9, 2};
  static const uint32_t tickets[] = {2, 5, 0, 4, 3, 1};
  rig_init(&r, 6);
  for (uint32_t call = 0; call < 6; call++) {
    r.calls[call].priority = priorities[call];
    task(call)->hint_ns = 10;
  }
  order(0, 4);
  build(1);
  for (int round = 0; round < 3; round++) {
    launch();
    for (uint32_t call = 0; call < 6; call++)
      cr_expect_eq(task(call)->ticket, tickets[call], "call %u", call);
  }
}

Test(schedule, the_longest_path_starts_first) {
  rig_init(&r, 8);
  for (uint32_t call = 0; call < 8; call++)
    task(call)->hint_ns = 1000000;
  order(4, 6);
  order(5, 7);
  task(4)->meeting = task(5)->meeting = 2;
  build(2);
  launch();
  cr_expect_eq(task(4)->ticket + task(5)->ticket, 0 + 1);
}

Test(schedule, the_earliest_failure_is_named_and_its_dependants_do_not_run) {
  for (size_t threads = 1; threads <= 4; threads++) {
    clean_up();
    rig_init(&r, 6);
    task(0)->busy_ns = 2000000; /* so that call 4 fails first */
    order(0, 1);
    order(1, 2);
    order(4, 5);
    task(1)->tiles = 16;
    task(1)->failing_tiles = 1 << 5 | 1 << 13;
    task(4)->failing_tiles = 1;
    r.calls[4].priority = threads % 2;
    build(threads);
    for (int round = 0; round < 3; round++) {
      cr_expect_eq(rig_launch(&r), STITCH_OUT_OF_RANGE);
      cr_expect(strstr(r.error.message, "call 1 ") && strstr(r.error.message, "probe 1, tile 5."),
                "%s", r.error.message);
      cr_expect(rig_call_ran(&r, 0) && !rig_call_ran(&r, 2) && !rig_call_ran(&r, 5));
    }
    task(1)->failing_tiles = task(4)->failing_tiles = 0;
    launch();
  }
}

typedef struct timeline {
  uint64_t start_ns[3], end_ns[3];
  atomic_uint pieces[3];
} timeline;

static void trace(void *user, size_t call, size_t worker, uint64_t start_ns, uint64_t end_ns) {
  timeline *seen = user;
  if (call >= 3 || worker >= r.threads) abort();
  seen->pieces[call]++;
  seen->start_ns[call] = start_ns;
  seen->end_ns[call] = end_ns;
}

Test(schedule, a_trace_has_each_call_that_ran_with_its_times) {
  for (int eager = 0; eager < 2; eager++) {
    timeline seen = {0};
    clean_up();
    rig_init(&r, 3);
    task(0)->busy_ns = 100000;
    task(1)->tiles = 0;
    order(0, 2);
    r.options =
        (stitch_executable_options){sizeof r.options, eager ? STITCH_EAGER : 0, trace, &seen};
    build(2);
    for (int round = 0; round < 10; round++)
      launch();
    cr_expect(seen.pieces[0] == 10 && seen.pieces[1] == 0 && seen.pieces[2] == 10);
    cr_expect_geq(seen.end_ns[0] - seen.start_ns[0], 100000);
    cr_expect_geq(seen.start_ns[2], seen.end_ns[0]);
  }
}

Test(schedule, launches_allocate_nothing_while_costs_are_learnt_and_change) {
  static counted_heap heap = {.countdown = -1};
  rig_init(&r, 100);
  rig_shuffle(&r, 1);
  r.allocator = allocator_of(&heap);
  build(4);
  cr_assert_eq(stitch_executable_prepare(r.executable, NULL), STITCH_OK);
  size_t before = heap.total_bytes;
  for (uint32_t round = 0; round < 40; round++) {
    for (uint32_t call = 0; round == 20 && call < 100; call++)
      task(call)->busy_ns = 20000;
    launch();
  }
  cr_expect_eq(heap.total_bytes, before);
}

Test(schedule, a_build_that_runs_out_of_memory_can_be_tried_again) {
  static counted_heap heap;
  for (long failing = 0; heap.countdown < 0 || !failing; failing++) {
    clean_up();
    cr_assert_eq(heap.outstanding, 0);
    heap.countdown = -1;
    rig_init(&r, 10);
    rig_shuffle(&r, 2);
    r.calls[0].priority = 5;
    r.allocator = allocator_of(&heap);
    build(2);
    heap.countdown = failing;
    stitch_status status = stitch_executable_prepare(r.executable, NULL);
    cr_assert_eq(status, heap.countdown < 0 ? STITCH_OUT_OF_MEMORY : STITCH_OK);
    launch();
  }
}
