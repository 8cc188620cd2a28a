/* The golden files, which every later release must read, and files as people write them. */
#include "program/program.h"
#include "tests/format/support.h"

#include <locale.h>
#include <stdlib.h>

TestSuite(reading, .init = open_registries, .fini = close_registries);

Test(reading, golden_files_save_as_they_are) {
  const char *saved = golden("saved.json");
  cr_assert_str_eq(text_of(program_of(with_plugin, saved)), saved);
  cr_assert_str_eq(text_of(program_of(without_plugin, saved)), saved);
  cr_assert_str_eq(text_of(program_of(with_plugin, JSON({"stitch" : 1}))), golden("empty.json"));
}

Test(reading, golden_file_means_what_it_says) {
  const stitch_program *program = program_of(with_plugin, golden("saved.json"));
  cr_assert_str_eq(program->metadata[1].value, "\"q\" \\ <b>\n\t\x1b[31m\x7f\xc2\x9b");
  cr_assert_eq(program->params.items[2].as.i, INT64_MIN);
  const stitch_pair *flat = stitch_program_metadata(program, "flat");
  cr_assert(!strcmp(flat[0].value, "flat") && !flat[1].key);

  const stitch__call *calls = program->calls.items;
  const stitch_attr *attrs = calls[1].attrs;
  static const uint64_t weights[] = {0x8000000000000000,
                                     0x3fb999999999999a,
                                     0x3ee4f8b588e368f1,
                                     0x7fefffffffffffff,
                                     1,
                                     0x7ff0000000000000,
                                     0xfff0000000000000,
                                     0x7ff8000000000000,
                                     0xfff8000000000000,
                                     0x7ff0000000000001};
  cr_assert(attrs[4].count == 3 && !memcmp(attrs[4].as.bytes, "\0\xff\x7f", 3));
  cr_assert_eq(attrs[5].as.ints[0], INT64_MAX);
  cr_assert(attrs[6].count == 10 && !memcmp(attrs[6].as.bytes, weights, sizeof weights));
  cr_assert_eq(attrs[7].as.items[0].as.items[0].as.i, (1LL << 53) + 1);
  cr_assert(calls[1].after_count == 1 && calls[1].after[0] == 0);
  cr_assert_eq(program->values.items[calls[0].values[0]].offset, 14 * 4 * 2);
  cr_assert_eq(calls[3].values[1], STITCH__NONE);
  cr_assert(!calls[4].handler && calls[4].version == 7);
}

Test(reading, shorthand_and_any_key_order_give_the_same_program) {
  cr_assert_str_eq(text_of(program_of(with_plugin, golden("by-hand.json"))), golden("saved.json"));
}

Test(reading, defaults_are_saved_as_they_stand) {
  const char *text =
      text_of(program_of(with_plugin, JSON({
                           "stitch" : 1,
                           "inputs" : [ {"name" : "x", "type" : "f32[]"} ],
                           "calls" : [ {"handler" : "t.all", "args" : ["x"], "results" : ["y"]} ]
                         })));
  HAS(text, "\"count\": {\"int\": 7}, \"factor\": {\"float\": 0.25}");
}

Test(reading, byte_order_mark_and_crlf_change_nothing) {
  const char *saved = golden("saved.json");
  char *windows = format("\xef\xbb\xbf%s%s", saved, saved), *to = windows + 3;
  for (const char *from = saved; *from; *to++ = *from++)
    if (*from == '\n') *to++ = '\r';
  *to = '\0';
  cr_assert_str_eq(text_of(program_of(with_plugin, windows)), saved);
  FAILS(parse("\xef\xbb\xbf{\r\n\"stitch\": 1,\r\n\"dim\": {}}", NULL), STITCH_INVALID_ARGUMENT,
        "line 3, column 1");
}

static void check_in_locale(const char *name, const char *half) {
  setenv("LOCPATH", format("%s/tests/format/locales", getenv("STITCH_BUILD_DIR")), 1);
  if (!setlocale(LC_NUMERIC, name)) cr_skip_test("localedef could not make the locale");
  cr_assert_str_eq(text_of(program_of(with_plugin, golden("by-hand.json"))), golden("saved.json"));
  cr_assert_str_eq(format("%g", 0.5), half);
  setlocale(LC_NUMERIC, "C");
}

Test(reading, decimal_comma_changes_nothing) {
  check_in_locale("comma", "0,5");
}

Test(reading, decimal_mark_of_two_bytes_changes_nothing) {
  check_in_locale("arabic", "0\u066b5");
}

static const char *with_param(const char *param, const char *attrs) {
  return format("{\"stitch\": 1, \"params\": {\"p\": %s}, \"inputs\": [{\"name\": \"x\", \"type\": "
                "\"f32[]\"}], \"calls\": [{\"handler\": \"t.all\", \"args\": [\"x\"], \"results\": "
                "[\"y\"], \"attrs\": {\"%s\": {\"param\": \"p\"}}}]}",
                param, attrs);
}

Test(reading, only_a_bare_parameter_takes_the_type_of_its_use) {
  HAS(text_of(program_of(with_plugin, with_param("2", "factor"))), "\"p\": {\"float\": 2.0}");
  HAS(text_of(program_of(with_plugin, with_param("2.0", "count"))), "\"p\": {\"int\": 2}");
  FAILS(parse(with_param("2.5", "count"), NULL), STITCH_TYPE_MISMATCH, "expected int");
  FAILS(parse(with_param("2", "axes"), NULL), STITCH_INVALID_ARGUMENT, "must be a constant");
  FAILS(parse(with_param("{\"int\": 2}", "factor"), NULL), STITCH_TYPE_MISMATCH, "expected float");
}

/* Each is in memory of just its size, so that a sanitizer sees any read past the end. */
static stitch_status parse_bytes(const char *text, size_t length) {
  char *copy = memcpy(malloc(length ? length : 1), text, length);
  stitch_program *program = NULL;
  last_error.message[0] = '\0';
  stitch_status status =
      stitch_program_parse(with_plugin, copy, length, NULL, &program, &last_error);
  stitch_program_release(program);
  free(copy);
  return status;
}

Test(reading, every_truncation_is_refused_as_cut_off) {
  const char *text = golden("saved.json");
  size_t whole = strlen(text) - strlen("\n");
  FAILS(parse_bytes(text, 0), STITCH_INVALID_ARGUMENT, "empty");
  for (size_t length = 1; length < whole; length++)
    if (parse_bytes(text, length) != STITCH_INVALID_ARGUMENT ||
        !strstr(last_error.message, "cut off"))
      cr_assert_fail("at %zu bytes: %s", length, last_error.message);
  OK(parse_bytes(text, whole));
}

Test(reading, a_damaged_byte_gives_a_program_or_a_message) {
  char *text = golden("by-hand.json");
  size_t length = strlen(text), refused = 0;
  uint64_t seed = 1;
  for (size_t i = 0; i < length; i++) {
    static const char damage[] = "{}[],:\"\\ \n/0-.en\xff";
    char old = text[i];
    text[i] = damage[random_below(&seed, sizeof damage)];
    if (parse_bytes(text, length) != STITCH_OK) {
      if (!last_error.message[0]) cr_assert_fail("no message for byte %zu", i);
      refused++;
    }
    text[i] = old;
  }
  cr_assert_gt(refused, length / 2);
}

Test(reading, all_missing_handlers_are_listed_with_versions_and_near_names) {
  stitch_program *program =
      program_of(with_plugin, JSON({
                   "stitch" : 1,
                   "calls" : [
                     {"handler" : "t.tree", "version" : 2}, {"handler" : "t.pokes"},
                     {"handler" : "far.away", "version" : 9}
                   ]
                 }));
  FAILS(stitch__program_freeze(program, &last_error), STITCH_NOT_FOUND, "t.tree version 2",
        "t.three", "t.pokes version 1", "\"t.poke\"", "far.away version 9");
}
