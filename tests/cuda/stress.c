/* For ThreadSanitizer, under which Criterion does not start: eight threads launch one executable,
 * and eight more drive clones of it, through changes and captures of their own. */
#include "cuda/device.h"
#include "tests/exec/handlers.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum { THREADS = 8, ROUNDS = 20, COUNT = 40 };

static stitch_device *device;
static stitch_executable *shared;
static _Thread_local stitch_error failure;
static const char *const *const handlers =
    STITCH_NAMES("t.bump_staged", "t.bump_captured", "t.bump_host", "t.bump_updated");
enum { CALLS = 4 };

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", what, failure.message);
  _Exit(1);
}

#define MUST(call) require((int)(call) == 0, #call)
#define CU(function, ...) MUST(((stitch__gpu *)device)->driver.function(__VA_ARGS__))

static void *bind_zeros(stitch_executable *exe) {
  void *state;
  MUST(stitch_device_allocate(device, COUNT * sizeof(uint32_t), &state, &failure));
  MUST(stitch_device_copy(device, state, (uint32_t[COUNT]){0}, COUNT * sizeof(uint32_t), &failure));
  const DLTensor tensor = {state, {kDLCUDA, 0}, 1, {kDLUInt, 32, 1}, (int64_t[]){COUNT}};
  MUST(stitch_executable_bind_input(exe, 0, &tensor, &failure));
  return state;
}

static void expect_and_free(void *state, uint32_t expected) {
  uint32_t values[COUNT];
  MUST(stitch_device_copy(device, values, state, sizeof values, &failure));
  for (int i = 0; i < COUNT; i++)
    require(values[i] == expected, "a launch was lost or repeated");
  stitch_device_free(device, state);
}

static void *launch_shared(void *unused) {
  for (int done = 0; done < ROUNDS; sched_yield()) {
    const stitch_status status = stitch_executable_launch(shared, NULL, &failure);
    require(status == STITCH_OK || status == STITCH_BUSY, "a launch");
    done += status == STITCH_OK;
  }
  return unused;
}

static void launch_in_capture(stitch_executable *exe, CUstream stream) {
  CUgraph graph;
  CUgraphExec exec;
  CU(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  MUST(stitch_executable_launch(exe, stream, &failure));
  CU(StreamEndCapture, stream, &graph);
  CU(GraphInstantiateWithFlags, &exec, graph, 0);
  CU(GraphLaunch, exec, stream);
  CU(GraphExecDestroy, exec);
  CU(GraphDestroy, graph);
}

static void *drive_clone(void *unused) {
  stitch_executable *clone;
  CUstream stream;
  MUST(stitch_executable_clone(shared, &clone, &failure));
  CU(CtxPushCurrent, ((stitch__gpu *)device)->context);
  CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  void *state = bind_zeros(clone);
  for (int round = 1; round <= ROUNDS; round++) {
    MUST(stitch_executable_set_param(clone, 0, &(stitch_attr)STITCH_INT("k", round), &failure));
    if (round % 4 == 0)
      launch_in_capture(clone, stream);
    else
      MUST(stitch_executable_launch(clone, stream, &failure));
  }
  stitch_executable_release(clone);
  CU(StreamSynchronize, stream);
  CU(StreamDestroy, stream);
  expect_and_free(state, CALLS * ROUNDS * (ROUNDS + 1) / 2);
  return unused;
}

static void compile_shared(void) {
  stitch_registry *registry;
  stitch_program *program;
  MUST(stitch_registry_open(
      STITCH_STRUCT(stitch_registry_options, STITCH_NAMES(NULL), fixture_plugins), &registry,
      &failure));
  MUST(stitch_program_create(registry, &program, &failure));
  MUST(stitch_program_add_param(program, &(stitch_attr)STITCH_INT("k", 1), &failure));
  MUST(stitch_program_add_input(program, "state", "u32[40]", STITCH_MUTATED, &failure));
  for (int i = 0; i < CALLS; i++)
    MUST(stitch_program_add_call(program,
                                 STITCH_CALL(handlers[i], STITCH_NAMES("state"), NULL,
                                             STITCH_VALUES(STITCH_PARAM("k", "k"))),
                                 &failure));
  MUST(stitch_executable_create(program, device, NULL, &shared, &failure));
  stitch_program_release(program);
  stitch_registry_release(registry);
}

int main(void) {
  MUST(stitch_device_open("cuda", NULL, &device, &failure));
  compile_shared();
  void *state = bind_zeros(shared);
  pthread_t threads[2 * THREADS];
  for (int i = 0; i < 2 * THREADS; i++)
    MUST(pthread_create(&threads[i], NULL, i % 2 ? drive_clone : launch_shared, NULL));
  for (int i = 0; i < 2 * THREADS; i++)
    pthread_join(threads[i], NULL);
  expect_and_free(state, CALLS * ROUNDS * THREADS);
  stitch_executable_release(shared);
  stitch_device_release(device);
  require(handlers_seen.live_states == 0, "state outlived the hosts' graphs");
  return 0;
}
