/* Numbers, text and timings, as every tool handles them. */
#include "tests/runner/common.h"
#include "tools/common/json_file.h"
#include "tools/common/options.h"
#include "tools/common/stats.h"
#include "tools/common/terminal.h"

Test(numbers, only_a_whole_decimal_text_is_a_number) {
  int64_t integer;
  double real;
  cr_assert(tool_parse_integer("-010", -10, 10, &integer) && integer == -10);
  cr_assert_not(tool_parse_integer("11", -10, 10, &integer));
  cr_assert_not(tool_parse_integer("9223372036854775808", 0, INT64_MAX, &integer));
  cr_assert(tool_parse_float("-2.5e-1", &real) && real == -0.25);
  cr_assert(tool_parse_float("5e-324", &real) && real > 0);
  const char *neither[] = {"", " 1", "1 ", "1k", "1,5", "0x10", "-", "1e999", "1e-999"};
  for (size_t i = 0; i < sizeof neither / sizeof *neither; i++) {
    cr_assert_not(tool_parse_integer(neither[i], INT64_MIN, INT64_MAX, &integer), "%s", neither[i]);
    cr_assert_not(tool_parse_float(neither[i], &real), "%s", neither[i]);
  }
}

Test(terminal, foreign_text_stays_text) {
  const char *cases[][3] = {
      {"caf\u00e9 \U0001F600", "caf\u00e9 \U0001F600", "\"caf\u00e9 \U0001F600\""},
      {"\033[2J\n\"\\", "\\x1b[2J\\x0a\"\\", "\"\\u001b[2J\\n\\\"\\\\\""},
      {"\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\""},
      {"\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\"\\u2028\""},
      {"\xd8\x9c\xe2\x80\x8e", "\\xd8\\x9c\\xe2\\x80\\x8e", "\"\\u061c\\u200e\""},
      {"\xc0\xaf\xe2", "\\xc0\\xaf\\xe2", "\"\\ufffd\\ufffd\\ufffd\""},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char plain[64] = "", json[64] = "";
    FILE *stream = fmemopen(plain, sizeof plain, "w");
    terminal_print(stream, STYLE_RED, cases[i][0]);
    fclose(stream);
    stream = fmemopen(json, sizeof json, "w");
    stitch__put_string(&JSON_WRITER(stream), NULL, cases[i][0]);
    fclose(stream);
    cr_assert_str_eq(plain, cases[i][1]);
    cr_assert_str_eq(json, cases[i][2]);
  }
  cr_assert_eq(terminal_width("caf\u00e9\n"), 8);
}

Test(timings, median_of_few_and_of_more_than_fit) {
  static timings few, many;
  cr_assert_eq(timings_median(&few), 0);
  timings_add(&few, 900), timings_add(&few, 10), timings_add(&few, 20);
  cr_assert_eq(timings_median(&few), 20);
  for (uint64_t ns = 0; ns < 1000000; ns++)
    timings_add(&many, ns);
  uint64_t median = timings_median(&many);
  cr_assert(median > 480000 && median < 520000, "%llu", (unsigned long long)median);
}
