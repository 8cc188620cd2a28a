/* Problems for the planner, written call by call, and a slow but plain judge of its answers. */
#ifndef TESTS_PLAN_SKETCH_H
#define TESTS_PLAN_SKETCH_H

#include "plan/plan.h"
#include "tests/support/support.h"

typedef struct sketch {
  STITCH__VECTOR(stitch__buffer) buffers;
  STITCH__VECTOR(stitch__access) accesses;
  STITCH__VECTOR(uint32_t) access_start, order_start, orders;
  stitch__problem problem; /* set `serial` and `small_arena` here */
  stitch__plan plan;
} sketch;

uint32_t host_buffer(sketch *s, uint64_t bytes);
/* Starts a call, to which the functions below add. */
uint32_t next_call(sketch *s);
void touch(sketch *s, uint32_t buffer, uint64_t start, uint64_t end, bool writes);
void reads(sketch *s, uint32_t buffer);
void follows(sketch *s, uint32_t call);
/* A new arena buffer that the call writes. */
uint32_t makes(sketch *s, uint64_t bytes, uint32_t may_reuse);
/* A call that reads up to two buffers and makes one. */
uint32_t apply(sketch *s, uint32_t a, uint32_t b, uint64_t bytes, uint32_t may_reuse);

/* Calls that read, mutate and make buffers, whole and in slices. */
void sketch_random(sketch *s, uint64_t seed, uint32_t calls);
const stitch__problem *sketch_problem(sketch *s);
void sketch_solve(sketch *s);
void sketch_free(sketch *s);
uint32_t edge_count(const sketch *s);

/* Checks the plan against every pair of calls and of buffers. With `exact`, the edges must also be
 * the transitive reduction of the conflicts. */
void judge(const sketch *s, bool exact);
/* The most bytes that are live during one call, where a reused place counts once. */
uint64_t peak_of_live_bytes(const sketch *s);

#endif
