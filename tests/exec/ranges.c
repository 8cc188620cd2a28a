#include "exec/ranges.h"
#include "tests/support/support.h"

Test(ranges, finds_an_overlap_exactly_when_a_scan_does) {
  enum { COUNT = 200 };
  static stitch__range ranges[COUNT];
  bool present[COUNT] = {0};
  stitch__range *set = NULL;
  uint64_t seed = 1;
  size_t hits = 0;
  for (int round = 0; round < 20000; round++) {
    uint32_t i = random_below(&seed, COUNT);
    uintptr_t start = random_below(&seed, 8000),
              end = start + 1 + random_below(&seed, round % 50 ? 30 : 900);
    bool expected = false;
    for (size_t j = 0; j < COUNT; j++)
      expected |= present[j] && ranges[j].start < end && start < ranges[j].end;
    const stitch__range *found = stitch__ranges_find(set, start, end);
    if (expected != (found != NULL) || (found && (found->start >= end || start >= found->end)))
      cr_assert_fail("round %d", round);
    hits += expected;
    if (present[i]) {
      stitch__ranges_remove(&set, &ranges[i]);
    } else {
      ranges[i] = (stitch__range){start, end};
      stitch__ranges_insert(&set, &ranges[i]);
    }
    present[i] = !present[i];
  }
  cr_assert(hits > 2000 && hits < 18000);
}
