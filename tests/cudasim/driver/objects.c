/* The table of handles. A handle is a slot's number and how often that slot has been used. */
#include "context.h"

static LIST(struct object *) slots;
static LIST(uintptr_t) retired;
size_t live_objects[NODES + 1];

enum { GENERATION_SHIFT = 32, SLOT_SHIFT = 4 };

static size_t slot_of(const void *handle) {
  return (uint32_t)(uintptr_t)handle >> SLOT_SHIFT;
}

void *object_open(struct object *object, int kind, struct context *context) {
  if (!retired.count) {
    APPEND(retired, slots.count << SLOT_SHIFT);
    APPEND(slots, NULL);
  }
  uintptr_t handle = retired.items[--retired.count] + ((uintptr_t)1 << GENERATION_SHIFT);
  *object = (struct object){(void *)handle, kind, context};
  object_replace(object);
  live_objects[kind]++;
  return object->handle;
}

void object_replace(struct object *object) {
  slots.items[slot_of(object->handle)] = object;
}

void object_close(struct object *object) {
  slots.items[slot_of(object->handle)] = NULL;
  APPEND(retired, (uintptr_t)object->handle);
  live_objects[object->kind]--;
}

void *object_find(const void *handle, int kind) {
  struct object *object = slot_of(handle) < slots.count ? slots.items[slot_of(handle)] : NULL;
  if (!object || object->handle != handle || object->kind != kind) return NULL;
  return object->context && object->context->destroyed ? NULL : object;
}
