/* ffi-check: tests that the handlers of a plugin keep the promises of their descriptors. */
#include "base/status.h"
#include "tools/check/report.h"
#include "tools/common/tool.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { DEFAULT_THREADS = 4, MOST_THREADS = 1024, DEFAULT_LIMIT_S = 60 };

typedef struct settings {
  report report;
  session session;
  tool_list only, other_paths;
  bool allow_writable;
  const char *devices[2]; /* those at hand */
  size_t device_count;
} settings;

/* The plugin comes first, so that it hides any installed copy of itself. */
static stitch_status open_registry(tool *t, const settings *s) {
  const char **paths = calloc(s->other_paths.count + 2, sizeof *paths);
  if (!paths) return STITCH__NO_MEMORY(&t->error);
  paths[0] = s->report.plugin_path;
  for (size_t i = 0; i < s->other_paths.count; i++)
    paths[i + 1] = s->other_paths.items[i];
  stitch_registry_options options = {sizeof options, paths, .flags = STITCH_SCAN_GUARDED};
  if (s->allow_writable) options.flags |= STITCH_SCAN_ALLOW_WRITABLE;
  stitch_status status = stitch_registry_open(&options, &t->registry, &t->error);
  free(paths);
  return status;
}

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

static stitch_status check_handler(tool *t, settings *s, const stitch_handler *handler) {
  journal j;
  s->session.handler = stitch__registry_handler(t->registry, handler->name);
  size_t failures = s->report.counts[FAILED];
  STITCH__TRY(run_session(t, s, NULL, &j));
  const char *obstacle = s->report.counts[FAILED] > failures
                             ? "it failed a rule that needs no device"
                         : j.verdicts[0].outcome != PASSED ? "no call of it is known"
                                                           : NULL;
  for (size_t i = 0; i < s->device_count && !(handler->flags & STITCH_RETIRED); i++) {
    const char *device = s->devices[i];
    if (obstacle)
      report_one(&s->report, SKIPPED, handler->name, device, obstacle);
    else if (!handler->cpu && !strcmp(device, "cpu"))
      report_one(&s->report, SKIPPED, handler->name, device, "it has no CPU implementation");
    else
      STITCH__TRY(run_session(t, s, device, &j));
  }
  return STITCH_OK;
}

static bool is_wanted(const settings *s, const char *name) {
  for (size_t i = 0; i < s->only.count; i++)
    if (!strcmp(s->only.items[i], name)) return true;
  return !s->only.count;
}

static stitch_status check_plugin(tool *t, settings *s, const stitch_plugin *plugin) {
  for (size_t i = 0; i < s->only.count; i++) {
    const stitch_handler *found;
    STITCH__TRY(stitch_registry_find(t->registry, s->only.items[i], &found, &t->error));
    if (stitch__plugin_descriptor(((const stitch__handler *)found)->plugin) != plugin)
      return STITCH__FAIL(&t->error, STITCH_NOT_FOUND, "%s is not in %s", found->name,
                          s->report.plugin_path);
  }
  STITCH__TRY(find_devices(t, s));
  report_one(&s->report, PASSED, s->report.plugin_path, NULL, "it loads");
  for (const stitch_handler *const *handler = plugin->handlers; *handler; handler++)
    if (is_wanted(s, (*handler)->name)) STITCH__TRY(check_handler(t, s, *handler));
  return STITCH_OK;
}

static int run(tool *t) {
  settings *s = t->user;
  const char *path = s->report.plugin_path = t->operands.items[0];
  struct stat status;
  if (!stat(path, &status) && S_ISDIR(status.st_mode))
    return tool_usage_error(t, "%s is a directory, expected one plugin's file", path);
  TOOL_TRY(t, open_registry(t, s));
  s->session.registry = t->registry;
  const stitch_file *file = stitch_registry_file(t->registry, 0);
  if (file->plugin)
    TOOL_TRY(t, check_plugin(t, s, file->plugin));
  else
    report_one(&s->report, FAILED, path, NULL, file->reason);
  report_totals(&s->report);
  return s->report.counts[FAILED] ? TOOL_FAILED : TOOL_OK;
}

int main(int argc, char **argv) {
  settings s = {.session = {.threads = DEFAULT_THREADS, .seed = 1, .limit_s = DEFAULT_LIMIT_S}};
  tool t;
  const tool_option options[] = {
      {"device", "cpu|cuda[:N]", "default: the CPU, and the first GPU if any",
       .text = &t.device_name},
      {"only", "HANDLER", "check just this handler; may be repeated", .list = &s.only},
      {"seed", "N", "of the random data; default: 1", .integer = &s.session.seed,
       .most = INT64_MAX},
      {"threads", "N", "workers that CPU tasks see; default: 4", .integer = &s.session.threads,
       .least = 1, .most = MOST_THREADS},
      {"time-limit", "SECONDS", "for a handler on one device; default: 60",
       .integer = &s.session.limit_s, .least = 1, .most = INT32_MAX},
      {"plugins", "DIR", "other plugins, for a gradient or a\npredecessor; may be repeated",
       .list = &s.other_paths},
      {"allow-writable", NULL, "accept plugins that any user can write to",
       .flag = &s.allow_writable},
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
