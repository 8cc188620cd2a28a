/* The library inside a host: the host's memory, log and threads, and objects released in any order.
 */
#include "tests/exec/rig.h"

#include <pthread.h>
#include <sched.h>

static stitch_program *two_steps(fixture *f, const char *first, const char *second) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, first, "x", NULL, "h");
  add_call(program, second, "h", NULL, "y");
  add_output(program, "y");
  return program;
}

ON_BOTH(embedding, objects_may_be_released_in_every_order_with_a_launch_pending) {
  DLTensor *x = counting(f, 20, 0);
  for (int order = 0; order < 24; order++) {
    DLTensor *y = counting(f, 20, 0);
    fixture own;
    fixture_open(&own, f->is_cuda ? "cuda" : "cpu", fixture_plugins);
    stitch_program *program = two_steps(&own, "t.mix_host", "t.mix_staged");
    stitch_executable *exe;
    OK(stitch_executable_create(program, own.device, NULL, &exe, &last_error));
    bind_both(exe, x, y);
    OK(stitch_executable_launch(exe, NULL, &last_error));
    char left[] = "rpde";
    for (int count = 4, choice = order; count; choice /= count--) {
      char next = left[choice % count];
      left[choice % count] = left[count - 1];
      if (next == 'r') stitch_registry_release(own.registry);
      if (next == 'p') stitch_program_release(program);
      if (next == 'd') stitch_device_release(own.device);
      if (next == 'e') stitch_executable_release(exe);
    }
    expect_counting(f, y, 2);
    cr_assert(handlers_seen.live_states == 0 && handlers_seen.live_devices == 0);
  }
  for (int kind = CUDASIM_GRAPHS; stand_in(f) && kind < CUDASIM_OBJECT_KINDS; kind++)
    cr_assert_eq(stand_in(f)->live(kind), kind == CUDASIM_STREAMS || kind == CUDASIM_CONTEXTS,
                 "kind %d", kind);
}

ON_BOTH(embedding, the_host_may_supply_the_arena) {
  stitch_executable *exe =
      compile(f, two_steps(f, "t.mix_recorded", "t.mix_updated"), STITCH_STRICT);
  size_t bytes;
  OK(stitch_executable_arena_bytes(exe, &bytes, &last_error));
  cr_assert_eq(bytes, 256);
  DLTensor *y = counting(f, 64, 0), *arenas[] = {counting(f, 64, 0), counting(f, 64, 0)};
  bind_both(exe, counting(f, 64, 10), y);
  for (uint32_t i = 0; i < 2; i++) {
    OK(stitch_executable_bind_arena(exe, arenas[i]->data, bytes, &last_error));
    set_k(exe, i + 1);
    run(exe);
    expect_counting(f, arenas[i], 11 + i);
    expect_counting(f, y, 12 + 2 * i);
  }
  FAILS(stitch_executable_bind_arena(exe, (char *)y->data + 16, bytes, &last_error),
        STITCH_INVALID_ARGUMENT, "256");
  OK(stitch_executable_bind_arena(exe, arenas[0]->data, 100, &last_error));
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_OUT_OF_RANGE, "has 100 bytes",
        "needs 256");
  OK(stitch_executable_bind_arena(exe, y->data, bytes, &last_error));
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT, "the arena",
        "output \"y\"");
  OK(stitch_executable_bind_arena(exe, NULL, 0, &last_error));
  set_k(exe, 7);
  run(exe);
  expect_counting(f, y, 24);
  expect_counting(f, arenas[1], 12);
  stitch_executable_release(exe);
}

static void remember(void *user, const char *message) {
  snprintf(user, 512, "%s", message);
}

Test(embedding, the_hosts_allocators_and_log_are_used) {
  counting_allocator records = {0}, buffers = {0};
  char logged[512] = "";
  fixture f = {0};
  OK(stitch_registry_open(STITCH_STRUCT(stitch_registry_options, .plugins = fixture_plugins,
                                        .allocator = allocator_of(&records), .log = remember,
                                        .log_user = logged),
                          &f.registry, &last_error));
  OK(stitch_device_open("cpu",
                        STITCH_STRUCT(stitch_device_options, .allocator = allocator_of(&records),
                                      .buffer_allocator = allocator_of(&buffers)),
                        &f.device, &last_error));
  stitch_executable *exe = compile_one(&f, "t.mix_staged", 0);
  for (int size = 4; size >= 3; size--) {
    bind_both(exe, counting(&f, size, 0), counting(&f, size, 0));
    run(exe);
  }
  cr_assert(buffers.made == 6 && buffers.live == 5); /* four tensors, and an arena that grew */
  cr_assert(strstr(logged, "rebuilt") && strstr(logged, "t.mix_staged"), "%s", logged);
  stitch_executable_release(exe);
  fixture_close(&f);
  cr_assert(records.made > 0 && records.live == 0 && buffers.live == 0);
}

Test(embedding, a_device_that_cannot_be_had_is_named) {
  stitch_device *device;
  FAILS(stitch_device_open("gpu", NULL, &device, &last_error), STITCH_INVALID_ARGUMENT, "\"gpu\"",
        "cuda:N");
  FAILS(stitch_device_open("cuda:-1", NULL, &device, &last_error), STITCH_INVALID_ARGUMENT,
        "cuda:-1");
  cr_assert_eq(stitch_device_open("cuda:999", NULL, &device, NULL), STITCH_NOT_FOUND);
  FAILS(stitch_device_open("cpu",
                           STITCH_STRUCT(stitch_device_options,
                                         .allocator.free = (void (*)(void *, void *))remember),
                           &device, &last_error),
        STITCH_INVALID_ARGUMENT, "both");
}

ON_DEVICE("cpu", embedding, a_handler_with_only_cuda_code_is_named_on_the_cpu) {
  stitch_program *program = new_program(f);
  OK(stitch_program_add_call(
      program,
      STITCH_CALL("t.launch", NULL, STITCH_NAMES("y"), .result_types = STITCH_NAMES("u32[4]")),
      &last_error));
  stitch_executable *exe;
  FAILS(stitch_executable_create(program, f->device, NULL, &exe, &last_error), STITCH_UNSUPPORTED,
        "t.launch", "no CPU");
  stitch_program_release(program);
}

ON_BOTH(embedding, a_handler_reads_the_metadata_of_its_call_and_values) {
  stitch_program *program = new_program(f);
  OK(stitch_program_push_scope(program, STITCH_PAIRS({"tag", "of the base"}), &last_error));
  add_input(program, "x", "u32[4]", 0);
  OK(stitch_program_pop_scope(program, &last_error));
  OK(stitch_program_add_slice(program, "part", "x", 0, "1:", &last_error));
  OK(stitch_program_add_call(program,
                             STITCH_CALL("t.gather", STITCH_NAMES("part"), STITCH_NAMES("y"),
                                         .metadata = STITCH_PAIRS({"tag", "of the call"})),
                             &last_error));
  OK(stitch_program_set_metadata(program, "y", STITCH_PAIRS({"tag", "of the result"}),
                                 &last_error));
  stitch_executable *exe = compile(f, program, 0);
  bind_both(exe, counting(f, 4, 0), NULL);
  run(exe);
  cr_assert_str_eq(handlers_seen.metadata[0], "of the call");
  cr_assert_str_eq(handlers_seen.metadata[1], "of the base");
  cr_assert_str_eq(handlers_seen.metadata[2], "of the result");
  stitch_executable_release(exe);
}

enum { THREADS = 8, ROUNDS = 50 };

typedef struct worker {
  pthread_t thread;
  stitch_executable *shared;
  DLTensor *own_state; /* if it is to drive a clone */
  stitch_status status;
} worker;

static stitch_status launch_rounds(stitch_executable *exe) {
  for (int done = 0; done < ROUNDS; sched_yield()) {
    stitch_status status = stitch_executable_launch(exe, NULL, NULL);
    if (status != STITCH_OK && status != STITCH_BUSY) return status;
    done += status == STITCH_OK;
  }
  return STITCH_OK;
}

static void *drive(void *argument) {
  worker *self = argument;
  stitch_executable *clone = NULL;
  if (self->own_state) self->status = stitch_executable_clone(self->shared, &clone, NULL);
  if (clone) self->status = stitch_executable_bind_input(clone, 0, self->own_state, NULL);
  if (self->status == STITCH_OK) self->status = launch_rounds(clone ? clone : self->shared);
  stitch_executable_release(clone);
  return NULL;
}

ON_BOTH(embedding, threads_share_an_executable_in_turn_or_drive_clones_at_once) {
  stitch_program *program = new_program(f);
  add_input(program, "state", "u32[40]", STITCH_MUTATED);
  add_call(program, "t.bump_staged", "state", NULL, NULL);
  add_call(program, "t.bump_captured", "state", NULL, NULL);
  add_call(program, "t.bump_split", "state", NULL, NULL);
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *state = counting(f, 40, 0);
  bind_both(exe, state, NULL);
  worker workers[2 * THREADS];
  for (int i = 0; i < 2 * THREADS; i++)
    workers[i] = (worker){.shared = exe, .own_state = i % 2 ? counting(f, 40, 0) : NULL};
  for (int i = 0; i < 2 * THREADS; i++)
    cr_assert_eq(pthread_create(&workers[i].thread, NULL, drive, &workers[i]), 0);
  for (int i = 0; i < 2 * THREADS; i++)
    pthread_join(workers[i].thread, NULL);
  for (int i = 0; i < 2 * THREADS; i++) {
    cr_assert_eq(workers[i].status, STITCH_OK);
    if (i % 2) expect_counting(f, workers[i].own_state, 3 * ROUNDS);
  }
  expect_counting(f, state, 3 * ROUNDS * THREADS);
  stitch_executable_release(exe);
}
