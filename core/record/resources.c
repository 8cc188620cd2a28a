#include "record/resources.h"

typedef struct owned {
  void *resource;
  void (*release)(void *resource);
} owned;

typedef struct list {
  stitch__object object;
  stitch__site *site;
  const stitch_allocator *allocator;
  STITCH__VECTOR(owned) owned;
} list;

static void destroy_list(stitch__object *object) {
  list *all = (list *)object;
  stitch__handler_enter(all->site->call->handler);
  for (size_t i = all->owned.count; i--;)
    all->owned.items[i].release(all->owned.items[i].resource);
  stitch__handler_leave(all->site->call->handler);
  stitch__site_release_state(all->site);
  stitch__free(all->allocator, all->owned.items);
  stitch__free(all->allocator, all);
}

bool stitch__resources_add(stitch__object **resources, stitch__site *site,
                           const stitch_allocator *allocator, void *resource,
                           void (*release)(void *resource)) {
  list *all = (list *)*resources;
  if (!all) {
    all = STITCH__NEW(allocator, list, 1);
    if (!all) return false;
    *all = (list){{1, destroy_list}, site, allocator};
    stitch__ref(&site->state_refs);
    *resources = &all->object;
  }
  return STITCH__PUSH(allocator, &all->owned, (owned){resource, release});
}
