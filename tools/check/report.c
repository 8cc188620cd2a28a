#include "tools/check/report.h"
#include "base/status.h"
#include "tools/common/terminal.h"

#include <inttypes.h>

void report_progress(const session *s) {
  if (!terminal_is_interactive(stderr)) return;
  fflush(stdout);
  fputs("\r\033[K", stderr);
  if (s) terminal_print(stderr, STYLE_DIM, s->handler.name);
}

static size_t total(const report *r) {
  return r->counts[PASSED] + r->counts[SKIPPED] + r->counts[FAILED];
}

static void print_detail(const report *r, const char *label, const char *text) {
  if (!*text) return;
  printf(r->tap ? "# %s" : "         %s", label);
  terminal_print(stdout, STYLE_PLAIN, text);
  putchar('\n');
}

static void print_line(const report *r, outcome result, const char *title, const char *remark) {
  static const struct {
    const char *word;
    terminal_style style;
  } looks[] = {[SKIPPED] = {"skipped  ", STYLE_YELLOW},
               [PASSED] = {"passed   ", STYLE_GREEN},
               [FAILED] = {"FAILED   ", STYLE_RED}};
  if (r->tap) {
    printf("%sok %zu - ", result == FAILED ? "not " : "", total(r));
    stitch_error plain; /* in TAP, a hash starts a directive */
    stitch__set_message(&plain, "%s", title);
    for (char *hash = plain.message; (hash = strchr(hash, '#'));)
      *hash = '_';
    terminal_print(stdout, STYLE_PLAIN, plain.message);
  } else {
    terminal_print(stdout, looks[result].style, looks[result].word);
    terminal_print(stdout, STYLE_PLAIN, title);
  }
  fputs(r->tap && result == SKIPPED ? " # SKIP " : ": ", stdout);
  terminal_print(stdout, STYLE_PLAIN, remark);
  putchar('\n');
}

static stitch_error title_of(const char *what, const char *device, const char *rule_name) {
  stitch_error title;
  stitch__set_message(&title, "%s", what);
  if (device) stitch__append(&title, " on %s", device);
  if (rule_name) stitch__append(&title, ", %s", rule_name);
  return title;
}

void report_one(report *r, outcome result, const char *what, const char *device, const char *why) {
  r->counts[result]++;
  print_line(r, result, title_of(what, device, NULL).message, why);
}

/* As a shell must be given it. */
static void append_word(stitch_error *command, const char *before, const char *word) {
  bool is_plain = !word[strcspn(word, " \t\n!\"#$&'()*;<>?[\\]`{|}~")];
  stitch__append(command, "%s %s", before, is_plain ? "" : "'");
  for (; *word; word++)
    stitch__append(command, *word == '\'' ? "'\\%c'" : "%c", *word);
  if (!is_plain) stitch__append(command, "'");
}

static void print_failure(const report *r, const session *s, const journal *j, size_t index) {
  print_detail(r, "fault:  ", j->verdicts[index].why.message);
  print_detail(r, "call:   ", j->call.message);
  print_detail(r, "when:   ", j->step);
  stitch_error command = {""};
  append_word(&command, "ffi-check", s->plugin_path);
  for (size_t i = 0; i < s->other_paths.count; i++)
    append_word(&command, " --plugins", s->other_paths.items[i]);
  if (s->allow_writable) stitch__append(&command, " --allow-writable");
  append_word(&command, " --only", s->handler.name);
  stitch__append(&command, " --seed %" PRId64, s->seed);
  if (s->device) stitch__append(&command, " --device %s", s->device);
  if (s->device && !strcmp(s->device, "cpu"))
    stitch__append(&command, " --threads %" PRId64, s->threads);
  print_detail(r, "repeat: ", command.message);
}

void report_session(report *r, const session *s, const journal *j) {
  const char *name = s->handler.name;
  const rule *rules = session_rules(s);
  stitch_error passed = {""};
  size_t end = 0;
  for (bool has_failed = false; rules[end].name && !has_failed; end++) {
    const verdict *v = &j->verdicts[end];
    if (v->outcome == NOT_CLAIMED) continue;
    r->counts[v->outcome]++;
    if (v->outcome == PASSED && !r->tap && !r->verbose) {
      stitch__append(&passed, "%s%s", *passed.message ? " " : "", rules[end].name);
      continue;
    }
    has_failed = v->outcome == FAILED;
    print_line(r, v->outcome, title_of(name, s->device, rules[end].name).message,
               v->outcome == SKIPPED ? v->why.message : rules[end].text);
    if (has_failed) print_failure(r, s, j, end);
    if (has_failed) *passed.message = '\0';
  }
  if (*passed.message)
    print_line(r, PASSED, title_of(name, s->device, NULL).message, passed.message);
  if (rules[end].name)
    report_one(r, SKIPPED, name, s->device, "the rules after the one that failed");
}

void report_totals(const report *r) {
  if (r->tap) printf("1..%zu\n", total(r));
  printf("%s%zu passed, %zu failed, %zu skipped\n", r->tap ? "# " : "\n", r->counts[PASSED],
         r->counts[FAILED], r->counts[SKIPPED]);
}
