#include "base/names.h"
#include "base/worklist.h"
#include "tests/support/support.h"

static const stitch_allocator heap;

Test(containers, names_survive_growth_and_truncation) {
  stitch__region region = {&heap};
  for (uint32_t count = 1; count < 400; count += 7) {
    stitch__names names = {0};
    for (uint32_t i = 0; i < count; i++) {
      cr_assert(stitch__names_reserve(&names, &heap, 1));
      stitch__names_set(&names, stitch__region_format(&region, "%u of %u", i, count), i);
    }
    stitch__names_truncate(&names, count / 2);
    cr_assert_eq(names.count, count / 2);
    for (uint32_t i = 0; i < count; i++)
      if (stitch__names_find(&names, stitch__region_format(&region, "%u of %u", i, count)) !=
          (i < count / 2 ? i : STITCH__NONE))
        cr_assert_fail("%u of %u", i, count);
    stitch__names_free(&names, &heap);
    stitch__region_reset(&region);
  }
  stitch__region_free(&region);
}

Test(containers, a_worklist_gives_each_index_once_in_order) {
  stitch__region region = {&heap};
  stitch__worklist list;
  cr_assert(stitch__worklist_init(&list, &region, 100000));
  for (const uint32_t *index = (const uint32_t[]){99999, 4096, 63, 4096, 64, STITCH__NONE};
       *index != STITCH__NONE; index++)
    stitch__worklist_add(&list, *index);
  for (const uint32_t *index = (const uint32_t[]){63, 64, 4096, 0, 99999, STITCH__NONE};
       *index != STITCH__NONE; index++) {
    cr_assert_eq(stitch__worklist_first(&list), *index);
    stitch__worklist_remove(&list, *index);
    if (*index == 4096) stitch__worklist_add(&list, 0);
  }
  cr_assert_eq(stitch__worklist_first(&list), STITCH__NONE);
  stitch__region_free(&region);
}

Test(containers, sizes_that_overflow_are_refused) {
  stitch__region region = {&heap};
  STITCH__VECTOR(int64_t) vector = {0};
  cr_assert_null(stitch__allocate(&heap, SIZE_MAX / 2, 4));
  cr_assert_null(stitch__region_allocate(&region, SIZE_MAX, 1));
  cr_assert_not(STITCH__RESERVE(&heap, &vector, SIZE_MAX / 4));
}

Test(containers, plain_bytes_of_an_arena_can_hold_any_type) {
  stitch__region region = {&heap};
  for (size_t count = 1; count < 20; count++) {
    cr_assert_str_eq(stitch__region_string(&region, "ab"), "ab");
    cr_assert_eq((uintptr_t)stitch__region_allocate(&region, count, 1) % _Alignof(max_align_t), 0);
    cr_assert_eq((uintptr_t)stitch__region_copy(&region, "abc", 3, 1) % _Alignof(max_align_t), 0);
  }
  stitch__region_free(&region);
}
