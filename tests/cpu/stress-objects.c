/* Stresses the objects that threads may share: eight launch one executable, while others clone it
 * and make executables of one program. stress.sh runs it under ThreadSanitizer.
 *
 * Usage: stress-objects THREADS */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <stitch/stitch.h>

enum { LAUNCHERS = 8, MAKERS = 4, ROUNDS = 25, COUNTERS = 16, CALLS = 3 };

static stitch_device *device;
static stitch_program *shared_program;
static stitch_executable *shared_executable;
static _Thread_local stitch_error failure;

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", what, failure.message);
  _Exit(1);
}
#define MUST(call) require((call) == STITCH_OK, #call)

static stitch_status bump(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  (*(int64_t *const *)args)[tile]++;
  return STITCH_OK;
}

static stitch_status record_bump(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  (void)error;
  return recorder->task(recorder, STITCH_TASK(.run = bump, .args = &call->operands[0]->data,
                                              .args_bytes = sizeof(void *), .tiles = COUNTERS,
                                              .cost_ns = 100000));
}

static const stitch_plugin *const plugin = STITCH_PLUGIN(
    "count", .handlers = STITCH_HANDLERS(STITCH_HANDLER(
                 "count.bump", .doc = "Adds 1 to each counter.",
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_MUTATED)),
                 .cpu = STITCH_IMPL(.record = record_bump))));

static stitch_program *write_program(stitch_registry *registry) {
  stitch_program *program;
  MUST(stitch_program_create(registry, &program, &failure));
  MUST(stitch_program_add_input(program, "x", "i64[16]", STITCH_MUTATED, &failure));
  for (int call = 0; call < CALLS; call++)
    MUST(stitch_program_add_call(program, STITCH_CALL("count.bump", .args = STITCH_NAMES("x")),
                                 &failure));
  return program;
}

static void bind_counters(stitch_executable *executable, int64_t *counters) {
  DLTensor tensor = {counters, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, (int64_t[]){COUNTERS}};
  MUST(stitch_executable_bind_input(executable, 0, &tensor, &failure));
}

static void expect_launches(const int64_t *counters, int launches) {
  for (int i = 0; i < COUNTERS; i++)
    require(counters[i] == launches * CALLS, "a counter is wrong");
}

static void *launch_shared(void *unused) {
  for (int round = 0; round < ROUNDS; round++) {
    stitch_status status;
    while ((status = stitch_executable_launch(shared_executable, NULL, &failure)) == STITCH_BUSY)
      sched_yield();
    MUST(status);
  }
  return unused;
}

static void *make_and_release(void *unused) {
  for (int round = 0; round < ROUNDS; round++) {
    stitch_executable *own;
    int64_t counters[COUNTERS] = {0};
    if (round % 2)
      MUST(stitch_executable_clone(shared_executable, &own, &failure));
    else
      MUST(stitch_executable_create(shared_program, device, NULL, &own, &failure));
    bind_counters(own, counters);
    MUST(stitch_executable_launch(own, NULL, &failure));
    stitch_executable_release(own);
    expect_launches(counters, 1);
  }
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  stitch_registry *registry;
  MUST(stitch_registry_open(STITCH_STRUCT(stitch_registry_options,
                                          .paths = (const char *const[]){NULL},
                                          .plugins = STITCH_LIST(stitch_plugin, plugin)),
                            &registry, &failure));
  stitch_device_options options = {sizeof options, .threads = strtoul(argv[1], NULL, 10)};
  MUST(stitch_device_open("cpu", &options, &device, &failure));
  stitch_program *program = write_program(registry);
  MUST(stitch_executable_create(program, device, NULL, &shared_executable, &failure));
  stitch_program_release(program);
  shared_program = write_program(registry); /* the makers race to be the first to use it */
  stitch_registry_release(registry);
  int64_t counters[COUNTERS] = {0};
  bind_counters(shared_executable, counters);

  pthread_t threads[LAUNCHERS + MAKERS];
  for (int i = 0; i < LAUNCHERS + MAKERS; i++)
    require(!pthread_create(&threads[i], NULL, i < MAKERS ? make_and_release : launch_shared, NULL),
            "pthread_create");
  for (int i = 0; i < LAUNCHERS + MAKERS; i++)
    pthread_join(threads[i], NULL);
  expect_launches(counters, LAUNCHERS * ROUNDS);
  stitch_device_release(device);
  stitch_program_release(shared_program);
  stitch_executable_release(shared_executable);
  return 0;
}
