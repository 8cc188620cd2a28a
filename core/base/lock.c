/* A held lock stores the generation of the process that took it, which each fork advances. */
#include "base/lock.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CONTENDED = 1, GENERATION_STEP = 2 };

static uint32_t generation = GENERATION_STEP;

void stitch__locks_after_fork(void) {
  generation += GENERATION_STEP;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, stitch__locks_after_fork);
}

void stitch__lock_acquire(stitch__lock *lock) {
  uint32_t unheld = 0, contended = generation | CONTENDED;
  if (atomic_compare_exchange_strong(lock, &unheld, generation)) return;
  while ((atomic_exchange(lock, contended) | CONTENDED) == contended)
    syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, contended, NULL);
}

void stitch__lock_release(stitch__lock *lock) {
  STITCH__ASSERT(*lock);
  if (atomic_exchange(lock, 0) & CONTENDED) syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}
