/* Faults during a launch into a stream that the host is capturing. */
#include "cuda/device.h"
#include "tests/faults/launches.h"

#define CU(function, ...) (((stitch__gpu *)t->f.device)->driver.function(__VA_ARGS__))
#define MUST(function, ...) cr_assert_eq(CU(function, __VA_ARGS__), CUDA_SUCCESS)

/* The host throws the capture away if the launch failed, and then `out_graph` is NULL. */
static stitch_status capture(trial *t, CUstream stream, CUgraph *out_graph) {
  *out_graph = NULL;
  bool began = CU(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS;
  faults_resume();
  stitch_status status = stitch_executable_launch(t->executables[0], stream, &last_error);
  faults_pause();
  bool ended = began && CU(StreamEndCapture, stream, out_graph) == CUDA_SUCCESS;
  cr_assert(ended || t->kind == DRIVER_CALLS, "the host's capture was spoilt");
  if (status != STITCH_OK && *out_graph) CU(GraphDestroy, *out_graph);
  if (status != STITCH_OK) *out_graph = NULL;
  return status;
}

static bool replay(trial *t, CUstream stream, const round_data *data) {
  CUgraph graph;
  INSIST(capture(t, stream, &graph));
  stitch_executable_release(t->executables[0]);
  t->executables[0] = NULL;
  CUgraphExec exec;
  if (graph && CU(GraphInstantiateWithFlags, &exec, graph, 0) == CUDA_SUCCESS) {
    CU(GraphLaunch, exec, stream);
    CU(StreamSynchronize, stream);
    CU(GraphExecDestroy, exec);
  }
  if (graph) CU(GraphDestroy, graph);
  return check_round(t, data); /* which also meets any error that the calls above did */
}

static bool join_a_capture(trial *t) {
  set_the_stage(t);
  round_data data = new_round(t, 7, 2);
  OK(stitch_executable_create(t->programs[0], t->f.device, NULL, &t->executables[0], &last_error));
  bind_round(t->executables[0], &data);
  CUstream stream;
  CUcontext popped;
  MUST(CtxPushCurrent, ((stitch__gpu *)t->f.device)->context);
  MUST(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  bool finished = replay(t, stream, &data);
  CU(StreamSynchronize, stream); /* by now the driver has let go of what the graph pinned */
  CU(StreamDestroy, stream);
  CU(CtxPopCurrent, &popped);
  faults_resume();
  return finished;
}

Test(captures, survive_each_failed_allocation_and_hook_cuda) {
  for (const char *const *way = STITCH_NAMES("staged", "captured", "host"); *way; way++) {
    sweep(ALLOCATIONS, "cuda", join_a_capture, *way);
    sweep(HOOKS, "cuda", join_a_capture, *way);
  }
}

Test(captures, survive_each_failed_driver_call_cuda) {
  sweep(DRIVER_CALLS, "cuda", join_a_capture, "captured");
  sweep(DRIVER_CALLS, "cuda", join_a_capture, "host_recorded");
}
