#include "tests/plan/sketch.h"

#include <stdlib.h>

static const stitch_allocator heap;

/* Not cr_assert, which reports each success to the runner. */
#define PUSH(vector, ...)                                                                          \
  do {                                                                                             \
    if (!STITCH__PUSH(&heap, vector, __VA_ARGS__)) abort();                                        \
  } while (0)

uint32_t host_buffer(sketch *s, uint64_t bytes) {
  PUSH(&s->buffers, (stitch__buffer){bytes, false, STITCH__NONE});
  return (uint32_t)s->buffers.count - 1;
}

uint32_t next_call(sketch *s) {
  PUSH(&s->access_start, (uint32_t)s->accesses.count);
  PUSH(&s->order_start, (uint32_t)s->orders.count);
  return (uint32_t)s->access_start.count - 1;
}

void touch(sketch *s, uint32_t buffer, uint64_t start, uint64_t end, bool writes) {
  PUSH(&s->accesses, (stitch__access){start, end, buffer, writes});
}

void reads(sketch *s, uint32_t buffer) {
  touch(s, buffer, 0, s->buffers.items[buffer].bytes, false);
}

void follows(sketch *s, uint32_t call) {
  PUSH(&s->orders, call);
}

uint32_t makes(sketch *s, uint64_t bytes, uint32_t may_reuse) {
  uint32_t buffer = (uint32_t)s->buffers.count;
  PUSH(&s->buffers, (stitch__buffer){bytes, true, may_reuse});
  touch(s, buffer, 0, bytes, true);
  return buffer;
}

uint32_t apply(sketch *s, uint32_t a, uint32_t b, uint64_t bytes, uint32_t may_reuse) {
  next_call(s);
  if (a != STITCH__NONE) reads(s, a);
  if (b != STITCH__NONE) reads(s, b);
  return makes(s, bytes, may_reuse);
}

static uint32_t touch_at_random(sketch *s, uint64_t *seed, uint32_t known, uint32_t reach) {
  uint32_t buffer = random_below(seed, 6)
                        ? known - 1 - random_below(seed, STITCH__MIN(known, reach))
                        : random_below(seed, random_below(seed, 2) ? 3 : known);
  uint64_t bytes = s->buffers.items[buffer].bytes, start = 0, end = bytes;
  if (bytes && (buffer < 3 || !random_below(seed, 3))) {
    start = random_below(seed, (uint32_t)bytes);
    end = random_below(seed, 12) ? start + random_below(seed, (uint32_t)bytes / 4 + 2) : UINT64_MAX;
  }
  touch(s, buffer, start, end, !random_below(seed, 5));
  return buffer;
}

void sketch_random(sketch *s, uint64_t seed, uint32_t calls) {
  static const uint64_t sizes[] = {0, 1, 16, 24, 64, 64, 64, 100, 256, 688, 1000, 4096};
  uint32_t reach = 1U << random_below(&seed, 8);
  for (int i = 0; i < 3; i++)
    host_buffer(s, 4096);
  PUSH(&s->buffers, (stitch__buffer){0, true, STITCH__NONE});
  for (uint32_t call = 0; call < calls; call++) {
    uint32_t known = (uint32_t)s->buffers.count, operand = STITCH__NONE;
    next_call(s);
    for (uint32_t n = random_below(&seed, 4); n--;)
      operand = touch_at_random(s, &seed, known, reach);
    if (call && !random_below(&seed, 16)) follows(s, random_below(&seed, call));
    bool offers = operand != STITCH__NONE && s->buffers.items[operand].in_arena;
    for (uint32_t n = random_below(&seed, 3); n--;) {
      if (offers && random_below(&seed, 2))
        makes(s, s->buffers.items[operand].bytes, operand);
      else
        makes(s, sizes[random_below(&seed, STITCH__COUNT(sizes))], STITCH__NONE);
    }
  }
  PUSH(&s->buffers, (stitch__buffer){512, true, STITCH__NONE}); /* that nothing accesses */
}

const stitch__problem *sketch_problem(sketch *s) {
  s->problem.call_count = next_call(s); /* its starts end the last call's lists */
  s->access_start.count = s->order_start.count = s->problem.call_count;
  s->problem.buffer_count = (uint32_t)s->buffers.count;
  s->problem.buffers = s->buffers.items;
  s->problem.access_start = s->access_start.items;
  s->problem.accesses = s->accesses.items;
  s->problem.order_start = s->order_start.items;
  s->problem.orders = s->orders.items;
  return &s->problem;
}

void sketch_solve(sketch *s) {
  stitch__plan_free(&s->plan, &heap);
  OK(stitch__plan_solve(sketch_problem(s), &heap, &s->plan, &last_error));
}

void sketch_free(sketch *s) {
  stitch__plan_free(&s->plan, &heap);
  free(s->buffers.items);
  free(s->accesses.items);
  free(s->access_start.items);
  free(s->order_start.items);
  free(s->orders.items);
  *s = (sketch){0};
}

uint32_t edge_count(const sketch *s) {
  return s->plan.predecessor_start[s->problem.call_count];
}
