/* The judge of plans. It shares no code with the planner, and compares all pairs. */
#include "tests/plan/sketch.h"

#include <stdlib.h>

#define REQUIRE(condition, ...)                                                                    \
  do {                                                                                             \
    if (!(condition)) cr_assert_fail(__VA_ARGS__);                                                 \
  } while (0)

/* For each call or buffer, a set of calls. */
typedef struct sets {
  uint64_t *bits;
  size_t words;
} sets;

static sets sets_new(size_t count, size_t calls) {
  return (sets){calloc((count + 1) * (calls / 64 + 1), sizeof(uint64_t)), calls / 64 + 1};
}

static uint64_t *set_of(sets all, size_t index) {
  return all.bits + index * all.words;
}

static bool has(sets all, size_t index, uint32_t call) {
  return set_of(all, index)[call / 64] >> (call % 64) & 1;
}

static void put(sets all, size_t index, uint32_t call) {
  set_of(all, index)[call / 64] |= (uint64_t)1 << (call % 64);
}

static void add_edge(sets ancestors, uint32_t from, uint32_t to) {
  put(ancestors, to, from);
  for (size_t word = 0; word < ancestors.words; word++)
    set_of(ancestors, to)[word] |= set_of(ancestors, from)[word];
}

static bool must_follow(const stitch__problem *p, uint32_t earlier, uint32_t later) {
  if (p->serial) return true;
  for (uint32_t i = p->order_start[later]; i < p->order_start[later + 1]; i++)
    if (p->orders[i] == earlier) return true;
  for (uint32_t i = p->access_start[earlier]; i < p->access_start[earlier + 1]; i++) {
    for (uint32_t j = p->access_start[later]; j < p->access_start[later + 1]; j++) {
      const stitch__access *a = &p->accesses[i], *b = &p->accesses[j];
      if (a->buffer == b->buffer && (a->writes || b->writes) &&
          STITCH__MAX(a->start, b->start) < STITCH__MIN(a->end, b->end))
        return true;
    }
  }
  return false;
}

/* Going down from the latest call, a conflict needs an edge just if no earlier-found edge implies
 * it. Fills `ancestors` from the plan's edges. */
static void judge_edges(const sketch *s, sets ancestors, bool exact) {
  const stitch__plan *plan = &s->plan;
  for (uint32_t call = 0; call < s->problem.call_count; call++) {
    uint32_t first = plan->predecessor_start[call], edge = plan->predecessor_start[call + 1];
    for (uint32_t earlier = call; earlier-- > 0;) {
      bool implied = has(ancestors, call, earlier);
      if (edge > first && plan->predecessors[edge - 1] == earlier) {
        REQUIRE(!implied || s->problem.call_count > 2000, "%u -> %u is implied", earlier, call);
        REQUIRE(!exact || must_follow(&s->problem, earlier, call), "%u -> %u is needless", earlier,
                call);
        add_edge(ancestors, earlier, call);
        edge--;
      } else {
        REQUIRE(implied || !must_follow(&s->problem, earlier, call), "%u -> %u is missing", earlier,
                call);
      }
    }
    REQUIRE(edge == first, "the predecessors of %u are not earlier calls in ascending order", call);
  }
}

typedef struct span {
  uint32_t first, last;
  bool used;
} span;

/* The calls between which each buffer takes up arena bytes. `users` may have no bits. */
static span *find_spans(const stitch__problem *p, sets users) {
  span *spans = calloc(p->buffer_count + 1, sizeof *spans);
  for (uint32_t call = 0; call < p->call_count; call++) {
    for (uint32_t i = p->access_start[call]; i < p->access_start[call + 1]; i++) {
      uint32_t buffer = p->accesses[i].buffer;
      if (p->accesses[i].start >= p->accesses[i].end) continue;
      if (!p->buffers[buffer].in_arena || !p->buffers[buffer].bytes) continue;
      spans[buffer] = (span){spans[buffer].used ? spans[buffer].first : call, call, true};
      if (users.bits) put(users, buffer, call);
    }
  }
  return spans;
}

static void judge_place(const sketch *s, uint32_t buffer) {
  const stitch__buffer *declared = &s->problem.buffers[buffer];
  uint64_t offset = s->plan.offsets[buffer], alignment = 16;
  while (alignment < declared->bytes && alignment < STITCH__BUFFER_ALIGNMENT)
    alignment *= 2;
  REQUIRE(offset % alignment == 0, "buffer %u is misaligned", buffer);
  REQUIRE(offset + declared->bytes <= s->plan.arena_bytes, "buffer %u leaves the arena", buffer);
  REQUIRE(!s->plan.reused[buffer] || offset == s->plan.offsets[declared->may_reuse],
          "buffer %u is not where the one that it reuses is", buffer);
}

static void judge_arena(const sketch *s, sets ancestors) {
  const stitch__problem *p = &s->problem;
  const uint64_t *offsets = s->plan.offsets;
  sets users = sets_new(p->buffer_count, p->call_count);
  span *spans = find_spans(p, users);
  for (uint32_t b = 0; b < p->buffer_count; b++) {
    if (!spans[b].used) continue;
    judge_place(s, b);
    for (uint32_t a = 0; a < b; a++) { /* sketches number their buffers by first call */
      if (!spans[a].used || offsets[a] >= offsets[b] + p->buffers[b].bytes ||
          offsets[b] >= offsets[a] + p->buffers[a].bytes)
        continue;
      uint32_t birth = spans[b].first;
      bool in_place = s->plan.reused[b] && p->buffers[b].may_reuse == a;
      for (size_t word = 0; word < users.words; word++) {
        uint64_t unordered = set_of(users, a)[word] & ~set_of(ancestors, birth)[word];
        if (in_place && word == birth / 64) unordered &= ~((uint64_t)1 << (birth % 64));
        REQUIRE(!unordered, "buffers %u and %u share bytes, and their uses are not ordered", a, b);
      }
    }
  }
  free(spans);
  free(users.bits);
}

void judge(const sketch *s, bool exact) {
  sets ancestors = sets_new(s->problem.call_count, s->problem.call_count);
  judge_edges(s, ancestors, exact);
  judge_arena(s, ancestors);
  free(ancestors.bits);
}

uint64_t peak_of_live_bytes(const sketch *s) {
  const stitch__problem *p = &s->problem;
  span *spans = find_spans(p, (sets){0});
  uint64_t *change = calloc(p->call_count + 2, sizeof *change), live = 0, peak = 0;
  for (uint32_t buffer = 0; buffer < p->buffer_count; buffer++) {
    if (!spans[buffer].used) continue;
    change[spans[buffer].first + s->plan.reused[buffer]] += p->buffers[buffer].bytes;
    change[spans[buffer].last + 1] -= p->buffers[buffer].bytes;
  }
  for (uint32_t call = 0; call < p->call_count; call++) {
    live += change[call];
    peak = STITCH__MAX(peak, live);
  }
  free(change);
  free(spans);
  return peak;
}
