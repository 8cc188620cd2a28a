#include "tools/common/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Those that end a process through no fault of its own, and can be caught. */
static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                              SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

/* Only `owner` touches the list, and it changes it only while it holds the signals. */
static temporary *files;
static pthread_t owner;

static void remove_all_and_die(int number) {
  if (!pthread_equal(pthread_self(), owner)) {
    pthread_kill(owner, number);
    return;
  }
  for (const temporary *file = files; file; file = file->next)
    unlink(file->path);
  signal(number, SIG_DFL);
  raise(number);
}

/* One that is ignored, as under nohup, stays so. */
static void catch_signals(void) {
  owner = pthread_self();
  struct sigaction ours = {.sa_handler = remove_all_and_die, .sa_flags = SA_RESTART}, old;
  for (size_t i = 0; i < SIGNAL_COUNT; i++)
    if (!sigaction(signals[i], NULL, &old) && old.sa_handler == SIG_DFL)
      sigaction(signals[i], &ours, NULL);
}

sigset_t temporary_hold_signals(void) {
  sigset_t held, before;
  sigemptyset(&held);
  for (size_t i = 0; i < SIGNAL_COUNT; i++)
    sigaddset(&held, signals[i]);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  return before;
}

void temporary_release_signals(const sigset_t *before) {
  pthread_sigmask(SIG_SETMASK, before, NULL);
}

static void remember(temporary *file) {
  file->next = files;
  file->link = &files;
  if (files) files->link = &file->next;
  files = file;
}

static void forget(temporary *file) {
  *file->link = file->next;
  if (file->next) file->next->link = file->link;
  free(file);
}

/* Not mkstemp, whose files ignore the umask. */
int temporary_create(const char *beside, temporary **out_file) {
  static unsigned serial;
  const char *slash = strrchr(beside, '/');
  int directory_length = slash ? (int)(slash + 1 - beside) : 0, descriptor;
  size_t capacity = (size_t)directory_length + 32;
  temporary *file = malloc(sizeof *file + capacity);
  if (!file) return -1;

  sigset_t before = temporary_hold_signals();
  if (!files) catch_signals();
  do {
    snprintf(file->path, capacity, "%.*s.stitch-%d-%u", directory_length, beside, getpid(),
             serial++);
    descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  int cause = errno;
  if (descriptor >= 0)
    remember(*out_file = file);
  else
    free(file);
  temporary_release_signals(&before);
  errno = cause;
  return descriptor;
}

bool temporary_rename(temporary *file, const char *to) {
  sigset_t before = temporary_hold_signals();
  bool is_renamed = rename(file->path, to) == 0;
  if (is_renamed) forget(file);
  temporary_release_signals(&before);
  return is_renamed;
}

void temporary_remove(temporary *file) {
  if (!file) return;
  sigset_t before = temporary_hold_signals();
  unlink(file->path);
  forget(file);
  temporary_release_signals(&before);
}
