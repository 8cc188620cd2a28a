#include "tools/common/pending.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* Only `owner` touches the list, and it changes it only while it holds the signals. */
static pending_save *saves;
static pthread_t owner;

static void remove_all_and_die(int number) {
  if (!pthread_equal(pthread_self(), owner)) {
    pthread_kill(owner, number);
    return;
  }
  for (pending_save *each = saves; each; each = each->next)
    stitch__save_discard(&each->save);
  signal(number, SIG_DFL);
  raise(number);
}

/* One that is ignored, as under nohup, stays so. */
static void catch_signals(void) {
  owner = pthread_self();
  struct sigaction ours = {.sa_handler = remove_all_and_die, .sa_flags = SA_RESTART}, old;
  for (const int *number = stitch__ending_signals; *number; number++)
    if (!sigaction(*number, NULL, &old) && old.sa_handler == SIG_DFL)
      sigaction(*number, &ours, NULL);
}

static void remember(pending_save *pending) {
  if (!saves) catch_signals();
  pending->next = saves;
  pending->link = &saves;
  if (saves) saves->link = &pending->next;
  saves = pending;
}

/* A pipe waits for its reader, and Ctrl-C must work meanwhile. */
static int open_and_remember(pending_save *pending) {
  pending->link = NULL;
  if (pending->save.is_direct) return stitch__save_open(&pending->save);
  sigset_t before = stitch__hold_signals();
  int descriptor = stitch__save_open(&pending->save), cause = errno;
  if (descriptor >= 0) remember(pending);
  stitch__release_signals(&before);
  errno = cause;
  return descriptor;
}

int pending_save_open(const char *path, pending_save **out_pending) {
  pending_save *pending = malloc(sizeof *pending);
  if (!pending) return -1;
  int descriptor = stitch__save_begin(&pending->save, path) ? open_and_remember(pending) : -1;
  int cause = errno;
  if (descriptor >= 0)
    *out_pending = pending;
  else
    free(pending);
  errno = cause;
  return descriptor;
}

void pending_save_free(pending_save *pending) {
  if (pending && pending->link) {
    sigset_t before = stitch__hold_signals();
    stitch__save_discard(&pending->save);
    *pending->link = pending->next;
    if (pending->next) pending->next->link = pending->link;
    stitch__release_signals(&before);
  }
  free(pending);
}
