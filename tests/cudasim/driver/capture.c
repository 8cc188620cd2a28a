#include "capture.h"

static LIST_HEAD(, capture) captures;

#if CUDA_VERSION < 12030
#define CUDA_ERROR_LOSSY_QUERY ((CUresult)402)
#endif

static bool bars_this_thread(const struct capture *capture) {
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture->thread == thread.id) return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void) {
  bool is_barred = false;
  struct capture *capture;
  LIST_FOREACH(capture, &captures, others) {
    if (bars_this_thread(capture)) is_barred = capture->spoiled = true;
  }
  if (!is_barred) return CUDA_SUCCESS;
  return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   "the call is unsafe while a capture is in progress");
}

CUresult capture_forbid(const struct stream *stream) {
  if (!stream->capture) return CUDA_SUCCESS;
  return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
}

static bool involves(const struct capture *capture, const struct context *context,
                     bool only_blocking) {
  for (size_t i = 0; i < capture->streams.count; i++) {
    const struct stream *stream = capture->streams.items[i];
    if (stream->object.context == context && (stream->blocking || !only_blocking)) return true;
  }
  return false;
}

bool capture_spoil_all(const struct context *context, bool only_blocking) {
  bool found = false;
  struct capture *capture;
  LIST_FOREACH(capture, &captures, others) {
    if (involves(capture, context, only_blocking)) found = capture->spoiled = true;
  }
  return found;
}

struct capture *capture_find(uint64_t id) {
  struct capture *capture;
  LIST_FOREACH(capture, &captures, others) {
    if (capture->id == id) return capture;
  }
  return NULL;
}

/* The list moves, so that a sanitizer sees any use of an array that cuStreamGetCaptureInfo lent. */
static void set_tips(struct stream *stream, bool keeps_old, const CUgraphNode *nodes,
                     size_t count) {
  node_list tips = {0};
  if (!keeps_old) memset(stream->tip_edge, 0, sizeof stream->tip_edge);
  for (size_t i = 0; keeps_old && i < stream->tips.count; i++)
    APPEND(tips, stream->tips.items[i]);
  for (size_t i = 0, old = tips.count; i < count; i++) {
    size_t j = 0;
    while (j < old && tips.items[j] != nodes[i])
      j++;
    if (j == old) APPEND(tips, nodes[i]);
  }
  free((void *)stream->tips.items);
  stream->tips = tips;
}

void capture_add(struct stream *stream, const struct work *work) {
  CUgraphNode node =
      graph_add(stream->capture->graph, stream->tips.items, stream->tips.count, work);
  set_tips(stream, false, &node, 1);
}

void capture_follow(struct capture *capture, struct stream *stream, const CUgraphNode *nodes,
                    size_t count) {
  if (!stream->capture) APPEND(capture->streams, stream);
  stream->capture = capture;
  set_tips(stream, true, nodes, count);
}

static void end(struct capture *capture, bool keeps_graph) {
  for (size_t i = 0; i < capture->streams.count; i++) {
    capture->streams.items[i]->capture = NULL;
    set_tips(capture->streams.items[i], false, NULL, 0);
  }
  capture->graph->is_being_captured = false;
  if (!keeps_graph) graph_destroy(capture->graph);
  LIST_REMOVE(capture, others);
  if (thread.capture == capture) thread.capture = NULL;
  free((void *)capture->streams.items);
  free(capture);
}

static struct node *node_of(CUgraphNode node) {
  return object_find(node, NODES);
}

/* Whether the origin stream follows all that another stream of its capture did. */
static bool is_joined(const struct stream *stream) {
  const struct stream *origin = stream->capture->streams.items[0];
  const struct graph *graph = stream->capture->graph;
  bool *is_followed = zeroed(graph->nodes.count, sizeof *is_followed), joined = true;
  for (size_t i = 0; i < origin->tips.count; i++)
    is_followed[node_of(origin->tips.items[i])->index] = true;
  for (size_t i = graph->nodes.count; i--;) {
    is_followed[i] |= graph->nodes.items[i]->is_dropped;
    for (uint32_t j = 0; is_followed[i] && j < graph->nodes.items[i]->dependency_count; j++)
      is_followed[graph->nodes.items[i]->dependencies[j]] = true;
  }
  for (size_t i = 0; i < stream->tips.count; i++)
    joined &= is_followed[node_of(stream->tips.items[i])->index];
  free(is_followed);
  return joined;
}

void capture_abandon(struct stream *stream) {
  struct capture *capture = stream->capture;
  if (stream == capture->streams.items[0]) {
    report_violation("the stream's capture was never ended");
    end(capture, false);
    return;
  }
  if (!is_joined(stream)) report_violation("the stream has captured work that is not joined");
  size_t i = 1;
  while (capture->streams.items[i] != stream)
    i++;
  capture->streams.items[i] = capture->streams.items[--capture->streams.count];
  set_tips(stream, false, NULL, 0);
}

static bool is_mode(CUstreamCaptureMode mode) {
  return (unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(FAILS_LATE);
  REQUIRE(mode && is_mode(*mode));
  CUstreamCaptureMode previous = thread.capture_mode;
  /* Only the way back out of the relaxed mode is a restoring call. */
  if (thread.late_error && previous != CU_STREAM_CAPTURE_MODE_RELAXED) return thread.late_error;
  thread.capture_mode = *mode;
  *mode = previous;
  return thread.late_error;
}

CUresult cuStreamBeginCapture_v2(CUstream hStream, CUstreamCaptureMode mode) {
  static uint64_t ids;
  ENTER(NEEDS_CONTEXT);
  REQUIRE(is_mode(mode));
  struct stream *stream;
  TRY(stream_use(hStream, &stream));
  if (stream == &stream->object.context->legacy)
    return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
  if (stream->capture)
    return VIOLATION(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
  struct capture *capture = zeroed(1, sizeof *capture);
  *capture = (struct capture){++ids, thread.id, mode, graph_create()};
  capture->graph->is_being_captured = true;
  LIST_INSERT_HEAD(&captures, capture, others);
  capture_follow(capture, stream, NULL, 0);
  return CUDA_SUCCESS;
}

static CUresult check_complete(const struct capture *capture) {
  if (capture->spoiled)
    return REFUSAL(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
  for (size_t i = 1; i < capture->streams.count; i++)
    if (!is_joined(capture->streams.items[i]))
      return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream is not joined");
  return thread.late_error;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
  ENTER(NEEDS_CONTEXT | FAILS_LATE);
  REQUIRE(phGraph);
  *phGraph = NULL;
  struct stream *stream;
  TRY(stream_find(hStream, &stream));
  struct capture *capture = thread.capture = stream->capture;
  if (!capture) return VIOLATION(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (stream != capture->streams.items[0])
    return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != thread.id)
    return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
  CUresult error = check_complete(capture);
  if (!error) *phGraph = capture->graph->object.handle;
  end(capture, !error);
  return error;
}

static CUresult get_info(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                         CUgraph *graph, const CUgraphNode **tips, uint8_t *edge,
                         size_t *tip_count) {
  REQUIRE(status);
  struct stream *stream;
  TRY(stream_find(handle, &stream));
  const struct context *context = stream->object.context;
  struct capture *other;
  LIST_FOREACH(other, &captures, others) {
    if (stream == &context->legacy && involves(other, context, true))
      return REFUSAL(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is capturing");
  }
  const struct capture *capture = stream->capture;
  *status = !capture           ? CU_STREAM_CAPTURE_STATUS_NONE
            : capture->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (!capture || capture->spoiled) return CUDA_SUCCESS;
  if (edge)
    memcpy(edge, stream->tip_edge, sizeof stream->tip_edge);
  else if (tips && memcmp(stream->tip_edge, (uint8_t[8]){0}, sizeof stream->tip_edge) != 0)
    return REFUSAL(CUDA_ERROR_LOSSY_QUERY, "the dependencies have edge data");
  set_tips(stream, true, NULL, 0);
  if (id) *id = capture->id;
  if (graph) *graph = capture->graph->object.handle;
  if (tips) *tips = stream->tips.items;
  if (tip_count) *tip_count = stream->tips.count;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
  ENTER(stream_is_special(hStream) ? NEEDS_CONTEXT : NEEDS_INIT);
  return get_info(hStream, captureStatus, NULL, NULL, NULL, NULL, NULL);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out) {
  ENTER(stream_is_special(hStream) ? NEEDS_CONTEXT : NEEDS_INIT);
  return get_info(hStream, captureStatus_out, id_out, graph_out, dependencies_out, NULL,
                  numDependencies_out);
}

static CUresult update_tips(CUstream handle, const CUgraphNode *nodes, const void *edge,
                            size_t count, unsigned flags) {
  struct stream *stream;
  TRY(stream_use(handle, &stream));
  if (!stream->capture) return VIOLATION(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  REQUIRE(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  TRY(graph_check_nodes(stream->capture->graph, nodes, count));
  for (size_t i = 0; flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES && i < stream->tips.count; i++)
    node_of(stream->tips.items[i])->is_dropped = true;
  for (size_t i = 0; i < count; i++)
    node_of(nodes[i])->is_dropped = false;
  set_tips(stream, flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES, nodes, count);
  if (edge && count) memcpy(stream->tip_edge, edge, sizeof stream->tip_edge);
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream hStream, CUgraphNode *dependencies,
                                           size_t numDependencies, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  return update_tips(hStream, dependencies, NULL, numDependencies, flags);
}

#if CUDA_VERSION >= 13000
CUresult cuStreamGetCaptureInfo_v3(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   const CUgraphEdgeData **edgeData_out,
                                   size_t *numDependencies_out) {
  static LIST(CUgraphEdgeData) edges;
  ENTER(stream_is_special(hStream) ? NEEDS_CONTEXT : NEEDS_INIT);
  REQUIRE(dependencies_out || !edgeData_out);
  size_t count = 0;
  CUgraphEdgeData edge = {0};
  TRY(get_info(hStream, captureStatus_out, id_out, graph_out, dependencies_out,
               edgeData_out ? (uint8_t *)&edge : NULL, &count));
  for (edges.count = 0; edges.count < count;)
    APPEND(edges, edge);
  if (edgeData_out) *edgeData_out = edges.items;
  if (numDependencies_out) *numDependencies_out = count;
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream hStream, CUgraphNode *dependencies,
                                              const CUgraphEdgeData *dependencyData,
                                              size_t numDependencies, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  for (size_t i = 1; dependencyData && i < numDependencies; i++)
    if (memcmp(&dependencyData[i], dependencyData, sizeof *dependencyData) != 0)
      return VIOLATION(CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks mixed kinds of edges");
  return update_tips(hStream, dependencies, dependencyData, numDependencies, flags);
}
#endif
