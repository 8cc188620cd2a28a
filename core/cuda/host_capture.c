/* Joining a capture of the host's. A graph cannot be launched there, so a snapshot of ours becomes
 * a child of the host's, with a pin that keeps alive all that the snapshot uses. */
#include "cuda/runner.h"

typedef struct stitch__pin {
  stitch__gpu *gpu;
  atomic_bool finished;
  struct stitch__pin *next;
  STITCH__VECTOR(stitch__object *) held; /* the executable first, since the others need it */
} pin;

/* Runs on a thread of the driver's, where CUDA may not be called: stitch__cuda_collect does the
 * rest. */
static void CUDA_CB mark_finished(void *argument) {
  pin *done = argument;
  done->gpu->finished_pins++;
  done->finished = true;
}

static void free_pin(pin *done) {
  const stitch_allocator *allocator = &done->gpu->base.allocator;
  while (done->held.count)
    stitch__object_release(done->held.items[--done->held.count]);
  stitch__free(allocator, done->held.items);
  stitch__free(allocator, done);
}

static pin *take_finished(stitch__gpu *gpu) {
  stitch__lock_acquire(&gpu->pins_lock);
  pin **link = &gpu->pins;
  while (*link && !(*link)->finished)
    link = &(*link)->next;
  pin *done = *link;
  if (done) {
    *link = done->next;
    gpu->finished_pins--;
  }
  stitch__lock_release(&gpu->pins_lock);
  return done;
}

void stitch__cuda_collect(stitch_device *device) {
  stitch__gpu *gpu = (stitch__gpu *)device;
  if (!gpu->finished_pins) return;
  stitch__thread_state saved;
  bool entered = stitch__enter_to_release(device, &saved);
  for (pin *done; (done = take_finished(gpu));)
    free_pin(done);
  if (entered) device->ops->leave(device, &saved);
}

static bool hold(pin *made, stitch__object *object) {
  if (!object) return true;
  if (!STITCH__PUSH(&made->gpu->base.allocator, &made->held, object)) return false;
  stitch__ref(&object->refs);
  return true;
}

static bool hold_all(pin *made, const stitch__execution *execution) {
  bool held = hold(made, execution->owner) && hold(made, execution->arena);
  for (size_t i = 0; i < execution->site_count; i++) {
    held = held && hold(made, execution->sites[i].resources);
    for (size_t j = 0; j < execution->sites[i].command_count; j++)
      held = held && hold(made, stitch__command_object(&execution->sites[i].commands[j]));
  }
  return held;
}

static stitch_status pin_to(stitch__runner *runner, CUgraph hosts, stitch_error *error) {
  stitch__gpu *gpu = runner->gpu;
  pin *made = STITCH__NEW(&gpu->base.allocator, pin, 1);
  if (!made) return STITCH__NO_MEMORY(error);
  made->gpu = gpu;
  CUuserObject object;
  stitch_status status = hold_all(made, runner->execution)
                             ? STITCH__CU(gpu, error, UserObjectCreate, &object, made,
                                          mark_finished, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
                             : STITCH__NO_MEMORY(error);
  if (status != STITCH_OK) {
    free_pin(made);
    return status;
  }
  stitch__lock_acquire(&gpu->pins_lock);
  made->next = gpu->pins;
  gpu->pins = made;
  stitch__lock_release(&gpu->pins_lock);
  status =
      STITCH__CU(gpu, error, GraphRetainUserObject, hosts, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (status != STITCH_OK) gpu->driver.UserObjectRelease(object, 1);
  return status;
}

static stitch_status append_child(stitch__runner *runner, CUstream stream, CUgraph child,
                                  stitch_error *error) {
  stitch__gpu *gpu = runner->gpu;
  CUstreamCaptureStatus state;
  CUgraph hosts;
  const CUgraphNode *after;
  size_t after_count;
  /* The query fails unless it takes the data of programmatic edges. Our full ones are stronger. */
  const void *edge_data;
  STITCH__TRY(gpu->driver.StreamGetCaptureInfo_v3
                  ? STITCH__CU(gpu, error, StreamGetCaptureInfo_v3, stream, &state, NULL, &hosts,
                               &after, &edge_data, &after_count)
                  : STITCH__CU(gpu, error, StreamGetCaptureInfo, stream, &state, NULL, &hosts,
                               &after, &after_count));
  if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                        "the stream's capture was spoilt by an earlier error");
  STITCH__TRY(pin_to(runner, hosts, error));
  CUgraphNode node;
  STITCH__TRY(STITCH__CU(gpu, error, GraphAddChildGraphNode, &node, hosts,
                         after_count ? after : NULL, after_count, child));
  return STITCH__CU(gpu, error, StreamUpdateCaptureDependencies, stream, &node, 1,
                    CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

static stitch_status check_is_one_graph(const stitch__runner *runner, stitch_error *error) {
  if (runner->execution->eager)
    return STITCH__FAIL(error, STITCH_UNSUPPORTED,
                        "an eager executable cannot join a stream's capture");
  if (runner->graphs->segments.count == 1) return STITCH_OK;
  stitch__set_message(
      error,
      "it is not capturable and splits the graph, so the program cannot join a stream's capture");
  stitch__blame_site(runner->execution, runner->graphs->segments.items[0].end, error);
  return STITCH_UNSUPPORTED;
}

static stitch_status take_snapshot(stitch__runner *runner, stitch__destination *target,
                                   stitch_error *error) {
  if (!target->handles) return STITCH__NO_MEMORY(error);
  STITCH__TRY(STITCH__CU(runner->gpu, error, GraphCreate, &target->graph, 0));
  STITCH__TRY(stitch__cuda_emit(runner, target, 0, runner->execution->site_count, error));
  if (target->node_count) return STITCH_OK;
  CUgraphNode node; /* an empty child graph has crashed drivers */
  return STITCH__CU(runner->gpu, error, GraphAddEmptyNode, &node, target->graph, NULL, 0);
}

stitch_status stitch__cuda_join_capture(stitch__runner *runner, CUstream stream,
                                        stitch_error *error) {
  const stitch__execution *execution = runner->execution;
  STITCH__TRY(check_is_one_graph(runner, error));
  stitch__destination snapshot = {
      .handles = STITCH__NEW(execution->allocator, CUgraphNode, execution->graph.count),
      .is_final = true};
  stitch_status status = take_snapshot(runner, &snapshot, error);
  if (status == STITCH_OK) status = append_child(runner, stream, snapshot.graph, error);
  if (snapshot.graph) runner->gpu->driver.GraphDestroy(snapshot.graph);
  stitch__free(execution->allocator, snapshot.handles);
  return status;
}
