/* Handlers that were written for the CPU's synchronous launches, in a CUDA program. Each keeps a
 * plan, which is the size of its call, and its work writes out the plan that it finds. */
#include "tests/exec/cuda_host.h"

#include <stdlib.h>

static _Atomic int records;

typedef struct job {
  const uint32_t *plan;
  uint32_t *y;
  int64_t count;
} job;

static uint32_t *plan_of(const stitch_call *call) {
  return call->device_state ? call->device_state : call->state;
}

static size_t replan(const stitch_call *call) {
  *plan_of(call) = (uint32_t)stitch_elements(call->operands[0]);
  return 0;
}

static job job_of(const stitch_call *call) {
  return (job){plan_of(call), call->results[0]->data, stitch_elements(call->results[0])};
}

static stitch_status task(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  const job *j = args;
  for (uint32_t i = 0; i < j->count; i++)
    j->y[i] = *j->plan + i;
  return STITCH_OK;
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  job j = job_of(call);
  return task(&j, 0, 0, error);
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  records++;
  if (call->attrs[0].as.i < 0) return stitch_fail(error, STITCH_OUT_OF_RANGE, "k is negative");
  job j = job_of(call);
  return recorder->task(recorder, STITCH_TASK(task, &j, sizeof j, .tiles = 1));
}

static stitch_status replan_and_record(const stitch_call *call, stitch_recorder *recorder,
                                       stitch_error *error) {
  replan(call);
  return record(call, recorder, error);
}

/* The state points at the device's, if there is one. */
static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  (void)error;
  *out_state = call->device_state ? call->device_state : malloc(sizeof(uint32_t));
  *(uint32_t *)*out_state = 0;
  return STITCH_OK;
}

static void destroy(const void *is_shared, void *state) {
  *(uint32_t *)state = 0;
  if (!is_shared) free(state);
}

static stitch_status open_device(const void *data, const stitch_device_info *device,
                                 void **out_state, stitch_error *error) {
  (void)data, (void)device, (void)error;
  static uint32_t plan;
  *out_state = &plan;
  return STITCH_OK;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  *out_results = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

#define HANDLER(name, is_shared, ...)                                                              \
  STITCH_HANDLER(name, "Plans.", .operands = STITCH_OPERANDS(STITCH_OPERAND("x")),                 \
                 .results = STITCH_OPERANDS(STITCH_OPERAND("y")),                                  \
                 .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", 1), STITCH_PARAMETER)),         \
                 .infer = infer, .data = is_shared,                                                \
                 .cpu = STITCH_IMPL(.instantiate = instantiate, .destroy = destroy, __VA_ARGS__))
#define HANDLERS(plugin, is_shared)                                                                \
  STITCH_HANDLERS(                                                                                 \
      HANDLER(plugin ".in_record", is_shared, .record = replan_and_record),                        \
      HANDLER(plugin ".in_scratch", is_shared, .scratch_bytes = replan, .record = record),         \
      HANDLER(plugin ".for_execute", is_shared, .scratch_bytes = replan, .execute = execute))

static const stitch_plugin *const *const plugins = STITCH_LIST(
    stitch_plugin, STITCH_PLUGIN("site", .handlers = HANDLERS("site", NULL)),
    STITCH_PLUGIN("shared", .handlers = HANDLERS("shared", ""), .open_device = open_device));

static const char *const *const handlers =
    STITCH_NAMES("site.in_record", "site.in_scratch", "site.for_execute", "shared.in_record",
                 "shared.in_scratch", "shared.for_execute");

#define ON_CUDA(name)                                                                              \
  static void name(fixture *f);                                                                    \
  Test(cuda_host_nodes, name) {                                                                    \
    fixture_run("cuda", plugins, name);                                                            \
  }                                                                                                \
  static void name(fixture *f)

static void launch_on(stitch_executable *exe, const DLTensor *x, const DLTensor *y) {
  bind_both(exe, x, y);
  OK(stitch_executable_launch(exe, NULL, &last_error));
}

static void expect_own_plan(fixture *f, DLTensor *y) {
  expect_counting(f, y, (uint32_t)y->shape[0]);
}

ON_CUDA(a_resize_leaves_pending_launches_their_plans) {
  enum { COUNT = 4 };
  const int64_t sizes[COUNT] = {8, 3, 3, 64};
  for (const char *const *handler = handlers; *handler; handler++) {
    for (int eager = 0; eager < 2; eager++) {
      stitch_executable *exe = compile_one(f, *handler, eager ? STITCH_EAGER : 0);
      DLTensor *xs[COUNT], *ys[COUNT];
      for (int i = 0; i < COUNT; i++)
        xs[i] = counting(f, sizes[i], 0), ys[i] = counting(f, sizes[i], 0);
      for (int i = 0; i < COUNT; i++)
        launch_on(exe, xs[i], ys[i]);
      stitch_executable_release(exe);
      for (int i = 0; i < COUNT; i++)
        expect_own_plan(f, ys[i]);
    }
  }
}

ON_CUDA(the_hooks_of_another_executable_do_not_disturb_a_pending_launch) {
  for (const char *const *handler = handlers; *handler; handler++) {
    stitch_executable *exe = compile_one(f, *handler, 0);
    DLTensor *x = counting(f, 8, 0), *y = counting(f, 8, 0);
    launch_on(exe, x, y);
    stitch_executable *other = compile_one(f, *handler, 0);
    expect_own_plan(f, y);
    DLTensor *small = counting(f, 3, 0);
    launch_on(other, counting(f, 3, 0), small);
    run(exe);
    expect_own_plan(f, small);
    expect_own_plan(f, y);
    OK(stitch_executable_wait(other, &last_error));
    OK(stitch_executable_launch(exe, NULL, &last_error));
    stitch_executable_release(other);
    expect_own_plan(f, y);
    stitch_executable_release(exe);
  }
}

ON_CUDA(a_hosts_capture_keeps_its_plan) {
  for (const char *const *handler = handlers; *handler; handler++) {
    stitch_executable *exe = compile_one(f, *handler, 0);
    DLTensor *y = counting(f, 8, 0), *small = counting(f, 3, 0);
    bind_both(exe, counting(f, 8, 0), y);
    hosts_graph graph = hosts_graph_capture(f, exe);
    bind_both(exe, counting(f, 3, 0), small);
    for (int round = 0; round < 2; round++) {
      run(exe);
      hosts_graph_replay(f, graph);
      expect_own_plan(f, small);
      expect_own_plan(f, y);
    }
    stitch_executable_release(exe);
    hosts_graph_close(f, graph);
  }
}

ON_CUDA(a_replay_records_nothing_and_a_failed_recording_is_reported) {
  stitch_executable *exes[] = {compile_one(f, "site.in_record", 0),
                               compile_one(f, "site.in_record", 0)};
  DLTensor *y = counting(f, 8, 0);
  for (int i = 0; i < 2; i++)
    bind_both(exes[i], counting(f, 8, 0), y);
  for (int round = 0; round < 6; round++)
    run(exes[round % 2]);
  cr_assert_eq(records, 2);
  set_k(exes[0], -1);
  for (int attempt = 0; attempt < 2; attempt++) {
    OK(stitch_executable_launch(exes[0], NULL, &last_error));
    FAILS(stitch_executable_wait(exes[0], &last_error), STITCH_OUT_OF_RANGE, "site.in_record",
          "k is negative");
  }
  set_k(exes[0], 1);
  run(exes[0]);
  expect_own_plan(f, y);
  for (int i = 0; i < 2; i++)
    stitch_executable_release(exes[i]);
}
