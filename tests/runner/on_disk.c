/* JSON files as people save them, and output files whose writer dies. */
#include "tests/runner/common.h"
#include "tests/runner/folder.h"
#include "tools/common/json_file.h"
#include "tools/common/out_file.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(on_disk, .init = enter_directory, .fini = remove_directory);

static void put(const char *text) {
  FILE *file = fopen("é a.json", "w");
  cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static stitch__json *json;

static stitch_status read_back(const char *text) {
  if (text) put(text);
  return json_file_read("é a.json", 0, &json, &last_error);
}

Test(on_disk, json_may_have_a_byte_order_mark_crlf_and_points_in_whole_numbers) {
  OK(read_back("\xef\xbb\xbf[3,\r\n 3.0, 0.3e1, 3.5, 4, 4.0, 1e300, \"3\", null]\r\n"));
  cr_assert_eq(stitch__json_item_count(json), 9);
  for (size_t i = 0; i < stitch__json_item_count(json); i++) {
    int64_t number = -1;
    cr_assert_eq(stitch__json_whole_number(stitch__json_item(json, i), 0, 3, &number), i < 3, "%zu",
                 i);
    cr_assert_eq(number, i < 3 ? 3 : -1);
  }
  stitch__json_free(json);
}

Test(on_disk, a_mistake_in_json_is_told_by_place_and_cause) {
  static const char *const cases[][2] = {
      {"{\"a\": 1,\r\n}", "line 1, column 8: JSON allows no trailing comma"},
      {"[1, ]", "line 1, column 3: JSON allows no trailing comma"},
      {"// note\n{}", "line 1, column 1: JSON has no comments"},
      {"{\n  # note\n}", "line 2, column 3: JSON has no comments"},
      {"{\"a\": }", "line 1, column 7: unexpected token near '}'"},
      {"{'a': 1}", "line 1, column 2: JSON strings stand between straight double quotes"},
      {"{\"a\": [1", "line 1, column 9: the text ends too early"},
      {"[1] x", "line 1, column 5: end of file expected"},
      {"", "this is an empty file"},
      {"\xff\xfe{", "this is text in UTF-16"},
      {"version https://git-lfs.github.com/spec/v1\n", "this is a Git LFS pointer"},
      {"<html>", "this is a web page"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    FAILS(read_back(cases[i][0]), STITCH_INVALID_ARGUMENT, "é a.json: ", cases[i][1]);
}

Test(on_disk, a_kill_before_the_commit_leaves_the_old_file) {
  put("[1]");
  pid_t child = fork();
  if (child == 0) {
    out_file file;
    if (out_file_open(&file, "é a.json", NULL) || fputs("[1, 2", file.stream) < 0 ||
        fflush(file.stream))
      _exit(1);
    raise(SIGKILL);
  }
  int status;
  cr_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
  OK(read_back(NULL));
  cr_assert_eq(stitch__json_item_count(json), 1);
  stitch__json_free(json);
}
