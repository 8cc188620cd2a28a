/* Programs of probe tasks, which check for themselves that they run once and in order. Plain C, so
 * that it also serves under ThreadSanitizer. */
#ifndef TESTS_CPU_RIG_H
#define TESTS_CPU_RIG_H

#include <stdatomic.h>
#include <stitch/stitch.h>

enum { MOST_TILES = 32, MOST_TASKS = 4, MOST_AFTER = 3, MOST_WORKERS = 64 };

typedef struct rig rig;
typedef struct probe probe;

struct probe {
  size_t tiles;
  uint64_t hint_ns, busy_ns; /* of each tile */
  uint32_t failing_tiles;    /* a set */
  /* Waits, for at most some seconds, until this many tiles of the launch have come this far. */
  int meeting;
  void (*also)(probe *self, size_t worker);
  bool is_forked;       /* it waits only for the tasks in `after_tasks` of its call */
  uint32_t after_tasks; /* a set */

  rig *owner;
  struct probe_call *call;
  uint64_t ran_in[MOST_TILES]; /* the launch. Not atomic, so that a missing order is a race. */
  uint32_t ticket;             /* the tiles of the launch that started before its first */
  _Atomic uint64_t busy_workers;
};

typedef struct probe_call {
  probe tasks[MOST_TASKS];
  uint32_t task_count;
  uint32_t after[MOST_AFTER], after_count;
  int priority;
} probe_call;

struct rig {
  probe_call *calls;
  uint32_t call_count;
  stitch_executable_options options;
  stitch_allocator allocator;
  void *user;

  stitch_executable *executable;
  size_t threads;
  uint64_t launch;
  int64_t edition;
  atomic_uint tickets, helped; /* in this launch: tiles, and tiles that a helper ran */
  atomic_int arrivals;
  const char *_Atomic fault; /* the first rule that was broken */
  stitch_error error;
};

/* Aborts on failure. */
stitch_device *open_cpu(size_t threads);

/* Independent calls with one task of one tile each, to be edited before `rig_build`. */
void rig_init(rig *r, uint32_t call_count);
/* Gives the calls random edges, tasks, tiles and hints. */
void rig_shuffle(rig *r, uint64_t seed);
/* Draws new tiles and hints for some tasks, and records again. */
void rig_resize(rig *r, uint64_t seed);
stitch_status rig_build(rig *r, stitch_device *device);
/* Records again at the next launch, after tiles or hints were edited. */
void rig_touch(rig *r);
/* After a success, also checks that every tile ran. */
stitch_status rig_launch(rig *r);
bool rig_call_ran(const rig *r, uint32_t call);
void rig_free(rig *r);

#endif
