#include "base/thread.h"
#include "base/base.h"

#include <signal.h>

bool stitch__thread_start(pthread_t *out_thread, void *(*run)(void *), void *argument) {
  /* A fault must still reach the host's handlers. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < STITCH__COUNT(faults); i++)
    sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool is_started = pthread_create(out_thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return is_started;
}
