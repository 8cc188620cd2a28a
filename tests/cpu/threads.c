/* The pool in the host's process. */
#include "cpu/quota.h"
#include "tests/cpu/rig.h"
#include "tests/support/support.h"

#include <dirent.h>
#include <fenv.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(threads, .timeout = 120);

/* The number of this process's threads that are not asleep, or with `all` of all of them. */
static int count_threads(bool all) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (const struct dirent *task; tasks && (task = readdir(tasks));) {
    char path[300], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
    FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
    if (!file) continue;
    count += fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && (all || state != 'S');
    fclose(file);
  }
  if (tasks) closedir(tasks);
  return count;
}

/* Calls that all wait for one another, so that each needs a thread. */
static bool run_meeting(rig *r, stitch_device *device, int calls) {
  rig_init(r, (uint32_t)calls);
  for (int call = 0; call < calls; call++) {
    r->calls[call].tasks[0].meeting = calls;
    r->calls[call].tasks[0].hint_ns = 1000000;
  }
  return rig_build(r, device) == STITCH_OK && rig_launch(r) == STITCH_OK && !r->fault;
}

Test(threads, none_starts_until_work_is_shared) {
  int before = count_threads(true);
  stitch_device *device = open_cpu(4);
  rig r;
  rig_init(&r, 100);
  for (uint32_t call = 1; call < 100; call++)
    r.calls[call].after[r.calls[call].after_count++] = call - 1;
  cr_assert(rig_build(&r, device) == STITCH_OK && rig_launch(&r) == STITCH_OK);
  rig_free(&r);
  cr_expect_eq(count_threads(true), before);
  cr_expect(run_meeting(&r, device, 2));
  cr_expect_eq(count_threads(true), before + 3);
  rig_free(&r);
  stitch_device_release(device);
}

Test(threads, idle_helpers_go_to_sleep_stay_there_and_can_be_woken) {
  stitch_device *device = open_cpu(8);
  for (int round = 0; round < 2; round++) {
    rig r;
    cr_assert(run_meeting(&r, device, 8));
    while (count_threads(false) > 1) /* for helpers that never sleep, the test times out */
      usleep(1000);
    for (int look = 0; look < 10; look++) {
      usleep(2000);
      cr_expect_eq(count_threads(false), 1);
    }
    rig_free(&r);
  }
  stitch_device_release(device);
}

Test(threads, a_forked_child_gets_helpers_of_its_own) {
  stitch_device *device = open_cpu(3);
  for (int round = 0; round < 6; round++) {
    rig inherited, own;
    cr_assert(run_meeting(&inherited, device, 3));
    while (round % 2 && count_threads(false) > 1) /* helpers may be spinning, or asleep */
      usleep(1000);
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      for (int call = 0; call < 3; call++)
        inherited.calls[call].tasks[0].meeting = 0;
      bool worked = round < 2 || (rig_launch(&inherited) == STITCH_OK && !inherited.fault &&
                                  run_meeting(&own, device, 3));
      if (round >= 2 && worked) rig_free(&own);
      rig_free(&inherited);
      stitch_device_release(device);
      _exit(!worked);
    }
    int status = -1;
    waitpid(child, &status, 0);
    cr_expect_eq(status, 0, "round %d", round);
    rig_free(&inherited);
  }
  stitch_device_release(device);
}

static void note_signal_mask(probe *task, size_t worker) {
  if (worker) pthread_sigmask(SIG_SETMASK, NULL, task->owner->user);
}

Test(threads, helpers_leave_signals_to_the_host) {
  stitch_device *device = open_cpu(2);
  sigset_t helpers, own;
  sigemptyset(&helpers);
  rig r;
  rig_init(&r, 1);
  r.user = &helpers;
  r.calls[0].tasks[0].tiles = 2;
  r.calls[0].tasks[0].meeting = 2;
  r.calls[0].tasks[0].also = note_signal_mask;
  cr_assert(rig_build(&r, device) == STITCH_OK && rig_launch(&r) == STITCH_OK);
  pthread_sigmask(SIG_SETMASK, NULL, &own);
  cr_expect(sigismember(&helpers, SIGINT) && !sigismember(&helpers, SIGSEGV));
  cr_expect_not(sigismember(&own, SIGINT));
  rig_free(&r);
  stitch_device_release(device);
}

static float third(void) {
  volatile float one = 1, three = 3;
  return one / three;
}

static void note_third(probe *task, size_t worker) {
  ((float *)task->owner->user)[worker] = third();
}

Test(threads, helpers_round_as_the_launching_thread_does) {
  stitch_device *device = open_cpu(2);
  float thirds[4][2];
  for (int round = 0; round < 4; round++) { /* two calls, two tiles, two eager tiles, two calls */
    rig r;
    bool is_tiled = round == 1 || round == 2;
    rig_init(&r, is_tiled ? 1 : 2);
    r.user = thirds[round];
    r.options.flags = round == 2 ? STITCH_EAGER : 0;
    for (uint32_t call = 0; call < r.call_count; call++) {
      probe *task = &r.calls[call].tasks[0];
      task->tiles = is_tiled ? 2 : 1;
      task->hint_ns = 1000000;
      task->meeting = 2;
      task->also = note_third;
    }
    fesetround(round % 2 ? FE_DOWNWARD : FE_UPWARD);
    cr_assert(rig_build(&r, device) == STITCH_OK && rig_launch(&r) == STITCH_OK && !r.fault);
    cr_expect_eq(thirds[round][1], thirds[round][0], "round %d", round);
    rig_free(&r);
  }
  cr_expect_neq(thirds[0][0], thirds[1][0]);
  stitch_device_release(device);
}

Test(threads, an_absurd_number_is_refused) {
  stitch_device *device;
  FAILS(stitch_device_open("cpu", STITCH_STRUCT(stitch_device_options, .threads = SIZE_MAX),
                           &device, &last_error),
        STITCH_OUT_OF_RANGE, "threads", "4096");
}

Test(threads, the_default_number_follows_affinity) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
  stitch_device *device = open_cpu(0);
  cr_expect_eq(stitch_device_describe(device)->threads, 1);
  stitch_device_release(device);
}

static void write_file(const char *root, const char *name, const char *text) {
  char path[256];
  snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  FILE *file = fopen(path, "w");
  cr_assert_not_null(file);
  fputs(text, file);
  fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
  (void)status, (void)kind, (void)where;
  return remove(path);
}

Test(threads, the_default_number_follows_the_tightest_cgroup_quota) {
  size_t all = stitch__usable_cpus("/nonexistent");
  if (all < 2) cr_skip_test("a quota cannot show on one CPU");
  char root[] = "/tmp/stitch-cgroup-XXXXXX";
  cr_assert_not_null(mkdtemp(root));

  write_file(root, "proc/self/cgroup", "0::/pod/app\n");
  write_file(root, "sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  cr_expect_eq(stitch__usable_cpus(root), all);
  write_file(root, "sys/fs/cgroup/pod/app/cpu.max", "150000 100000\n");
  cr_expect_eq(stitch__usable_cpus(root), 2);
  write_file(root, "sys/fs/cgroup/pod/cpu.max", "20000 100000\n");
  cr_expect_eq(stitch__usable_cpus(root), 1);

  write_file(root, "proc/self/cgroup", "junk\n5:cpuset:/pod\n4:cpuacct,cpu:/unseen\n");
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  cr_expect_eq(stitch__usable_cpus(root), all);
  write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  cr_expect_eq(stitch__usable_cpus(root), 1);
  nftw(root, remove_entry, 8, FTW_DEPTH);
}
