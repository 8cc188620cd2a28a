/* Streams, with the implicit order between the legacy stream and the blocking ones. */
#include "capture.h"

static unsigned streams_on_track[TRACKS];

void stream_open(struct stream *stream, struct context *context, bool blocking) {
  static unsigned turn;
  unsigned track = turn++ % TRACKS;
  for (unsigned other = 0; other < TRACKS; other++)
    if (streams_on_track[other] < streams_on_track[track]) track = other;
  streams_on_track[track]++;
  *stream = (struct stream){.object.context = context, .track = track, .blocking = blocking};
}

void stream_close(struct stream *stream) {
  thread.capture = stream->capture;
  if (stream->capture) capture_abandon(stream);
  streams_on_track[stream->track]--;
}

bool stream_is_special(CUstream handle) {
  return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

static struct stream *per_thread_stream(struct context *context) {
  for (size_t i = 0; i < context->per_thread.count; i++)
    if (context->per_thread.items[i]->thread == thread.id) return context->per_thread.items[i];
  struct stream *stream = zeroed(1, sizeof *stream);
  stream_open(stream, context, true);
  stream->thread = thread.id;
  APPEND(context->per_thread, stream);
  return stream;
}

CUresult stream_find(CUstream handle, struct stream **found) {
  if (stream_is_special(handle)) {
    *found = handle == CU_STREAM_PER_THREAD ? per_thread_stream(thread.context)
                                            : &thread.context->legacy;
    return CUDA_SUCCESS;
  }
  FIND(stream, stream, handle, CUDASIM_STREAMS);
  *found = stream;
  return CUDA_SUCCESS;
}

static bool is_legacy(const struct stream *stream) {
  return stream == &stream->object.context->legacy;
}

CUresult stream_use(CUstream handle, struct stream **found) {
  TRY(stream_find(handle, found));
  const struct stream *stream = *found;
  thread.capture = stream->capture;
  if (is_legacy(stream) && capture_spoil_all(stream->object.context, true))
    return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                     "the legacy stream is used while a blocking stream captures");
  if (stream->capture && stream->capture->spoiled)
    return REFUSAL(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
  return CUDA_SUCCESS;
}

CUresult stream_use_to_launch(CUstream handle, struct stream **stream) {
  TRY(stream_use(handle, stream));
  if ((*stream)->object.context == thread.context) return CUDA_SUCCESS;
  return VIOLATION(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
}

void stream_follow(struct stream *stream, const struct clock *clock) {
  struct context *context = stream->object.context;
  clock_join(&stream->clock, clock);
  clock_join(&context->all_work, clock);
  if (stream->blocking) clock_join(&context->blocking_work, clock);
}

const struct clock *stream_position(struct stream *stream) {
  const struct context *context = stream->object.context;
  clock_join(&stream->clock, queue_known_to_host());
  if (stream->blocking)
    clock_join(&stream->clock,
               is_legacy(stream) ? &context->blocking_work : &context->legacy.clock);
  return &stream->clock;
}

void stream_submit(struct stream *stream, const struct work *work) {
  if (stream->capture) {
    capture_add(stream, work);
    return;
  }
  struct operation operation = {0};
  APPEND(operation.nodes, work_share(work));
  queue_submit(stream, &operation, NULL);
}

static CUresult create(CUstream *handle, unsigned flags) {
  REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
  struct stream *stream = zeroed(1, sizeof *stream);
  stream_open(stream, thread.context, flags == CU_STREAM_DEFAULT);
  *handle = object_open(&stream->object, CUDASIM_STREAMS, thread.context);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
  ENTER(NEEDS_CONTEXT);
  return create(phStream, Flags);
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority) {
  ENTER(NEEDS_CONTEXT);
  (void)priority; /* only a hint */
  return create(phStream, flags);
}

CUresult cuStreamDestroy_v2(CUstream hStream) {
  ENTER(NEEDS_CONTEXT | FAILS_LATE);
  FIND(stream, stream, hStream, CUDASIM_STREAMS);
  stream_close(stream);
  object_close(&stream->object);
  free(stream);
  return thread.late_error;
}

static CUresult get_context(CUstream handle, CUcontext *context) {
  REQUIRE(context);
  struct stream *stream;
  TRY(stream_find(handle, &stream));
  *context = stream->object.context->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
  ENTER(stream_is_special(hStream) ? NEEDS_CONTEXT : NEEDS_INIT);
  return get_context(hStream, pctx);
}

#if CUDA_VERSION >= 13000
CUresult cuStreamGetCtx_v2(CUstream hStream, CUcontext *pCtx, CUgreenCtx *pGreenCtx) {
  ENTER(stream_is_special(hStream) ? NEEDS_CONTEXT : NEEDS_INIT);
  if (pGreenCtx) *pGreenCtx = NULL;
  return get_context(hStream, pCtx);
}
#endif

static CUresult observe(CUstream handle, bool waits) {
  struct stream *stream;
  TRY(stream_use(handle, &stream));
  TRY(capture_forbid(stream));
  TRY(capture_check_unsafe_call());
  /* Only the legacy stream waits for others without having work of its own behind them. */
  const struct context *context = stream->object.context;
  const struct clock *point = is_legacy(stream) ? &context->blocking_work : &stream->clock;
  return waits ? queue_wait(point, context) : queue_poll(point, context);
}

CUresult cuStreamSynchronize(CUstream hStream) {
  ENTER(NEEDS_CONTEXT | FAILS_LATE);
  return observe(hStream, true);
}

CUresult cuStreamQuery(CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  return observe(hStream, false);
}
