/* Stream capture. */
#include "fixture.h"

#include <cudaTypedefs.h>
#include <pthread.h>

SUITE(captures);

static void begin(CUstream on) {
  OK(cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

static CUgraph end(CUstream on) {
  CUgraph graph;
  OK(cuStreamEndCapture(on, &graph));
  return graph;
}

static void end_spoiled(CUstream on) {
  CUstreamCaptureStatus status;
  OK(cuStreamIsCapturing(on, &status));
  cr_assert_eq(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  CUgraph graph = (CUgraph)&status;
  RETURNS(cuStreamEndCapture(on, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  cr_assert_null(graph);
}

static CUresult follow(CUstream follower, CUstream leader) {
  CUevent event = new_event();
  OK(cuEventRecord(event, leader));
  return cuStreamWaitEvent(follower, event, 0);
}

static void *entry_point(const char *name, int version) {
  void *function;
  OK(cuGetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL));
  cr_assert(function);
  return function;
}

Test(captures, a_fork_and_a_join_become_edges) {
  CUdeviceptr x = zeros(3);
  CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
  begin(stream);
  OK(cuMemsetD32Async(x, 1, 1, stream));
  OK(follow(side, stream));
  OK(enqueue(side, addition(x + 4, x, 10)));
  OK(enqueue(stream, addition(x + 8, x, 100)));
  OK(follow(stream, side));
  OK(cuMemcpyDtoDAsync(x, x + 4, 4, stream));
  CUgraph graph = end(stream);
  size_t nodes, edges;
  OK(cuGraphGetNodes(graph, NULL, &nodes));
  OK(((PFN_cuGraphGetEdges_v10000)entry_point("cuGraphGetEdges", 10000))(graph, NULL, NULL,
                                                                         &edges));
  cr_assert(nodes == 4 && edges == 4);
  OK(cuCtxSynchronize());
  cr_assert_eq(read_int(x), 0);
  OK(run_exec(instantiate(graph)));
  cr_assert(read_int(x) == 11 && read_int(x + 8) == 101);
}

Test(captures, nodes_can_be_added_by_hand) {
  PFN_cuStreamGetCaptureInfo_v11030 get_info = entry_point("cuStreamGetCaptureInfo", 11030);
  PFN_cuStreamUpdateCaptureDependencies_v11030 update =
      entry_point("cuStreamUpdateCaptureDependencies", 11030);
  CUdeviceptr x = zeros(1);
  begin(stream);
  OK(enqueue(stream, addition(x, x, 1)));
  CUstreamCaptureStatus status;
  CUgraph graph;
  const CUgraphNode *tips;
  size_t count;
  OK(get_info(stream, &status, NULL, &graph, &tips, &count));
  cr_assert(status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1);
  CUgraphNode node = add_node(graph, tips[0], addition(x, x, 10));
  OK(update(stream, &node, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  OK(enqueue(stream, addition(x, x, 100)));
  VIOLATES(cuGraphDestroy(graph), ILLEGAL_STATE, "belongs to a capture");
  cr_assert_eq(end(stream), graph);
  VIOLATES(update(stream, &node, 1, 0), ILLEGAL_STATE, "not capturing");
  OK(run_exec(instantiate(graph)));
  cr_assert_eq(read_int(x), 111);
}

#define SPOILS(on, call, error, words)                                                             \
  do {                                                                                             \
    begin(on);                                                                                     \
    VIOLATES(call, error, words);                                                                  \
    end_spoiled(on);                                                                               \
  } while (0)

Test(captures, invalid_calls_spoil_a_capture) {
  CUdeviceptr x = zeros(1);
  CUgraphExec exec = instantiate(new_graph());
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  CUevent event = new_event();
  SPOILS(stream, cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED, "is capturing");
  SPOILS(stream, cuStreamQuery(stream), STREAM_CAPTURE_UNSUPPORTED, "is capturing");
  SPOILS(stream, cuGraphLaunch(exec, stream), STREAM_CAPTURE_UNSUPPORTED, "is capturing");
  SPOILS(stream, cuMemAlloc(&x, 4), STREAM_CAPTURE_UNSUPPORTED, "unsafe");
  SPOILS(stream, cuGraphExecDestroy(exec), STREAM_CAPTURE_UNSUPPORTED, "unsafe");
  SPOILS(stream, enqueue(stream, call("add", 0, 1, x, x, 0)), INVALID_VALUE, "grid");
  SPOILS(stream, follow(stream, blocking), STREAM_CAPTURE_ISOLATION, "outside its capture");
  SPOILS(stream, (cuEventRecord(event, stream), cuEventQuery(event)), CAPTURED_EVENT,
         "in a capture");
  SPOILS(blocking, enqueue(NULL, addition(x, x, 0)), STREAM_CAPTURE_IMPLICIT, "legacy");
  begin(blocking);
  SPOILS(stream, follow(stream, blocking), STREAM_CAPTURE_MERGE, "merge");
  end_spoiled(blocking);
  VIOLATES(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_RELAXED), STREAM_CAPTURE_UNSUPPORTED,
           "legacy");
  cr_assert_eq(sim->live(CUDASIM_GRAPHS), 1);
}

Test(captures, a_fork_must_be_joined) {
  CUdeviceptr x = zeros(1);
  CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph graph;
  begin(stream);
  OK(follow(side, stream));
  OK(enqueue(side, addition(x, x, 1)));
  VIOLATES(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_UNJOINED, "not joined");
  OK(cuStreamSynchronize(side));
}

Test(captures, asking_about_the_legacy_stream_is_harmless) {
  CUstreamCaptureStatus status;
  begin(CU_STREAM_PER_THREAD);
  REFUSES(cuStreamIsCapturing(NULL, &status), STREAM_CAPTURE_IMPLICIT, "blocking stream");
  end(CU_STREAM_PER_THREAD);
}

Test(captures, the_relaxed_mode_allows_allocation_but_no_wait_for_the_context) {
  CUdeviceptr x;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  begin(stream);
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  cr_assert_eq(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  OK(cuMemAlloc(&x, 4));
  VIOLATES(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED, "of the context");
  end_spoiled(stream);
}

static void *allocate(void *unused) {
  CUdeviceptr x;
  (void)unused;
  OK(cuCtxSetCurrent(context));
  return (void *)(uintptr_t)cuMemAlloc(&x, 4);
}

static void *end_capture(void *on) {
  CUgraph graph;
  OK(cuCtxSetCurrent(context));
  return (void *)(uintptr_t)cuStreamEndCapture(on, &graph);
}

static CUresult on_another_thread(void *(*function)(void *)) {
  pthread_t other;
  void *result;
  cr_assert_eq(pthread_create(&other, NULL, function, stream), 0);
  pthread_join(other, &result);
  return (uintptr_t)result;
}

Test(captures, the_mode_decides_what_other_threads_may_do) {
  begin(stream);
  OK(on_another_thread(allocate));
  VIOLATES(on_another_thread(end_capture), STREAM_CAPTURE_WRONG_THREAD, "another thread");
  end_spoiled(stream);
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  VIOLATES(on_another_thread(allocate), STREAM_CAPTURE_UNSUPPORTED, "unsafe");
  end_spoiled(stream);
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(on_another_thread(end_capture));
}

Test(captures, a_fork_that_was_dropped_by_hand_needs_no_join) {
  CUdeviceptr x = zeros(1);
  CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
  begin(stream);
  OK(follow(side, stream));
  OK(cuMemsetD32Async(x, 1, 1, side));
  OK(follow(stream, side));
  PFN_cuStreamUpdateCaptureDependencies_v11030 update =
      entry_point("cuStreamUpdateCaptureDependencies", 11030);
  OK(update(stream, NULL, 0, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  OK(run_exec(instantiate(end(stream))));
  cr_assert_eq(read_int(x), 1);
}
