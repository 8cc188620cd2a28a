#include "base/names.h"
#include "base/worklist.h"
#include "tests/support/support.h"

static const stitch_allocator heap;

Test(containers, names_survive_growth_and_truncation) {
  stitch__arena arena = {&heap};
  for (uint32_t count = 1; count < 400; count += 7) {
    stitch__names names = {0};
    for (uint32_t i = 0; i < count; i++) {
      cr_assert(stitch__names_reserve(&names, &heap, 1));
      stitch__names_set(&names, stitch__arena_format(&arena, "%u of %u", i, count), i);
    }
    stitch__names_truncate(&names, count / 2);
    cr_assert_eq(names.count, count / 2);
    for (uint32_t i = 0; i < count; i++)
      if (stitch__names_find(&names, stitch__arena_format(&arena, "%u of %u", i, count)) !=
          (i < count / 2 ? i : STITCH__NONE))
        cr_assert_fail("%u of %u", i, count);
    stitch__names_free(&names, &heap);
    stitch__arena_reset(&arena);
  }
  stitch__arena_free(&arena);
}

Test(containers, a_worklist_gives_each_index_once_in_order) {
  stitch__arena arena = {&heap};
  stitch__worklist list;
  cr_assert(stitch__worklist_init(&list, &arena, 100000));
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
  stitch__arena_free(&arena);
}

Test(containers, sizes_that_overflow_are_refused) {
  stitch__arena arena = {&heap};
  STITCH__VECTOR(int64_t) vector = {0};
  cr_assert_null(stitch__allocate(&heap, SIZE_MAX / 2, 4));
  cr_assert_null(stitch__arena_allocate(&arena, SIZE_MAX, 1));
  cr_assert_not(STITCH__RESERVE(&heap, &vector, SIZE_MAX / 4));
}

Test(containers, plain_bytes_of_an_arena_can_hold_any_type) {
  stitch__arena arena = {&heap};
  for (size_t count = 1; count < 20; count++) {
    cr_assert_str_eq(stitch__arena_string(&arena, "ab"), "ab");
    cr_assert_eq((uintptr_t)stitch__arena_allocate(&arena, count, 1) % _Alignof(max_align_t), 0);
    cr_assert_eq((uintptr_t)stitch__arena_copy(&arena, "abc", 3, 1) % _Alignof(max_align_t), 0);
  }
  stitch__arena_free(&arena);
}
