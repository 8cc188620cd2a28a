#include "capture.h"
#include "memory.h"

static struct context *primary[MAX_DEVICES];
static LIST(struct context *) every_context;

struct context *context_current(void) {
  return thread.depth ? object_find(thread.contexts[thread.depth - 1], CUDASIM_CONTEXTS) : NULL;
}

/* A primary context keeps its handle when it is made again. */
static struct context *create(CUdevice device, const struct context *predecessor) {
  struct context *context = zeroed(1, sizeof *context);
  APPEND(every_context, context);
  context->device = device;
  stream_open(&context->legacy, context, true);
  if (!predecessor) {
    object_open(&context->object, CUDASIM_CONTEXTS, context);
    return context;
  }
  context->object = (struct object){predecessor->object.handle, CUDASIM_CONTEXTS, context};
  object_replace(&context->object);
  live_objects[CUDASIM_CONTEXTS]++;
  return context;
}

/* Work that nobody waited for still runs, so that its faults are seen. */
static void destroy(struct context *context) {
  queue_wait(&context->all_work, context);
  if (context->references) return; /* retained again during a host function */
  memory_destroy_all(context);
  stream_close(&context->legacy);
  while (context->per_thread.count) {
    struct stream *stream = context->per_thread.items[--context->per_thread.count];
    stream_close(stream);
    free(stream);
  }
  context->destroyed = true;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  ENTER(NEEDS_INIT);
  REQUIRE(pctx);
  TRY(device_check(dev));
  if (!primary[dev] || primary[dev]->destroyed)
    primary[dev] = create(dev, primary[dev]);
  else
    live_objects[CUDASIM_CONTEXTS]++;
  primary[dev]->references++;
  *pctx = primary[dev]->object.handle;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice dev) {
  ENTER(FAILS_LATE);
  TRY(device_check(dev));
  if (!primary[dev] || !primary[dev]->references)
    return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
  live_objects[CUDASIM_CONTEXTS]--;
  if (!--primary[dev]->references) destroy(primary[dev]);
  return thread.late_error;
}

static CUresult push(CUcontext handle) {
  FIND(context, context, handle, CUDASIM_CONTEXTS);
  REQUIRE(thread.depth < MAX_CONTEXT_DEPTH);
  thread.contexts[thread.depth++] = handle;
  return CUDA_SUCCESS;
}

static CUresult create_and_push(CUcontext *handle, CUdevice device, bool has_options) {
  REQUIRE(handle && !has_options);
  TRY(device_check(device));
  *handle = create(device, NULL)->object.handle;
  return push(*handle);
}

CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev) {
  ENTER(NEEDS_INIT);
  return create_and_push(pctx, dev, flags & ~CU_CTX_FLAGS_MASK);
}

CUresult cuCtxCreate_v3(CUcontext *pctx, CUexecAffinityParam *paramsArray, int numParams,
                        unsigned flags, CUdevice dev) {
  ENTER(NEEDS_INIT);
  return create_and_push(pctx, dev, (paramsArray && numParams) || flags & ~CU_CTX_FLAGS_MASK);
}

CUresult cuCtxDestroy_v2(CUcontext ctx) {
  ENTER(FAILS_LATE);
  FIND(context, context, ctx, CUDASIM_CONTEXTS);
  if (context->references)
    return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
  if (context == context_current()) thread.depth--;
  destroy(context);
  object_close(&context->object);
  return thread.late_error;
}

CUresult cuCtxPushCurrent_v2(CUcontext ctx) {
  ENTER(NEEDS_INIT);
  return push(ctx);
}

CUresult cuCtxPopCurrent_v2(CUcontext *pctx) {
  ENTER(FAILS_LATE);
  if (!thread.depth) return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  thread.depth--;
  if (pctx) *pctx = thread.contexts[thread.depth];
  return thread.late_error;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  ENTER(NEEDS_INIT);
  if (ctx) {
    FIND(context, context, ctx, CUDASIM_CONTEXTS);
  }
  if (thread.depth) thread.depth--;
  return ctx ? push(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
  ENTER(NEEDS_INIT);
  REQUIRE(pctx);
  *pctx = thread.depth ? thread.contexts[thread.depth - 1] : NULL;
  return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, CUcontext handle) {
  REQUIRE(device);
  if (!handle && !thread.depth) return REFUSAL(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  if (!handle) handle = thread.contexts[thread.depth - 1];
  FIND(context, context, handle, CUDASIM_CONTEXTS);
  *device = context->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  ENTER(NEEDS_INIT);
  return get_device(device, NULL);
}

static CUresult synchronize(struct context *context) {
  if (capture_spoil_all(context, false))
    return VIOLATION(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream of the context is capturing");
  return queue_wait(&context->all_work, context);
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE | FAILS_LATE);
  return synchronize(thread.context);
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
  ENTER(NEEDS_CONTEXT);
  if (leastPriority) *leastPriority = 0;
  if (greatestPriority) *greatestPriority = -5;
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate_v4(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned flags,
                        CUdevice dev) {
  ENTER(NEEDS_INIT);
  bool has_params =
      ctxCreateParams && (ctxCreateParams->numExecAffinityParams || ctxCreateParams->cigParams);
  return create_and_push(pctx, dev, has_params || flags & ~CU_CTX_FLAGS_MASK);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext ctx) {
  ENTER(NEEDS_INIT);
  return get_device(device, ctx);
}

CUresult cuCtxSynchronize_v2(CUcontext ctx) {
  ENTER((ctx ? NEEDS_INIT : NEEDS_CONTEXT) | UNSAFE_IN_CAPTURE | FAILS_LATE);
  FIND(context, context, ctx ? ctx : thread.context->object.handle, CUDASIM_CONTEXTS);
  return synchronize(context);
}
#endif
