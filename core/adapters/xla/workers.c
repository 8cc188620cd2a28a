#include "adapters/xla/workers.h"
#include "base/thread.h"

#include <unistd.h>

typedef struct worker {
  atomic_bool is_taken; /* whoever sets it owns the members below, until the task is done */
  pid_t process;        /* that its thread runs in, or 0; a fork leaves threads behind */
  pthread_t thread;
  sem_t wake;
  void (*task)(void *data); /* NULL to stop */
  void *data;
} worker;

struct stitch__xla_workers {
  size_t count;
  worker items[];
};

static void *serve(void *argument) {
  worker *self = argument;
  for (stitch__sem_wait(&self->wake); self->task; stitch__sem_wait(&self->wake)) {
    self->task(self->data);
    atomic_store(&self->is_taken, false);
  }
  return NULL;
}

stitch__xla_workers *stitch__xla_workers_create(const stitch_allocator *allocator, size_t count) {
  stitch__xla_workers *workers =
      stitch__allocate(allocator, 1, sizeof *workers + count * sizeof(worker));
  if (workers) workers->count = count;
  return workers;
}

static bool ensure_thread(worker *taken) {
  pid_t self = getpid();
  if (taken->process == self) return true;
  sem_init(&taken->wake, 0, 0);
  taken->process = stitch__thread_start(&taken->thread, serve, taken) ? self : 0;
  return taken->process;
}

void stitch__xla_workers_run(stitch__xla_workers *workers, void (*task)(void *data), void *data) {
  for (worker *each = workers->items; each < workers->items + workers->count; each++) {
    if (atomic_exchange(&each->is_taken, true)) continue;
    if (!ensure_thread(each)) {
      atomic_store(&each->is_taken, false);
      break;
    }
    each->task = task;
    each->data = data;
    sem_post(&each->wake);
    return;
  }
  task(data);
}

void stitch__xla_workers_destroy(stitch__xla_workers *workers, const stitch_allocator *allocator) {
  for (size_t i = 0; workers && i < workers->count; i++) {
    worker *each = &workers->items[i];
    if (each->process != getpid()) continue;
    /* At most the end of a task is left, after it has told its handler that it is done. */
    while (atomic_exchange(&each->is_taken, true))
      sched_yield();
    each->task = NULL;
    sem_post(&each->wake);
    pthread_join(each->thread, NULL);
    sem_destroy(&each->wake);
  }
  stitch__free(allocator, workers);
}
