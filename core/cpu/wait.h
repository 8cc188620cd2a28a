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

/* Lets one thread block until another unparks it. The thread announces that it will park, checks
 * its condition once more, and then cancels or parks. The other sets the condition before it
 * unparks. All are sequentially consistent, so one of the two sees the other's store. */
typedef _Atomic uint32_t stitch__parker;

static inline void stitch__prepare_park(stitch__parker *parker) {
  atomic_store(parker, 1);
}

/* False if the thread had not announced, or another has unparked it since. */
static inline bool stitch__cancel_park(stitch__parker *parker) {
  return atomic_load(parker) && atomic_exchange(parker, 0);
}

void stitch__park(stitch__parker *parker);
/* False if the thread was neither parked nor about to be. */
bool stitch__unpark(stitch__parker *parker);

#endif
