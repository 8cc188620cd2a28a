/* Format 2. */
#include "tests/format/support.h"

TestSuite(sizes, .init = open_registries, .fini = close_registries);

static const char *file_with(int format_number, const char *entry) {
  return format("{\"stitch\": %d, \"dims\": {\"n\": 4}, \"inputs\": [{\"name\": \"x\", \"type\": "
                "\"f32[n]\"}], \"calls\": [%s]}",
                format_number, entry);
}

Test(sizes, the_golden_file_saves_as_it_is_and_means_what_it_says) {
  const char *saved = golden("sizes.json");
  cr_assert_str_eq(text_of(program_of(without_plugin, saved)), saved);
  stitch_program *program = program_of(with_plugin, saved);
  cr_assert_str_eq(text_of(program), saved);
  stitch_item windows = {sizeof windows};
  OK(stitch_program_item(program, STITCH_PART_OUTPUTS, 1, &windows, &last_error));
  cr_assert(windows.type.shape[0] == 21 && windows.flags == STITCH_STRIDED);
}

Test(sizes, a_program_gets_the_lowest_format_that_holds_it) {
  static const char *const plain[] = {
      "{\"view\": \"v\", \"of\": \"x\", \"slice\": \"2-1:n\"}",
      "{\"handler\": \"t.three\", \"version\": 3, \"args\": [\"x\"], \"results\": [{\"name\": "
      "\"y\", \"type\": \"f32[(n)]\"}], \"attrs\": {\"n\": {\"size\": \"6//2\"}}}"};
  for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
    HAS(text_of(program_of(with_plugin, file_with(2, plain[i]))), "\"stitch\": 1");
  static const char *const newer[] = {
      "{\"view\": \"v\", \"of\": \"x\", \"slice\": \"n-1:\"}",
      "{\"view\": \"v\", \"of\": \"x\", \"slice\": \":9223372036854775807\"}",
      "{\"view\": \"v\", \"of\": \"x\", \"index\": \"[:]\"}",
      "{\"handler\": \"absent.f\", \"attrs\": {\"k\": {\"size\": \"n\"}}}", "{\"check\": \"n>0\"}"};
  for (size_t i = 0; i < sizeof newer / sizeof *newer; i++) {
    HAS(text_of(program_of(with_plugin, file_with(2, newer[i]))), "\"stitch\": 2");
    FAILS(parse(file_with(1, newer[i]), NULL), STITCH_INCOMPATIBLE, "line 1", "needs format 2");
  }
}

Test(sizes, a_call_of_a_handler_past_version_1_states_its_version) {
  FAILS(parse(file_with(2, "{\"handler\": \"t.three\", \"args\": [\"x\"], \"results\": [\"y\"]}"),
              NULL),
        STITCH_INVALID_ARGUMENT, "must state the \"version\"", "t.three is at version 3");
  OK(parse(file_with(2, "{\"handler\": \"t.stated\"}"), NULL));
}

static stitch_status rename_count(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->rename(step, "count", "n");
}

static stitch_status read_count(stitch_migration *step, stitch_error *error) {
  (void)error;
  cr_assert_null(step->get(step, "count"));
  return STITCH_OK;
}

Test(sizes, a_migration_may_move_a_size_but_not_read_it) {
  const char *old =
      file_with(2, "{\"handler\": \"t.three\", \"version\": 2, \"args\": [\"x\"], "
                   "\"results\": [\"y\"], \"attrs\": {\"count\": {\"size\": \"n + 1\"}}}");
  step_hook = rename_count;
  HAS(text_of(program_of(with_plugin, old)), "\"n\": {\"size\": \"n+1\"}");
  step_hook = read_count;
  FAILS(parse(old, NULL), STITCH_INCOMPATIBLE, "cannot upgrade t.three", "\"count\"", "n + 1");
}
