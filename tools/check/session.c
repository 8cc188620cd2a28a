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
  stitch__arena_reset(c->arena);
}

static void check_rules(checker *c, const session *s) {
  static const stitch_allocator heap;
  static stitch__arena lasting = {&heap}, passing = {&heap};
  const rule *rules = session_rules(s);
  journal *j = c->journal;
  const sample **samples = NULL;
  bool is_retired = s->handler->descriptor.flags & STITCH_RETIRED;
  c->arena = &lasting;
  if (!is_retired && !find_samples(c, &samples)) j->verdicts[0] = c->verdict;
  c->arena = &passing;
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

static void check_handler(const session *s, journal *j) {
  const stitch_handler *handler = &s->handler->descriptor;
  static checker c;
  c = (checker){s->registry, s->handler, .journal = j};
  if (s->device && open_device(s, &c.device, &j->verdicts[0].why) != STITCH_OK) {
    j->verdicts[0].outcome = FAILED;
    return;
  }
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

stitch_status session_run(const session *s, journal *out_journal, stitch_error *error) {
  return in_child(s, check_handler, out_journal, error);
}

stitch_status session_probe(const session *s, verdict *out_verdict, stitch_error *error) {
  journal j;
  STITCH__TRY(in_child(s, probe_device, &j, error));
  *out_verdict = j.verdicts[0];
  return STITCH_OK;
}
