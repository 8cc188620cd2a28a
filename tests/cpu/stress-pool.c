/* Stresses one pool: several threads launch random graphs at once, resize them, make them fail, and
 * launch from inside tasks. stress.sh runs it under ThreadSanitizer.
 *
 * Usage: stress-pool THREADS */
#include "tests/cpu/rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { HOSTS = 3, GRAPHS = 8, LAUNCHES = 10 };

static stitch_device *device;
static atomic_uint helped;

static void check(rig *r, bool condition, const char *what) {
  if (condition && !r->fault) return;
  fprintf(stderr, "%s: %s\n", what, r->fault ? r->fault : r->error.message);
  _Exit(1);
}

static void launch(rig *r) {
  check(r, rig_launch(r) == STITCH_OK, "launch");
  helped += r->helped;
}

static void launch_inner(probe *task, size_t worker) {
  (void)worker;
  launch(task->owner->user);
}

static void fail_and_recover(rig *r, uint32_t call) {
  probe *task = &r->calls[call].tasks[0];
  if (!r->calls[call].task_count || !task->tiles) return;
  task->failing_tiles = UINT32_MAX;
  check(r, rig_launch(r) == STITCH_OUT_OF_RANGE && strstr(r->error.message, "tile 0."), "failure");
  task->failing_tiles = 0;
}

static void stress_graph(uint64_t seed) {
  rig outer, inner;
  rig_init(&inner, 8);
  rig_shuffle(&inner, ~seed);
  check(&inner, rig_build(&inner, device) == STITCH_OK, "build");
  rig_init(&outer, 20 + 30 * (seed % GRAPHS));
  rig_shuffle(&outer, seed);
  outer.options.flags = seed % 7 == 3 ? STITCH_EAGER : 0;
  outer.user = &inner;
  probe *nesting = &outer.calls[seed % 20].tasks[MOST_TASKS - 1]; /* which no resize touches */
  nesting->call->task_count = MOST_TASKS;
  nesting->tiles = 1;
  nesting->also = launch_inner;
  check(&outer, rig_build(&outer, device) == STITCH_OK, "build");
  for (uint32_t round = 0; round < LAUNCHES; round++) {
    launch(&outer);
    if (round % 3 == 1) rig_resize(&outer, seed + round);
    if (round % 4 == 0) fail_and_recover(&outer, (uint32_t)(seed + round) % outer.call_count);
  }
  rig_free(&outer);
  rig_free(&inner);
}

static void *host(void *number) {
  for (uint64_t graph = 0; graph < GRAPHS; graph++)
    stress_graph((uintptr_t)number * GRAPHS + graph);
  return NULL;
}

/* Two tasks that wait for each other, so that a helper takes part however busy the machine is. */
static void stress_hand_offs(void) {
  for (uint64_t seed = 0; seed < 40; seed++) {
    rig r;
    rig_init(&r, 40);
    rig_shuffle(&r, seed);
    for (uint32_t call = 0; call < 2; call++) {
      r.calls[call].after_count = 0;
      r.calls[call].task_count = 1;
      r.calls[call].tasks[0].tiles = 1;
      r.calls[call].tasks[0].hint_ns = 100000000;
      r.calls[call].tasks[0].meeting = 2;
    }
    check(&r, rig_build(&r, device) == STITCH_OK, "build");
    launch(&r);
    rig_free(&r);
  }
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  device = open_cpu(strtoul(argv[1], NULL, 10));
  pthread_t hosts[HOSTS];
  for (uintptr_t i = 0; i < HOSTS; i++)
    if (pthread_create(&hosts[i], NULL, host, (void *)i) != 0) return 1;
  for (int i = 0; i < HOSTS; i++)
    pthread_join(hosts[i], NULL);
  stress_hand_offs();
  stitch_device_release(device);
  printf("helpers ran %u tiles\n", helped);
  return helped ? 0 : 1;
}
