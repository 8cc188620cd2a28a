/* Shapes on which a careless planner is quadratic. At this size that would exhaust the memory
 * allowed here, or the test's time limit. */
#include "tests/plan/heap.h"
#include "tests/plan/sketch.h"

#define NONE STITCH__NONE

enum { CALLS = 60000, THIRD = CALLS / 3, BYTES_PER_CALL = 1000 };

static sketch s;

TestSuite(scale, .timeout = 120);

static void expect_linear(void) {
  for (int small = 0; small < 2; small++) {
    counted_heap heap = {.countdown = -1, .byte_limit = (size_t)CALLS * BYTES_PER_CALL};
    stitch_allocator allocator = allocator_of(&heap);
    s.problem.small_arena = small;
    OK(stitch__plan_solve(sketch_problem(&s), &allocator, &s.plan, &last_error));
    cr_expect_leq(edge_count(&s), 16 * CALLS);
    stitch__plan_free(&s.plan, &allocator);
  }
  sketch_free(&s);
}

Test(scale, fan_out_then_fan_in_then_a_chain) {
  uint32_t source = apply(&s, NONE, NONE, 64, NONE);
  for (uint32_t i = 0; i < 2 * THIRD; i++)
    apply(&s, source, NONE, 64, NONE);
  next_call(&s);
  for (uint32_t i = 2 * THIRD; i > 1; i--)
    reads(&s, source + i);
  uint32_t value = makes(&s, 64, NONE);
  for (uint32_t i = 0; i < THIRD; i++)
    value = apply(&s, value, NONE, 64 + i % 999, NONE);
  expect_linear();
}

Test(scale, many_small_gaps_then_independent_calls_with_large_scratch) {
  for (uint32_t i = 0; i < THIRD; i++)
    apply(&s, NONE, NONE, 16, NONE);
  for (uint32_t i = 0; i < THIRD; i++)
    apply(&s, i, NONE, 0, NONE);
  for (uint32_t i = 0; i < THIRD; i++)
    apply(&s, NONE, NONE, 16 * THIRD - 4096 * (i % 5), NONE);
  expect_linear();
}

Test(scale, layers_with_random_edges) {
  uint64_t seed = 1;
  for (uint32_t i = 0; i < CALLS; i++) {
    next_call(&s);
    for (uint32_t n = i < 100 ? 0 : 1 + random_below(&seed, 3); n--;)
      reads(&s, i / 100 * 100 - 1 - random_below(&seed, 100));
    makes(&s, 64, NONE);
  }
  expect_linear();
}

/* In thirds: 'R' reads the whole, 'r' reads a slice, 'w' writes a slice. */
static void views(const char *phases) {
  uint32_t buffer = apply(&s, NONE, NONE, THIRD, NONE);
  for (uint32_t i = 0; i < CALLS; i++) {
    uint64_t slice = (uint64_t)i * 7919 % THIRD;
    next_call(&s);
    if (phases[i / THIRD] == 'R')
      reads(&s, buffer);
    else
      touch(&s, buffer, slice, slice + 1, phases[i / THIRD] == 'w');
  }
  expect_linear();
}

Test(scale, many_views_of_one_buffer) {
  views("wrR");
  views("Rrw");
  views("rRw");
  views("wRw");
}

Test(scale, random_programs) {
  sketch_random(&s, 7, CALLS);
  expect_linear();
}
