/* The guarded scan. */
#include "base/base.h"
#include "tests/registry/stage.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/wait.h>

STAGED_SUITE(guard);

static int next_descriptor(void) {
  int descriptor = dup(STDERR_FILENO);
  close(descriptor);
  return descriptor;
}

Test(guard, names_each_harmful_plugin_and_loads_the_rest) {
  static const struct {
    const char *path, *script, *reason;
  } files[] = {
      {"a/a.so", "a crashes", "crashed while loading, with signal 11"},
      {"a/b.so", "b", NULL},
      {"a/c.so", "c exits", "exited with status 3"},
      {"a/d.so", "d quits", "exited with status 0"},
      {"a/e.so", "e prints", "printed while loading: \"hello\\x1b[2J\""},
      {"a/f.so", "f warns", "printed while loading: \"beware\""},
      {"a/g.so", "g complains", "status 3 while loading, having printed \"hello"},
      {"a/h.so", "h invalid", "neither"},
      {"a/i.so", "i wild", "signal 11"},
      {"a/j.so", "j closes", "exited"},
      {"a/k.so", "k", NULL},
      {"a/l.so", "l aborts_last", "signal 6"},
  };
  for (size_t i = 0; i < STITCH__COUNT(files); i++)
    put_actor(files[i].path, files[i].script);
  int free_descriptor = next_descriptor();
  stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED, "a");
  for (size_t i = 0; i < STITCH__COUNT(files); i++)
    expect_file(registry, i, files[i].path,
                files[i].reason ? STITCH_FILE_REFUSED : STITCH_FILE_LOADED,
                STITCH_NAMES(files[i].reason));
  cr_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "a child is left");
  cr_assert_eq(next_descriptor(), free_descriptor);
  stitch_registry_release(registry);
}

Test(guard, a_lenient_scan_lets_a_plugin_print_but_not_crash) {
  put_actor("a/1.so", "one warns");
  put_actor("a/2.so", "two crashes");
  stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED | STITCH_SCAN_LENIENT, "a");
  EXPECT_LOADED(registry, 0, "a/1.so");
  EXPECT_FILE(registry, 1, "a/2.so", REFUSED, "signal 11");
  stitch_registry_release(registry);
}

Test(guard, gives_up_on_a_plugin_that_hangs) {
  setenv("STITCH_SCAN_TIMEOUT_MS", "1000", 1);
  put_actor("a/1.so", "one hangs");
  put_actor("a/2.so", "two reads");
  put_actor("a/3.so", "three");
  stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED, "a");
  EXPECT_FILE(registry, 0, "a/1.so", REFUSED, "hung", "1000 ms");
  EXPECT_FILE(registry, 1, "a/2.so", REFUSED, "hung");
  EXPECT_LOADED(registry, 2, "a/3.so");
  stitch_registry_release(registry);
}

static volatile sig_atomic_t forks;

static void count_fork(int number) {
  (void)number;
  forks++;
}

Test(guard, one_child_tries_many_files) {
  for (const char *const *name = STITCH_NAMES("a/1.so", "a/2.so", "b/3.so", "b/4.so"); *name;
       name++)
    put_actor(*name, (char[]){(*name)[2], '\0'});
  signal(SIGCHLD, count_fork);
  /* A child that a busy machine starts late is replaced, so take the best of a few scans. */
  for (int attempt = 0; attempt < 10 && forks != 1; attempt++) {
    forks = 0;
    stitch_registry_release(SCAN(STITCH_SCAN_GUARDED, "a", "b"));
  }
  cr_assert_eq(forks, 1);
}

static void leave_a_mark(void) {
  mkdir("mark", 0755);
}

static void on_crash(int number) {
  _exit(number);
}

Test(guard, the_child_runs_no_handler_of_the_host_and_flushes_none_of_its_files) {
  put_actor("a/1.so", "one exits");
  put_actor("a/2.so", "two crashes");
  put_actor("a/3.so", "three");
  FILE *file = fopen("buffered", "w");
  cr_assert(file && fputs("once", file) >= 0 && !atexit(leave_a_mark));
#if __GLIBC_PREREQ(2, 34)
  pthread_atfork(leave_a_mark, NULL, NULL);
#endif
  signal(SIGSEGV, on_crash);
  fputs("# ", stdout);
  stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED, "a");
  __fpurge(stdout);
  EXPECT_FILE(registry, 1, "a/2.so", REFUSED, "signal 11");
  EXPECT_LOADED(registry, 2, "a/3.so");
  struct stat status;
  cr_assert(!fclose(file) && !stat("buffered", &status));
  cr_assert_eq(status.st_size, 4);
  cr_assert(stat("mark", &status) < 0);
  stitch_registry_release(registry);
}

Test(guard, works_in_a_host_that_ignores_its_children) {
  signal(SIGCHLD, SIG_IGN);
  put_actor("a/1.so", "one crashes");
  put_actor("a/2.so", "two");
  stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED, "a");
  EXPECT_FILE(registry, 0, "a/1.so", REFUSED, "crashed");
  EXPECT_LOADED(registry, 1, "a/2.so");
  stitch_registry_release(registry);
}

static atomic_bool finished;

static int linger(struct dl_phdr_info *info, size_t size, void *unused) {
  (void)info, (void)size, (void)unused;
  usleep(100);
  return 1;
}

/* Loads the very files that are being tried, and holds the loader's locks. */
static void *use_the_loader(void *unused) {
  while (!finished) {
    stitch_registry *registry = NULL;
    stitch_registry_options options = {sizeof options, STITCH_NAMES("a")};
    stitch_registry_open(&options, &registry, NULL);
    stitch_registry_release(registry);
    dl_iterate_phdr(linger, NULL);
    usleep(200);
  }
  return unused;
}

Test(guard, blames_no_good_plugin_while_another_thread_uses_the_loader) {
#ifdef __SANITIZE_ADDRESS__
  cr_skip_test("the sanitizer's allocator may stay locked across a fork");
#endif
  put_actor("a/1.so", "one");
  put_actor("a/2.so", "two");
  pthread_t thread;
  cr_assert(!pthread_create(&thread, NULL, use_the_loader, NULL));
  for (int round = 0; round < 40; round++) {
    stitch_registry *registry = SCAN(STITCH_SCAN_GUARDED, "a");
    EXPECT_LOADED(registry, 0, "a/1.so");
    EXPECT_LOADED(registry, 1, "a/2.so");
    stitch_registry_release(registry);
  }
  finished = true;
  pthread_join(thread, NULL);
}
