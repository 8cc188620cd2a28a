/* The thread pool that handlers see. A handler may block until its tasks are done, so those cannot
 * wait for the device's own workers, which may all be inside such handlers. A task goes to an idle
 * thread or else runs at once, as XLA's contract allows: there is no queue, and so no deadlock. */
#ifndef STITCH_ADAPTERS_XLA_WORKERS_H
#define STITCH_ADAPTERS_XLA_WORKERS_H

#include "base/memory.h"

typedef struct stitch__xla_workers stitch__xla_workers;

/* Each of the `count` threads starts when it is first needed. NULL if memory is short. */
stitch__xla_workers *stitch__xla_workers_create(const stitch_allocator *allocator, size_t count);
void stitch__xla_workers_run(stitch__xla_workers *workers, void (*task)(void *data), void *data);
/* Waits until no task is running. */
void stitch__xla_workers_destroy(stitch__xla_workers *workers, const stitch_allocator *allocator);

#endif
