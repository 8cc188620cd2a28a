#include "tests/plan/heap.h"
#include "tests/plan/sketch.h"

static sketch s;

static void clean_up(void) {
  sketch_free(&s);
}

TestSuite(edges, .fini = clean_up);

static uint32_t edges_between(stitch__access first, stitch__access second) {
  sketch_free(&s);
  host_buffer(&s, 100);
  next_call(&s);
  touch(&s, 0, first.start, first.end, first.writes);
  next_call(&s);
  touch(&s, 0, second.start, second.end, second.writes);
  sketch_solve(&s);
  return edge_count(&s);
}

#define READ(start, end) ((stitch__access){start, end, 0, false})
#define WRITE(start, end) ((stitch__access){start, end, 0, true})

Test(edges, only_shared_bytes_with_a_writer_conflict) {
  cr_expect_eq(edges_between(WRITE(0, 50), READ(49, 100)), 1);
  cr_expect_eq(edges_between(READ(0, 50), WRITE(49, 100)), 1);
  cr_expect_eq(edges_between(WRITE(0, 50), WRITE(10, 20)), 1);
  cr_expect_eq(edges_between(WRITE(0, UINT64_MAX), READ(99, 100)), 1);
  cr_expect_eq(edges_between(READ(0, 100), READ(0, 100)), 0);
  cr_expect_eq(edges_between(WRITE(0, 50), WRITE(50, 100)), 0);
  cr_expect_eq(edges_between(WRITE(0, 100), WRITE(30, 30)), 0);
}

Test(edges, a_program_may_have_no_calls) {
  sketch_solve(&s);
  cr_expect_eq(edge_count(&s), 0);
  cr_expect_eq(s.plan.arena_bytes, 0);
}

static void judge_random(uint64_t seed, uint32_t calls, bool exact) {
  sketch_free(&s);
  sketch_random(&s, seed, calls);
  sketch_solve(&s);
  judge(&s, exact);
}

Test(edges, random_programs_get_the_exact_transitive_reduction) {
  for (uint64_t seed = 0; seed < 600; seed++)
    judge_random(seed, 1 + seed % 150, true);
  for (uint64_t seed = 0; seed < 6; seed++)
    judge_random(seed, 2000, true);
}

Test(edges, large_random_programs_miss_no_edge) {
  for (uint64_t seed = 10; seed < 12; seed++)
    judge_random(seed, 6000, false);
}

Test(edges, a_serial_plan_is_one_chain) {
  sketch_random(&s, 1, 300);
  s.problem.serial = true;
  sketch_solve(&s);
  judge(&s, true);
  cr_expect_eq(edge_count(&s), 299);
}

/* Rounds of calls that write a slice each, and of calls that read the whole. */
static void slices_and_wholes(uint32_t width, uint32_t rounds) {
  uint32_t buffer = host_buffer(&s, width);
  for (uint32_t call = 0; call < width * rounds; call++) {
    next_call(&s);
    if (call / width % 2)
      reads(&s, buffer);
    else
      touch(&s, buffer, call % width, call % width + 1, true);
  }
  sketch_solve(&s);
}

Test(edges, a_small_program_keeps_even_a_quadratic_number) {
  slices_and_wholes(600, 3);
  judge(&s, true);
  cr_expect_eq(edge_count(&s), 2 * 600 * 600);
}

Test(edges, a_large_program_trades_a_quadratic_number_for_a_little_order) {
  slices_and_wholes(1500, 4);
  judge(&s, false);
  cr_expect_lt(edge_count(&s), 1500 * 1500 / 4);
}

Test(edges, a_long_chain_drops_implied_edges_from_far_back) {
  uint32_t first = apply(&s, STITCH__NONE, STITCH__NONE, 64, STITCH__NONE), value = first;
  for (int i = 0; i < 10000; i++)
    value = apply(&s, first, value, 64, STITCH__NONE);
  sketch_solve(&s);
  cr_expect_eq(edge_count(&s), 10000);
}

Test(edges, each_failed_allocation_is_reported_and_leaks_nothing) {
  sketch_random(&s, 3, 400);
  s.problem.small_arena = true;
  for (int failing = 0;; failing++) {
    counted_heap heap = {.countdown = failing};
    stitch_allocator allocator = allocator_of(&heap);
    stitch__plan plan = {0};
    stitch_status status = stitch__plan_solve(sketch_problem(&s), &allocator, &plan, &last_error);
    stitch__plan_free(&plan, &allocator);
    cr_assert_eq(heap.outstanding, 0);
    cr_assert_eq(status, heap.countdown < 0 ? STITCH_OUT_OF_MEMORY : STITCH_OK);
    if (status == STITCH_OK) break;
  }
}
