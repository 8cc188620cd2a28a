#include "base/attr.h"
#include "base/status.h"
#include "base/text.h"
#include "tests/support/support.h"

static const stitch_allocator heap;

Test(values, escaping_keeps_text_and_tames_the_rest) {
  char once[64], twice[64];
  stitch__escape(once, sizeof once, "é\x1b[0m\xff\xc2\x9b");
  stitch__escape(twice, sizeof twice, once);
  cr_assert_str_eq(once, "é\\x1b[0m\\xff\\xc2\\x9b");
  cr_assert_str_eq(twice, once);
  stitch__escape(once, 12, "ééééééé");
  cr_assert_str_eq(once, "ééé...");
}

Test(values, messages_escape_each_mark_that_reorders_text_and_no_letter) {
  const unsigned marks[] = {0x200e, 0x200f, 0x202a, 0x202b, 0x202c, 0x202d,
                            0x202e, 0x2066, 0x2067, 0x2068, 0x2069};
  for (size_t i = 0; i < STITCH__COUNT(marks); i++) {
    unsigned second = 0x80 | (marks[i] >> 6 & 0x3f), third = 0x80 | (marks[i] & 0x3f);
    char expected[32];
    snprintf(expected, sizeof expected, "a\\xe2\\x%02x\\x%02xb", second, third);
    stitch__set_message(&last_error, "a\xe2%c%cb", second, third);
    cr_assert_str_eq(last_error.message, expected);
  }
  stitch__set_message(&last_error, "\u05d0\u0627\u200d\xd8\x9c");
  cr_assert_str_eq(last_error.message, "\u05d0\u0627\u200d\\xd8\\x9c");
}

Test(values, a_hook_that_fails_oddly_still_gives_an_error) {
  FAILS(stitch__hook_failed(STITCH_IO_ERROR, "infer", &last_error), STITCH_IO_ERROR, "infer",
        "no message");
  FAILS(stitch__hook_failed(STITCH_RECORD_AGAIN, "record", &last_error), STITCH_FAILED,
        "record returned -2");
  memset(last_error.message, 'x', sizeof last_error.message);
  cr_assert_eq(stitch__hook_failed(STITCH_FAILED, "execute", &last_error), STITCH_FAILED);
  stitch__prefix(&last_error, "call %d", 3);
  cr_assert(!strncmp(last_error.message, "call 3: xxx", 11) && strstr(last_error.message, "x..."));
}

Test(values, numbers_convert_only_when_nothing_is_lost) {
  stitch__region region = {&heap};
  stitch_attr big = STITCH_INT("a", (1LL << 53) + 1), edge = STITCH_FLOAT("a", 0x1p63),
              one = STITCH_INT("a", 1);
  stitch_attr halves = STITCH_FLOATS("a", ((double[]){2, 2.5}), 2);
  FAILS(stitch__attr_convert(&region, &big, STITCH_ATTR_FLOAT, &last_error), STITCH_TYPE_MISMATCH,
        "expected float");
  FAILS(stitch__attr_convert(&region, &edge, STITCH_ATTR_INT, &last_error), STITCH_TYPE_MISMATCH,
        "expected int");
  FAILS(stitch__attr_convert(&region, &one, STITCH_ATTR_BOOL, &last_error), STITCH_TYPE_MISMATCH,
        "expected bool");
  FAILS(stitch__attr_convert(&region, &halves, STITCH_ATTR_INTS, &last_error), STITCH_TYPE_MISMATCH,
        "item 1");
  OK(stitch__attr_convert(&region, &one, STITCH_ATTR_FLOATS, &last_error));
  cr_assert(one.count == 1 && one.as.floats[0] == 1.0);
  stitch__region_free(&region);
}

Test(values, a_dictionary_is_sorted_and_cannot_hold_itself) {
  stitch__region region = {&heap};
  stitch_attr items[] = {STITCH_INT("b", 1), STITCH_STRING("a", "text")},
              dict = STITCH_DICT("d", items, 2), copy;
  OK(stitch__attr_copy(&region, &dict, &copy, &last_error));
  cr_assert(!strcmp(copy.as.items[0].as.s, "text") && copy.as.items[0].count == 4 &&
            copy.as.items[1].as.i == 1);
  items[1] = dict;
  FAILS(stitch__attr_copy(&region, &dict, &copy, &last_error), STITCH_OUT_OF_RANGE, "limit of 32");
  stitch__region_free(&region);
}
