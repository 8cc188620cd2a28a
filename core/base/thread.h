/* Threads of our own in somebody else's process. */
#ifndef STITCH_BASE_THREAD_H
#define STITCH_BASE_THREAD_H

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* The thread takes none of the host's signals. */
bool stitch__thread_start(pthread_t *out_thread, void *(*run)(void *), void *argument);

static inline void stitch__sem_wait(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0 && errno == EINTR)
    ;
}

#endif
