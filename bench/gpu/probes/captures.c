/* Stream capture. */
#include "probe.h"

#include <time.h>

static void begin(void) {
  STEP(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void launch_under_capture(void) {
  CUgraph graph = new_graph();
  add_store(graph, NULL, 0, 1);
  CUgraphExec exec = instantiate(graph);
  begin();
  const CUresult result = cu.GraphLaunch(exec, stream);
  conclude(result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ? HOLDS : DIFFERS, "%s",
           result_name(result));
}

#define ALLOWED(call)                                                                              \
  do {                                                                                             \
    const CUresult result = (call);                                                                \
    if (result) conclude(DIFFERS, "`%s` gave %s", #call, result_name(result));                     \
  } while (0)

/* What an executable may do when it is first launched, or released, in a host's capture. */
static void housekeeping_under_capture(void) {
  CUgraph other = new_graph(), captured;
  CUgraphExec exec;
  CUevent earlier;
  CUdeviceptr memory;
  void *pinned;
  add_store(other, NULL, 1, 1);
  STEP(cu.EventCreate(&earlier, CU_EVENT_DISABLE_TIMING));
  STEP(launch_store(0, 1));
  STEP(cu.EventRecord(earlier, stream));
  begin();
  STEP(launch_store(0, 2));
  STEP(cu.ThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED}));
  ALLOWED(cu.MemAlloc(&memory, 64));
  ALLOWED(cu.MemHostAlloc(&pinned, 64, 0));
  ALLOWED(cu.GraphInstantiateWithFlags(&exec, other, 0));
  ALLOWED(cu.EventSynchronize(earlier));
  ALLOWED(cu.GraphExecDestroy(exec));
  ALLOWED(cu.MemFree(memory));
  ALLOWED(cu.MemFreeHost(pinned));
  ALLOWED(cu.StreamEndCapture(stream, &captured));
  const bool right = run_and_read(instantiate(captured), cells) == 2;
  conclude(right ? HOLDS : DIFFERS, "all were allowed, and the capture was %s",
           right ? "right" : "wrong");
}

#if CUDA_VERSION >= 12030
/* A user object tells whether the graph is gone, with no use of its handle. */
static void CUDA_CB note_release(void *released) {
  *(_Atomic bool *)released = true;
}

static void spoilt_capture_to_graph(void) {
  static _Atomic bool released;
  const PFN_cuStreamBeginCaptureToGraph_v12030 begin_in = OTHER(StreamBeginCaptureToGraph, 12030);
  CUgraph graph = new_graph(), ended;
  CUuserObject witness;
  add_store(graph, NULL, 0, 1);
  STEP(cu.UserObjectCreate(&witness, (void *)&released, note_release, 1,
                           CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  STEP(cu.GraphRetainUserObject(graph, witness, 1, CU_GRAPH_USER_OBJECT_MOVE));
  STEP(begin_in(stream, graph, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  STEP(launch_store(1, 1));
  cu.StreamSynchronize(stream);
  const CUresult result = cu.StreamEndCapture(stream, &ended);
  if (result == CUDA_SUCCESS) conclude(UNDECIDED, "a wait did not spoil the capture");
  for (int i = 0; i < 100 && !released; i++)
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
  conclude(released ? HOLDS : DIFFERS, "%s, and the graph %s its user object", result_name(result),
           released ? "released" : "kept");
}
#else
static void spoilt_capture_to_graph(void) {
  conclude(UNDECIDED, "needs toolkit 12.3");
}
#endif

const probe capture_probes[] = {
    {"A graph cannot be launched on a capturing stream", launch_under_capture},
    {"A relaxed thread may allocate, free, instantiate and wait for earlier work while it captures",
     housekeeping_under_capture, true},
    {"Ending a spoilt capture frees the existing graph that it wrote to", spoilt_capture_to_graph},
    {NULL},
};
