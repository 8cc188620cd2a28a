#include "tools/check/session.h"
#include "base/status.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- The child ------------------------------------------------------------------------------- */

static bool find_samples(checker *c, const sample ***out_samples) {
  if (setjmp(c->way_out)) return false;
  *out_samples = samples_find(c);
  return true;
}

static void check_sample(checker *c, const rule *r, const sample *s) {
  c->journal->call.message[0] = c->journal->step[0] = '\0';
  if (!setjmp(c->way_out)) c->verdict.outcome = r->check(c, s) ? PASSED : NOT_CLAIMED;
  verdict *overall = &c->journal->verdicts[c->journal->rule];
  if (c->verdict.outcome > overall->outcome) *overall = c->verdict;
  if (overall->outcome == FAILED) return;
  rigs_close(c);
  stitch__region_reset(c->region);
}

static void check_rules(checker *c, const session *s) {
  static const stitch_allocator heap;
  static stitch__region lasting = {&heap}, passing = {&heap};
  const rule *rules = session_rules(s);
  journal *j = c->journal;
  const sample **samples = NULL;
  bool is_retired = s->handler.is_retired;
  c->region = &lasting;
  if (!is_retired && !find_samples(c, &samples)) j->verdicts[0] = c->verdict;
  c->region = &passing;
  for (; j->verdicts[j->rule].outcome != FAILED && rules[j->rule].name; j->rule++) {
    const rule *r = &rules[j->rule];
    c->random = (uint64_t)s->seed * MOST_RULES + j->rule;
    if (r->needs_no_sample) check_sample(c, r, NULL);
    for (const sample **at = samples; !r->needs_no_sample && at && *at; at++)
      if (j->verdicts[j->rule].outcome != FAILED) check_sample(c, r, *at);
    if (j->verdicts[j->rule].outcome == FAILED) return;
  }
}

static stitch_status open_device(const session *s, stitch_device **out_device,
                                 stitch_error *error) {
  stitch_device_options options = {sizeof options, .threads = (size_t)s->threads};
  return stitch_device_open(s->device, &options, out_device, error);
}

/* The plugin comes first, so that it hides any installed copy of itself. */
static stitch_status open_registry(const session *s, bool is_guarded,
                                   stitch_registry **out_registry, stitch_error *error) {
  const char **paths = calloc(s->other_paths.count + 2, sizeof *paths);
  if (!paths) return STITCH__NO_MEMORY(error);
  paths[0] = s->plugin_path;
  for (size_t i = 0; i < s->other_paths.count; i++)
    paths[i + 1] = s->other_paths.items[i];
  stitch_registry_options options = {sizeof options, paths};
  if (is_guarded) options.flags |= STITCH_SCAN_GUARDED;
  if (s->allow_writable) options.flags |= STITCH_SCAN_ALLOW_WRITABLE;
  stitch_status status = stitch_registry_open(&options, out_registry, error);
  free(paths);
  return status;
}

static bool is_wanted(const session *s, const char *name) {
  for (size_t i = 0; i < s->only.count; i++)
    if (!strcmp(s->only.items[i], name)) return true;
  return !s->only.count;
}

static stitch_status write_subjects(const session *s, const stitch_registry *registry,
                                    const stitch_plugin *plugin, stitch_error *error) {
  for (size_t i = 0; i < s->only.count; i++) {
    const stitch_handler *found;
    STITCH__TRY(stitch_registry_find(registry, s->only.items[i], &found, error));
    if (stitch__plugin_descriptor(((const stitch__handler *)found)->plugin) != plugin)
      return STITCH__FAIL(error, STITCH_NOT_FOUND, "%s is not in %s", found->name, s->plugin_path);
  }
  for (const stitch_handler *const *at = plugin->handlers; *at; at++) {
    subject each = {.is_retired = (*at)->flags & STITCH_RETIRED, .has_cpu = (*at)->cpu};
    snprintf(each.name, sizeof each.name, "%s", (*at)->name);
    if (is_wanted(s, each.name)) fwrite(&each, sizeof each, 1, s->subjects);
  }
  return fflush(s->subjects) || ferror(s->subjects) ? STITCH__NO_MEMORY(error) : STITCH_OK;
}

/* A mistake in the command line, which is no fault of the plugin, leaves the verdict unclaimed. */
static void list_handlers(const session *s, journal *j) {
  verdict *v = &j->verdicts[0];
  stitch_registry *registry;
  if (open_registry(s, true, &registry, &v->why) != STITCH_OK) return;
  const stitch_file *file = stitch_registry_file(registry, 0);
  if (file->plugin && write_subjects(s, registry, file->plugin, &v->why) != STITCH_OK) return;
  v->outcome = file->plugin ? PASSED : FAILED;
  stitch__set_message(&v->why, "%s", file->plugin ? "it loads" : file->reason);
}

/* The plugin itself has passed a guarded scan already. */
static stitch_status open_checker(const session *s, checker *c, stitch_error *error) {
  const stitch_handler *found;
  STITCH__TRY(open_registry(s, s->other_paths.count, &c->registry, error));
  STITCH__TRY(stitch_registry_find(c->registry, s->handler.name, &found, error));
  c->handler = (const stitch__handler *)found;
  return s->device ? open_device(s, &c->device, error) : STITCH_OK;
}

static void check_handler(const session *s, journal *j) {
  static checker c;
  c.journal = j;
  if (open_checker(s, &c, &j->verdicts[0].why) != STITCH_OK) {
    j->verdicts[0].outcome = FAILED;
    return;
  }
  const stitch_handler *handler = &c.handler->descriptor;
  if (s->device) c.impl = on_cuda(&c) && handler->cuda ? handler->cuda : handler->cpu;
  check_rules(&c, s);
  if (session_rules(s)[j->rule].name) return;
  j->rule--;
  snprintf(j->step, sizeof j->step, "while the device was closed");
  stitch_device_release(c.device);
}

static void probe_device(const session *s, journal *j) {
  stitch_device *device;
  bool opened = open_device(s, &device, &j->verdicts[0].why) == STITCH_OK;
  j->verdicts[0].outcome = opened ? PASSED : FAILED;
  if (opened) stitch__set_message(&j->verdicts[0].why, "%s", stitch_device_describe(device)->name);
}

/* What a handler prints must not get into the report. */
static _Noreturn void run_child(const session *s, void (*work)(const session *, journal *),
                                journal *j) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  dup2(STDERR_FILENO, STDOUT_FILENO);
  work(s, j);
  j->finished = true;
  fflush(stdout);
  _exit(EXIT_SUCCESS);
}

/* ---- The parent ------------------------------------------------------------------------------ */

/* False if the time ran out. SIGCHLD is blocked. */
static bool wait_for(pid_t child, const sigset_t *ending, int64_t limit_s, int *out_status) {
  uint64_t deadline = stitch__now_ns() + (uint64_t)limit_s * 1000000000;
  for (uint64_t now; !waitpid(child, out_status, WNOHANG);) {
    if ((now = stitch__now_ns()) >= deadline) {
      kill(child, SIGKILL);
      waitpid(child, out_status, 0);
      return false;
    }
    struct timespec left = {(time_t)((deadline - now) / 1000000000),
                            (long)((deadline - now) % 1000000000)};
    sigtimedwait(ending, NULL, &left);
  }
  return true;
}

static void describe_death(const session *s, bool in_time, int status, verdict *out) {
  out->outcome = FAILED;
  if (!in_time)
    stitch__set_message(&out->why,
                        "it hung: the checks did not end within %" PRId64 " s (see --time-limit)",
                        s->limit_s);
  else if (WIFSIGNALED(status))
    stitch__set_message(&out->why, "it crashed, with signal %d (%s)", WTERMSIG(status),
                        strsignal(WTERMSIG(status)));
  else
    stitch__set_message(&out->why, "it exited the process, with status %d", WEXITSTATUS(status));
}

/* A handler that writes wildly may have hit the journal too. */
static void make_readable(journal *j, const rule *rules) {
  size_t count = 0;
  while (rules[count].name)
    count++;
  j->rule = STITCH__MIN(j->rule, count - 1);
  j->call.message[sizeof j->call.message - 1] = j->step[sizeof j->step - 1] = '\0';
  for (verdict *v = j->verdicts; v < j->verdicts + MOST_RULES; v++) {
    v->why.message[sizeof v->why.message - 1] = '\0';
    if ((unsigned)v->outcome > FAILED) v->outcome = FAILED;
  }
}

static stitch_status in_child(const session *s, void (*work)(const session *, journal *),
                              journal *out_journal, stitch_error *error) {
  journal *j = mmap(NULL, sizeof *j, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (j == MAP_FAILED) return STITCH__NO_MEMORY(error);
  sigset_t ending, before;
  sigemptyset(&ending);
  sigaddset(&ending, SIGCHLD);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &ending, &before);
  fflush(NULL);
  pid_t child = fork();
  int cause = errno, status = 0;
  if (child == 0) run_child(s, work, j);
  bool in_time = child > 0 && wait_for(child, &ending, s->limit_s, &status);
  sigprocmask(SIG_SETMASK, &before, NULL);
  *out_journal = *j;
  munmap(j, sizeof *j);
  if (child < 0)
    return STITCH__FAIL(error, STITCH_FAILED, "cannot start a process: %s", strerror(cause));
  make_readable(out_journal, session_rules(s));
  if (!out_journal->finished)
    describe_death(s, in_time, status, &out_journal->verdicts[out_journal->rule]);
  return STITCH_OK;
}

stitch_status session_list(session *s, verdict *out_verdict, stitch_error *error) {
  int file = memfd_create("handlers", MFD_CLOEXEC);
  s->subjects = file < 0 ? NULL : fdopen(file, "w+");
  if (!s->subjects)
    return STITCH__FAIL(error, STITCH_FAILED, "cannot make a list: %s", strerror(errno));
  journal j;
  STITCH__TRY(in_child(s, list_handlers, &j, error));
  *out_verdict = j.verdicts[0];
  if (out_verdict->outcome == NOT_CLAIMED)
    return STITCH__FAIL(error, STITCH_NOT_FOUND, "%s", out_verdict->why.message);
  if (!fseek(s->subjects, 0, SEEK_SET)) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_FAILED, "cannot read a list: %s", strerror(errno));
}

stitch_status session_run(const session *s, journal *out_journal, stitch_error *error) {
  return in_child(s, check_handler, out_journal, error);
}

stitch_status session_probe(const session *s, verdict *out_verdict, stitch_error *error) {
  journal j;
  STITCH__TRY(in_child(s, probe_device, &j, error));
  *out_verdict = j.verdicts[0];
  return STITCH_OK;
}
