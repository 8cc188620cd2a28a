/* Waiting for another thread: spin for a moment, then sleep. */
#ifndef STITCH_CPU_WAIT_H
#define STITCH_CPU_WAIT_H

#include "base/base.h"

#define STITCH__CACHE_LINE 64

/* Zero it to start a wait. */
typedef struct stitch__spinner {
  uint64_t started_ns, yielded_ns;
  unsigned turns;
} stitch__spinner;

/* Lets a moment pass. False once the wait has lasted about as long as waking up would. */
bool stitch__spin(stitch__spinner *spinner);

/* Where one thread sleeps. It lies down, looks once more for a reason to stay up, and then either
 * gets up or sleeps. So whoever first gives it a reason, and then wakes it, is never missed. */
typedef _Atomic uint32_t stitch__bed;

static inline void stitch__lie_down(stitch__bed *bed) {
  atomic_store(bed, 1);
}

/* False if the thread was not lying there. */
static inline bool stitch__get_up(stitch__bed *bed) {
  return atomic_load(bed) && atomic_exchange(bed, 0);
}

void stitch__sleep(stitch__bed *bed);
/* Gets another thread up. */
bool stitch__wake(stitch__bed *bed);

#endif
