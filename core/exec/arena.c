/* The arena: the memory of intermediates and scratch, which is the host's or our own. */
#include "exec/executable.h"

#include <inttypes.h>

typedef struct own_arena {
  stitch__object object;
  const stitch__execution *execution;
  void *memory;
} own_arena;

static void destroy_own_arena(stitch__object *object) {
  own_arena *arena = (own_arena *)object;
  stitch_device_free(arena->execution->device, arena->memory);
  stitch__free(arena->execution->allocator, arena);
}

static void retire_own_arena(stitch_executable *exe) {
  const stitch__backend *backend = exe->execution.device->backend;
  if (exe->execution.arena && backend->retire)
    backend->retire(exe->runner, exe->execution.arena);
  else
    stitch__object_release(exe->execution.arena);
  exe->execution.arena = NULL;
  exe->own_arena_bytes = 0;
}

static stitch_status grow_own_arena(stitch_executable *exe, size_t bytes, stitch_error *error) {
  own_arena *arena = STITCH__NEW(exe->execution.allocator, own_arena, 1);
  if (!arena) return STITCH__NO_MEMORY(error);
  *arena = (own_arena){{1, destroy_own_arena}, &exe->execution};
  stitch_status status =
      stitch_device_allocate(exe->execution.device, bytes, &arena->memory, error);
  if (status != STITCH_OK) {
    destroy_own_arena(&arena->object);
    stitch__prefix(error, "the arena");
    return status;
  }
  retire_own_arena(exe);
  exe->execution.arena = &arena->object;
  exe->own_arena_bytes = bytes;
  return STITCH_OK;
}

static stitch_status find_arena(stitch_executable *exe, char **out_arena, stitch_error *error) {
  uint64_t needed = exe->planning->plan.arena_bytes;
  const stitch__port *port = stitch__arena_port(exe);
  if (port->bound && (uint64_t)port->type.shape[0] < needed)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE,
                        "the arena has %" PRId64 " bytes, and needs %" PRIu64, port->type.shape[0],
                        needed);
  if (port->bound)
    retire_own_arena(exe);
  else if (needed > exe->own_arena_bytes)
    STITCH__TRY(grow_own_arena(exe, needed, error));
  *out_arena = exe->execution.arena ? ((own_arena *)exe->execution.arena)->memory : port->data;
  return STITCH_OK;
}

void stitch__place_buffer(stitch_executable *exe, size_t buffer, void *address) {
  size_t first_scratch = stitch__scratch_buffer(&exe->lowered, 0);
  if (buffer < first_scratch) {
    stitch__set_address(exe, buffer, address);
    return;
  }
  uint32_t site = exe->lowered.call_ops[buffer - first_scratch];
  exe->execution.sites[site].scratch = address;
  stitch__worklist_add(&exe->stale_sites, site);
  exe->ready = false;
}

stitch_status stitch__place_arena(stitch_executable *exe, stitch_error *error) {
  char *arena;
  STITCH__TRY(find_arena(exe, &arena, error));
  if (exe->placed && arena == exe->arena) return STITCH_OK;
  const stitch__planning *planning = exe->planning;
  for (size_t i = 0, count = stitch__buffer_count(&exe->lowered); i < count; i++)
    if (planning->buffers[i].in_arena)
      stitch__place_buffer(exe, i, (void *)((uintptr_t)arena + planning->plan.offsets[i]));
  exe->arena = arena;
  exe->placed = true;
  return STITCH_OK;
}
