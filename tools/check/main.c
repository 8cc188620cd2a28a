/* ffi-check: tests that the handlers of a plugin keep the promises of their descriptors. */
#include "base/status.h"
#include "tools/check/report.h"
#include "tools/common/tool.h"

#include <sys/stat.h>

enum { DEFAULT_THREADS = 4, MOST_THREADS = 1024, DEFAULT_LIMIT_S = 60 };

typedef struct settings {
  report report;
  session session;
  const char *devices[2]; /* those at hand */
  size_t device_count;
} settings;

static stitch_status find_devices(tool *t, settings *s) {
  const char *wanted = t->device_name;
  if (!wanted || !strcmp(wanted, "cpu")) s->devices[s->device_count++] = "cpu";
  if (wanted && s->device_count) return STITCH_OK;
  verdict gpu;
  s->session.device = wanted ? wanted : "cuda";
  STITCH__TRY(session_probe(&s->session, &gpu, &t->error));
  if (gpu.outcome == PASSED) {
    s->devices[s->device_count++] = s->session.device;
    tool_note(t, "device %s", gpu.why.message);
  } else if (wanted) {
    return STITCH__FAIL(&t->error, STITCH_NOT_FOUND, "%s", gpu.why.message);
  } else {
    report_one(&s->report, SKIPPED, "every handler", "cuda", gpu.why.message);
  }
  return STITCH_OK;
}

static stitch_status run_session(tool *t, settings *s, const char *device, journal *out_journal) {
  s->session.device = device;
  report_progress(&s->session);
  stitch_status status = session_run(&s->session, out_journal, &t->error);
  report_progress(NULL);
  if (status == STITCH_OK) report_session(&s->report, &s->session, out_journal);
  return status;
}

static stitch_status check_handler(tool *t, settings *s) {
  const subject *handler = &s->session.handler;
  journal j;
  size_t failures = s->report.counts[FAILED];
  STITCH__TRY(run_session(t, s, NULL, &j));
  const char *obstacle = s->report.counts[FAILED] > failures
                             ? "it failed a rule that needs no device"
                         : j.verdicts[0].outcome != PASSED ? "no call of it is known"
                                                           : NULL;
  for (size_t i = 0; i < s->device_count && !handler->is_retired; i++) {
    const char *device = s->devices[i];
    if (obstacle)
      report_one(&s->report, SKIPPED, handler->name, device, obstacle);
    else if (!handler->has_cpu && !strcmp(device, "cpu"))
      report_one(&s->report, SKIPPED, handler->name, device, "it has no CPU implementation");
    else
      STITCH__TRY(run_session(t, s, device, &j));
  }
  return STITCH_OK;
}

static stitch_status check_plugin(tool *t, settings *s) {
  session *all = &s->session;
  verdict loading;
  STITCH__TRY(session_list(all, &loading, &t->error));
  bool loads = loading.outcome == PASSED;
  if (loads) STITCH__TRY(find_devices(t, s));
  report_one(&s->report, loading.outcome, all->plugin_path, NULL, loading.why.message);
  while (loads && fread(&all->handler, sizeof all->handler, 1, all->subjects))
    STITCH__TRY(check_handler(t, s));
  report_totals(&s->report);
  return STITCH_OK;
}

static int run(tool *t) {
  settings *s = t->user;
  const char *path = s->session.plugin_path = t->operands.items[0];
  struct stat file;
  if (!stat(path, &file) && S_ISDIR(file.st_mode))
    return tool_usage_error(t, "%s is a directory, expected one plugin's file", path);
  stitch_status status = check_plugin(t, s);
  if (s->session.subjects) fclose(s->session.subjects);
  TOOL_TRY(t, status);
  return s->report.counts[FAILED] ? TOOL_FAILED : TOOL_OK;
}

int main(int argc, char **argv) {
  settings s = {.session = {.threads = DEFAULT_THREADS, .seed = 1, .limit_s = DEFAULT_LIMIT_S}};
  tool t;
  const tool_option options[] = {
      {"device", "cpu|cuda[:N]", "default: the CPU, and the first GPU if any",
       .text = &t.device_name},
      {"only", "HANDLER", "check just this handler; may be repeated", .list = &s.session.only},
      {"seed", "N", "of the random data; default: 1", .integer = &s.session.seed,
       .most = INT64_MAX},
      {"threads", "N", "workers that CPU tasks see; default: 4", .integer = &s.session.threads,
       .least = 1, .most = MOST_THREADS},
      {"time-limit", "SECONDS", "for a handler on one device; default: 60",
       .integer = &s.session.limit_s, .least = 1, .most = INT32_MAX},
      {"plugins", "DIR", "other plugins, for a gradient or a\npredecessor; may be repeated",
       .list = &s.session.other_paths},
      {"allow-writable", NULL, "accept plugins that any user can write to",
       .flag = &s.session.allow_writable},
      {"verbose", NULL, "print a line for each rule", 'v', .flag = &s.report.verbose},
      {"tap", NULL, "print TAP, for a test harness", .flag = &s.report.tap},
      {0}};
  t = (tool){.name = "ffi-check",
             .usage = "PLUGIN.so [OPTION]...",
             .summary =
                 "Runs each handler of a plugin on random data, eagerly and in graphs, and names\n"
                 "the first rule that it breaks. The manual page lists the rules.\n",
             .examples = "  ffi-check acme.so                     every handler, on every device\n"
                         "  ffi-check acme.so --device cpu -v     each rule that holds on the CPU\n"
                         "  ffi-check acme.so --only acme.axpy --seed 7\n"
                         "  ffi-check acme.so --tap >acme.tap\n",
             .options = options,
             .operand = "PLUGIN.so",
             .most_operands = 1,
             .user = &s};
  return tool_main(&t, argc, argv, run);
}
