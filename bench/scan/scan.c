/* scan DIRECTORY FFI_INSPECT: times ways to load the plugins scan000.so to scan199.so.
 * scan DIRECTORY: only opens them and exits, which is the peer of a whole tool. */
#include "bench/report.h"

#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <stitch/stitch.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PLUGINS = 200, ROUNDS = 41 };

static void open_all(const char *directory, void **libraries) {
  for (int i = 0; i < PLUGINS; i++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/scan%03d.so", directory, i);
    libraries[i] = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!libraries[i] || !dlsym(libraries[i], "stitch_plugin_entry")) errx(1, "%s", dlerror());
  }
}

static double time_dlopen(const char *directory, uint64_t unused) {
  (void)unused;
  double start = now_ns();
  open_all(directory, (void *[PLUGINS]){0});
  return now_ns() - start;
}

typedef struct name {
  char text[32];
} name;

static name last_handler_of(int plugin) {
  name handler;
  snprintf(handler.text, sizeof handler.text, "scan%03d.d", plugin);
  return handler;
}

static double time_registry(const char *directory, uint64_t flags) {
  stitch_registry_options options = {sizeof options, STITCH_NAMES(directory), .flags = flags};
  stitch_registry *registry;
  stitch_error error;
  double start = now_ns();
  if (stitch_registry_open(&options, &registry, &error) != STITCH_OK) errx(1, "%s", error.message);
  double elapsed = now_ns() - start;
  const stitch_handler *handler;
  for (int i = 0; i < PLUGINS; i++)
    if (stitch_registry_find(registry, last_handler_of(i).text, &handler, &error) != STITCH_OK)
      errx(1, "%s", error.message);
  stitch_registry_release(registry);
  return elapsed;
}

static double time_rescan(const char *directory, uint64_t flags) {
  time_registry(directory, flags);
  return time_registry(directory, flags);
}

/* In a new process each time, since Stitch loads a file only once. */
static double time_first(double (*scan)(const char *, uint64_t), const char *directory,
                         uint64_t flags) {
  double *elapsed =
      mmap(NULL, sizeof *elapsed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (elapsed == MAP_FAILED) err(1, "mmap");
  pid_t child = fork();
  if (!child) *elapsed = scan(directory, flags), _exit(0);
  int status;
  if (waitpid(child, &status, 0) != child || status) errx(1, "a scan failed");
  double result = *elapsed;
  munmap(elapsed, sizeof *elapsed);
  return result;
}

/* From its start to its exit. */
static double time_process(const char *const *words, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child;
  int status;
  double start = now_ns();
  if (posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ) ||
      waitpid(child, &status, 0) != child || status)
    errx(1, "%s failed", words[0]);
  double elapsed = now_ns() - start;
  posix_spawn_file_actions_destroy(&actions);
  return elapsed;
}

static double time_listing(const char *tool, const char *directory) {
  static char listing[1 << 20];
  int output = memfd_create("listing", MFD_CLOEXEC);
  if (output < 0) err(1, "memfd_create");
  double elapsed = time_process(STITCH_NAMES(tool, "--plugins", directory), output);
  ssize_t length = pread(output, listing, sizeof listing - 1, 0);
  close(output);
  listing[length > 0 ? length : 0] = '\0';
  for (int i = 0; i < PLUGINS; i++)
    if (!strstr(listing, last_handler_of(i).text))
      errx(1, "%s does not list %s", tool, last_handler_of(i).text);
  return elapsed;
}

int main(int argc, char **argv) {
  if (argc == 2) {
    open_all(argv[1], (void *[PLUGINS]){0});
    return 0;
  }
  if (argc != 3) errx(2, "usage: scan DIRECTORY [FFI_INSPECT]");
  const char *directory = argv[1], *scan = "Scan of 200 plugins", *list = "List of 200 plugins";
  for (int round = 0; round < ROUNDS; round++) {
    report_sample(scan, "dlopen", time_first(time_dlopen, directory, 0) / 1e6, "ms");
    report_sample(scan, "Stitch", time_first(time_registry, directory, 0) / 1e6, "ms");
    report_sample(scan, "Stitch, guarded",
                  time_first(time_registry, directory, STITCH_SCAN_GUARDED) / 1e6, "ms");
    report_sample(scan, "Stitch, again", time_first(time_rescan, directory, 0) / 1e6, "ms");
    report_sample(list, "dlopen process",
                  time_process(STITCH_NAMES(argv[0], directory), STDERR_FILENO) / 1e6, "ms");
    report_sample(list, "ffi-inspect", time_listing(argv[2], directory) / 1e6, "ms");
  }
  report_target(scan, "Stitch", "dlopen", "<= 1.3");
  report_target(scan, "Stitch, guarded", "dlopen", "<= 2");
  report_target(scan, "Stitch, again", "dlopen", "-");
  report_target(list, "ffi-inspect", "dlopen process", "<= 3");
  return 0;
}
