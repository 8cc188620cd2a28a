#include "cpu/wait.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SPIN_NS = 100000, YIELD_NS = 15000, TURNS_PER_LOOK = 32 };

bool stitch__spin(stitch__spinner *spinner) {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  if (++spinner->turns % TURNS_PER_LOOK) return true;
  uint64_t now = stitch__now_ns();
  if (!spinner->started_ns) spinner->started_ns = spinner->yielded_ns = now;
  if (now - spinner->yielded_ns >= YIELD_NS) { /* the awaited thread may need this very core */
    sched_yield();
    spinner->yielded_ns = now;
  }
  return now - spinner->started_ns < SPIN_NS;
}

/* Futexes hold no lock, so a forked child never inherits one that is taken. */
void stitch__park(stitch__parker *parker) {
  while (atomic_load(parker))
    syscall(SYS_futex, parker, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
}

bool stitch__unpark(stitch__parker *parker) {
  if (!stitch__cancel_park(parker)) return false;
  syscall(SYS_futex, parker, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  return true;
}
