#include "cpu/pool.h"
#include "base/thread.h"
#include "cpu/wait.h"

#include <stdalign.h>
#include <unistd.h>

enum {
  SLOTS = 32,
  MOST_WOKEN = 3, /* by one call: each of those wakes more, if it finds that work is left */
};

typedef struct helper {
  alignas(STITCH__CACHE_LINE)
      stitch__job *_Atomic hazard; /* a hazard pointer: the job that must not be freed */
  stitch__parker parker;
  stitch__pool *pool;
  pthread_t thread;
} helper;

struct stitch__pool {
  size_t helper_count, started;
  /* The process whose threads the helpers are, negated while it starts them; or 0. */
  _Atomic pid_t owner;
  atomic_bool stopping;
  _Atomic uint32_t slots_used;
  alignas(STITCH__CACHE_LINE) stitch__job *_Atomic slots[SLOTS];
  /* Either may be off for a moment, and even negative. */
  alignas(STITCH__CACHE_LINE) atomic_int sleeping;
  alignas(STITCH__CACHE_LINE) atomic_int looking;
  helper helpers[];
};

/* ---- A helper's life ------------------------------------------------------------------------- */

static stitch__job *protect_job(helper *self, uint32_t slot) {
  stitch__job *job = atomic_load(&self->pool->slots[slot]);
  if (!job) return NULL;
  atomic_store(&self->hazard, job);
  return atomic_load(&self->pool->slots[slot]) == job ? job : NULL;
}

/* Whether any job has work; with `and_help`, whether this helper did some. */
static bool look_for_work(helper *self, bool and_help) {
  stitch__pool *pool = self->pool;
  bool found = false;
  for (uint32_t slot = 0; slot < atomic_load(&pool->slots_used); slot++) {
    stitch__job *job = protect_job(self, slot);
    if (!job || !job->has_work(job)) continue;
    atomic_fetch_sub(&pool->looking, 1);
    found |= !and_help || job->help(job, (size_t)(self - pool->helpers) + 1);
    atomic_fetch_add(&pool->looking, 1);
  }
  atomic_store_explicit(&self->hazard, NULL, memory_order_release);
  return found;
}

static void count_as_awake(stitch__pool *pool) {
  atomic_fetch_sub(&pool->sleeping, 1);
  atomic_fetch_add(&pool->looking, 1);
}

static void park(helper *self) {
  stitch__pool *pool = self->pool;
  atomic_fetch_sub(&pool->looking, 1);
  atomic_fetch_add(&pool->sleeping, 1);
  stitch__prepare_park(&self->parker);
  if (!atomic_load(&pool->stopping) && !look_for_work(self, false))
    stitch__park(&self->parker);
  else if (stitch__cancel_park(&self->parker))
    count_as_awake(pool);
}

static void *run_helper(void *argument) {
  helper *self = argument;
  pthread_setname_np(pthread_self(), "stitch-worker");
  atomic_fetch_add(&self->pool->looking, 1);
  for (stitch__spinner spinner = {0}; !atomic_load(&self->pool->stopping);) {
    if (!look_for_work(self, true)) {
      if (stitch__spin(&spinner)) continue;
      park(self);
    }
    spinner = (stitch__spinner){0};
  }
  return NULL;
}

/* ---- Starting and stopping ------------------------------------------------------------------- */

stitch__pool *stitch__pool_create(const stitch_allocator *allocator, size_t threads) {
  size_t bytes = sizeof(stitch__pool) + (threads - 1) * sizeof(helper);
  stitch__pool *pool = stitch__allocate_aligned(allocator, bytes, alignof(stitch__pool));
  if (!pool) return NULL;
  memset(pool, 0, bytes);
  pool->helper_count = threads - 1;
  return pool;
}

static bool has_threads(stitch__pool *pool) {
  pid_t owner = atomic_load(&pool->owner);
  return owner && owner == getpid();
}

/* Also forgets the threads of a parent process. If one cannot start, the pool makes do. */
static void start_helpers(stitch__pool *pool) {
  for (uint32_t slot = 0; slot < SLOTS; slot++)
    atomic_store(&pool->slots[slot], NULL);
  atomic_store(&pool->sleeping, 0);
  atomic_store(&pool->looking, 0);
  for (helper *each = pool->helpers; each < pool->helpers + pool->helper_count; each++) {
    atomic_store(&each->hazard, NULL);
    atomic_store(&each->parker, 0);
    each->pool = pool;
  }
  pool->started = 0;
  for (helper *next = pool->helpers; pool->started < pool->helper_count; pool->started++, next++)
    if (!stitch__thread_start(&next->thread, run_helper, next)) break;
}

/* False while another thread is starting them. */
static bool ensure_helpers(stitch__pool *pool) {
  pid_t self = getpid(), owner = atomic_load(&pool->owner);
  if (owner == self) return true;
  if (owner == -self || !atomic_compare_exchange_strong(&pool->owner, &owner, -self)) return false;
  start_helpers(pool);
  atomic_store(&pool->owner, self);
  return true;
}

void stitch__pool_destroy(stitch__pool *pool, const stitch_allocator *allocator) {
  if (pool && has_threads(pool)) {
    atomic_store(&pool->stopping, true);
    for (size_t i = 0; i < pool->started; i++)
      stitch__unpark(&pool->helpers[i].parker);
    for (size_t i = 0; i < pool->started; i++)
      pthread_join(pool->helpers[i].thread, NULL);
  }
  stitch__free(allocator, pool);
}

/* ---- Jobs ------------------------------------------------------------------------------------ */

uint32_t stitch__pool_offer(stitch__pool *pool, stitch__job *job) {
  if (!ensure_helpers(pool)) return STITCH__NONE;
  for (uint32_t slot = 0; slot < SLOTS; slot++) {
    stitch__job *empty = NULL;
    if (!atomic_compare_exchange_strong(&pool->slots[slot], &empty, job)) continue;
    for (uint32_t used = atomic_load(&pool->slots_used); used <= slot;)
      if (atomic_compare_exchange_weak(&pool->slots_used, &used, slot + 1)) break;
    return slot;
  }
  return STITCH__NONE;
}

void stitch__pool_withdraw(stitch__pool *pool, uint32_t ticket) {
  if (ticket != STITCH__NONE) atomic_store(&pool->slots[ticket], NULL);
}

void stitch__pool_abandon(stitch__pool *pool, const stitch__job *job) {
  if (!has_threads(pool)) return;
  stitch__spinner spinner = {0};
  for (size_t i = 0; i < pool->started; i++)
    while (atomic_load(&pool->helpers[i].hazard) == job)
      stitch__spin(&spinner);
}

bool stitch__pool_has_sleepers(stitch__pool *pool) {
  return atomic_load(&pool->sleeping) > 0;
}

void stitch__pool_notify(stitch__pool *pool, size_t pieces) {
  int wanted = (int)STITCH__MIN(pieces, pool->helper_count), woken = 0;
  for (size_t i = 0; i < pool->helper_count && woken < MOST_WOKEN; i++) {
    if (!stitch__pool_has_sleepers(pool) || atomic_load(&pool->looking) >= wanted) return;
    if (!stitch__unpark(&pool->helpers[i].parker)) continue;
    count_as_awake(pool);
    woken++;
  }
}
