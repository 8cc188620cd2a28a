/* Large programs load, and what is past a limit is refused, all within 1 GiB. */
#include "tests/format/support.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED __has_feature(address_sanitizer)
#else
#define SANITIZED 0
#endif

static void set_up(void) {
  open_registries();
  if (!SANITIZED) cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}), 0);
}

TestSuite(limits, .init = set_up, .fini = close_registries);

static void need_memory_cap(void) {
  if (SANITIZED) cr_skip_test("AddressSanitizer cannot run under a memory cap");
}

static char *repeat(const char *piece, size_t times) {
  size_t length = strlen(piece);
  char *text = format("%*s", (int)(length * times), "");
  for (size_t i = 0; i < length * times; i += length)
    memcpy(text + i, piece, length); /* NOLINT(bugprone-not-null-terminated-result) */
  return text;
}

static const char *with_attr(const char *value) {
  return format("{\"stitch\": 1, \"calls\": [{\"handler\": \"a.b\", \"attrs\": {\"a\": %s}}]}",
                value);
}

Test(limits, a_quarter_of_a_million_calls_load) {
  enum { CALLS = 250000 };
  need_memory_cap();
  FILE *file = fopen(scratch_path("large.json"), "w");
  cr_assert(file);
  fputs("{\"stitch\": 1, \"inputs\": [{\"name\": \"v0\", \"type\": \"f32[8]\"}], \"calls\": [",
        file);
  for (int i = 0; i < CALLS; i++)
    fprintf(file,
            "%s{\"handler\": \"t.all\", \"args\": [\"v%d\"], \"results\": [\"v%d\"], \"attrs\": "
            "{\"factor\": 0.5}, \"metadata\": {\"layer\": \"%d\"}}\n",
            i ? "," : "", i, i + 1, i);
  fputs("]}", file);
  fclose(file);
  stitch_program *program;
  OK(stitch_program_load(with_plugin, scratch_path("large.json"), NULL, &program, &last_error));
  cr_assert_eq(stitch_program_count(program, STITCH_PART_CALLS), CALLS);
  stitch_program_release(program);
}

Test(limits, file_size) {
  const char *path = scratch_path("huge.json");
  write_file(path, "{");
  cr_assert_eq(truncate(path, (256 << 20) + 1), 0);
  stitch_program *program;
  FAILS(stitch_program_load(with_plugin, path, NULL, &program, &last_error), STITCH_OUT_OF_RANGE,
        "256 MiB");
}

Test(limits, a_stream_without_end) {
  need_memory_cap();
  stitch_program *program;
  FAILS(stitch_program_load(with_plugin, "/dev/zero", NULL, &program, &last_error),
        STITCH_OUT_OF_RANGE, "256 MiB");
}

Test(limits, number_of_calls) {
  FAILS(parse(format("{\"stitch\": 1, \"calls\": [%s{}]}", repeat("{},", 1000000)), NULL),
        STITCH_OUT_OF_RANGE, "\"calls\"", "1000000 entries");
}

Test(limits, size_of_an_entry) {
  need_memory_cap();
  FAILS(parse(with_attr(format("[%s{}]", repeat("{},", 10000000))), NULL), STITCH_OUT_OF_RANGE,
        "1000000 keys and values");
  FAILS(parse(with_attr(format("\"%*s\"", 33 << 20, "")), NULL), STITCH_OUT_OF_RANGE, "32 MiB");
}

Test(limits, a_missing_bracket_is_not_blamed_on_a_limit) {
  FAILS(parse(format("{\"stitch\": 1, \"calls\": [\n%s]}", repeat("{\"args\": [],\n", 500)), NULL),
        STITCH_INVALID_ARGUMENT, "line 3, column 1");
}

Test(limits, nesting) {
  FAILS(parse(with_attr(repeat("[", 1000000)), NULL), STITCH_OUT_OF_RANGE, "100 levels");
  const char *level = "{\"dict\": {\"a\": ";
  HAS(text_of(program_of(with_plugin,
                         with_attr(format("%s[1]%s", repeat(level, 32), repeat("}}", 32))))),
      "{\"ints\": [1]}");
  FAILS(parse(with_attr(format("%s1%s", repeat(level, 33), repeat("}}", 33))), NULL),
        STITCH_OUT_OF_RANGE, "32");
}

static stitch_status parse_input(const char *name, const char *type) {
  return parse(
      format("{\"stitch\": 1, \"inputs\": [{\"name\": \"%s\", \"type\": \"%s\"}]}", name, type),
      NULL);
}

Test(limits, names_ranks_and_sizes) {
  OK(parse_input(repeat("n", 1024), "f32[1,1,1,1,1,1,1,1]"));
  FAILS(parse_input(repeat("n", 1025), "f32[]"), STITCH_OUT_OF_RANGE, "1024 bytes");
  FAILS(parse_input("x", "f32[1,1,1,1,1,1,1,1,1]"), STITCH_OUT_OF_RANGE, "rank");
  FAILS(parse_input("x", "f32[4294967296,4294967296]"), STITCH_OUT_OF_RANGE, "64 TiB");
}

Test(limits, what_could_not_be_read_is_not_written) {
  need_memory_cap();
  static int64_t zeros[1000000];
  stitch_program *program = program_of(
      with_plugin, JSON({"stitch" : 1, "inputs" : [ {"name" : "x", "type" : "f32[]"} ]}));
  OK(stitch_program_add_call(program,
                             STITCH_CALL("t.all", STITCH_NAMES("x"), STITCH_NAMES("y"),
                                         STITCH_VALUES(STITCH_INTS("axes", zeros, 1000000))),
                             &last_error));
  FAILS(write_for(program, NULL, NULL), STITCH_OUT_OF_RANGE, "could not be read back", "1000000");
}
