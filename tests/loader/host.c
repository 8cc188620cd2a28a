/* A host that does what its arguments say, and prints a word for each result.
 *   DIRECTORY/   scans it          PLUGIN.f  calls that in the last scan   old  calls it in the
 * first !COMMAND     runs it           =FILE     loads it with dlopen          release  releases
 * all settings     its own           memory    its size                      rescan N DIRECTORY/ */
#include <dlfcn.h>
#include <err.h>
#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <stitch/stitch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Namesakes for plugins to trip over. */
#pragma GCC visibility push(default)
long host_variable = -1, weak_variable __asm__("_ZZ6sharedvE5count") = 70;
_Thread_local long host_local = -1;
long host_function(void), inline_function(void) __asm__("_Z6helperv");
#pragma GCC visibility pop

long host_function(void) {
  return -1;
}

long inline_function(void) {
  return -1;
}

static stitch_registry *registries[16];
static size_t count;

static stitch_registry *scan(const char *path) {
  stitch_registry_options options = {sizeof options, STITCH_NAMES(path)};
  if (getenv("GUARDED")) options.flags = STITCH_SCAN_GUARDED;
  stitch_registry *registry;
  stitch_error error;
  if (stitch_registry_open(&options, &registry, &error)) errx(1, "%s", error.message);
  return registry;
}

static void call(const stitch_registry *registry, const char *name) {
  const stitch_handler *handler;
  stitch_error error;
  if (!stitch_registry_find(registry, name, &handler, &error)) handler->cpu->execute(NULL, &error);
  printf("%s ", error.message);
}

static void print_settings(void) {
  volatile float tiny = 1e-40F;
  volatile long double third = 1;
  struct sigaction interrupt;
  sigset_t blocked;
  cpu_set_t cpus;
  char directory[4096];
  mode_t mask = umask(0);
  umask(mask);
  sigaction(SIGINT, NULL, &interrupt);
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  sched_getaffinity(0, sizeof cpus, &cpus);
  printf("%a,%La,%d,%d,%d,%d,%o,%s,%s ", tiny * 2, third / 3, fegetround(),
         interrupt.sa_handler == SIG_IGN, sigismember(&blocked, SIGUSR1), CPU_COUNT(&cpus), mask,
         setlocale(LC_ALL, NULL), getcwd(directory, sizeof directory));
}

static void print_memory(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  int copies = 0, descriptor = dup(0);
  for (char line[4096]; fgets(line, sizeof line, maps);)
    copies += strstr(line, "memfd") != NULL;
  printf("%d,%d ", copies, descriptor);
  close(descriptor);
  fclose(maps);
}

static void release_all(void) {
  while (count)
    stitch_registry_release(registries[--count]);
}

int main(int argc, char **argv) {
  const char *called = "";
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i];
    if (*word == '!') {
      if (system(word + 1)) errx(1, "%s failed", word); /* NOLINT(cert-env33-c) */
    } else if (*word == '=') {
      void *library = dlopen(word + 1, RTLD_NOW);
      if (!library) errx(1, "%s", dlerror());
      ++*(long *)dlsym(library, "setting");
    } else if (!strcmp(word, "old")) {
      call(registries[0], called);
    } else if (!strcmp(word, "release")) {
      release_all();
    } else if (!strcmp(word, "settings")) {
      print_settings();
    } else if (!strcmp(word, "memory")) {
      print_memory();
    } else if (!strcmp(word, "rescan")) {
      for (long left = strtol(argv[++i], NULL, 10); left > 0; left--)
        stitch_registry_release(scan(argv[i + 1]));
    } else if (word[strlen(word) - 1] == '/') {
      registries[count++] = scan(word);
    } else {
      call(registries[count - 1], called = word);
    }
  }
  release_all();
}
