/* A mutex that a forked child finds free, whichever thread of its parent held it. What it guards
 * must be usable after each single store. It is free when zeroed, and needs no destruction. */
#ifndef STITCH_BASE_LOCK_H
#define STITCH_BASE_LOCK_H

#include "base/base.h"

typedef _Atomic uint32_t stitch__lock;

void stitch__lock_acquire(stitch__lock *lock);
void stitch__lock_release(stitch__lock *lock);
/* For a child that was made without running the handlers of pthread_atfork. */
void stitch__locks_after_fork(void);

#endif
