/* User objects. Graphs, their copies, execs and pending launches all keep them alive. */
#include "graph.h"

struct user_object {
  struct object object;
  CUhostFn destroy;
  void *user;
  size_t by_callers, by_graphs;
};

struct holding {
  size_t references;
  struct user_object *held;
  struct holding *next;
};

static void destroy_if_unused(struct user_object *object) {
  if (object->by_callers || object->by_graphs) return;
  call_back_at_unlock(object->destroy, object->user);
  object_close(&object->object);
  free(object);
}

struct holding *holdings_retain(struct holding *holdings) {
  if (holdings) holdings->references++;
  return holdings;
}

void holdings_release(struct holding *holdings) {
  while (holdings && !--holdings->references) {
    struct holding *next = holdings->next;
    holdings->held->by_graphs--;
    destroy_if_unused(holdings->held);
    free(holdings);
    holdings = next;
  }
}

static CUresult check_count(const struct user_object *object, unsigned count, bool gives_up) {
  REQUIRE(count > 0 && count <= INT32_MAX);
  if (object->by_callers >= (gives_up ? count : 1)) return CUDA_SUCCESS;
  return VIOLATION(CUDA_ERROR_INVALID_VALUE, "the caller owns only %zu references",
                   object->by_callers);
}

CUresult cuUserObjectCreate(CUuserObject *object_out, void *ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags) {
  ENTER(NEEDS_INIT);
  REQUIRE(object_out && destroy && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  REQUIRE(initialRefcount > 0 && initialRefcount <= INT32_MAX);
  struct user_object *object = zeroed(1, sizeof *object);
  *object = (struct user_object){.destroy = destroy, .user = ptr, .by_callers = initialRefcount};
  *object_out = object_open(&object->object, CUDASIM_USER_OBJECTS, NULL);
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRetain(CUuserObject object, unsigned count) {
  ENTER(NEEDS_INIT);
  FIND(user_object, held, object, CUDASIM_USER_OBJECTS);
  TRY(check_count(held, count, false));
  held->by_callers += count;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  ENTER(FAILS_LATE);
  FIND(user_object, held, object, CUDASIM_USER_OBJECTS);
  TRY(check_count(held, count, true));
  held->by_callers -= count;
  destroy_if_unused(held);
  return thread.late_error;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  ENTER(NEEDS_INIT);
  REQUIRE(flags == 0 || flags == CU_GRAPH_USER_OBJECT_MOVE);
  FIND(graph, holder, graph, CUDASIM_GRAPHS);
  FIND(user_object, held, object, CUDASIM_USER_OBJECTS);
  TRY(check_count(held, count, flags));
  if (flags) held->by_callers -= count;
  held->by_graphs++;
  struct holding holding = {1, held, holder->holdings};
  holder->holdings = duplicate(&holding, sizeof holding);
  return CUDA_SUCCESS;
}
