/* Keeping the layout large enough for the present sizes, and the arena for the layout. */
#include "base/types.h"
#include "exec/executable.h"

#include <inttypes.h>

/* The scratch of a host node is host memory, so the back end provides it. */
static uint64_t scratch_in_arena(const stitch__site *site) {
  return site->entry == STITCH_ENTRY_HOST
             ? 0
             : stitch__align_up(site->scratch_bytes, STITCH__BUFFER_ALIGNMENT);
}

static bool same_type(const stitch_executable *exe, uint32_t a, uint32_t b) {
  stitch_type first = stitch_type_of(&exe->tensors[a].dl),
              second = stitch_type_of(&exe->tensors[b].dl);
  return stitch__type_equal(&first, &second);
}

bool stitch__site_fits(const stitch_executable *exe, uint32_t index) {
  const stitch__site *site = &exe->work.sites[index];
  const stitch__buffer *buffers = exe->layout->buffers;
  for (size_t i = 0; i < site->call->result_count; i++) {
    uint32_t value = site->call->values[site->call->operand_count + i];
    if (value == STITCH__NONE || !buffers[value].in_arena) continue;
    if (stitch_bytes(&exe->tensors[value].dl) > buffers[value].bytes) return false;
    if (exe->layout->plan.reused[value] && !same_type(exe, value, buffers[value].may_reuse))
      return false;
  }
  return scratch_in_arena(site) <= buffers[stitch__scratch_buffer(exe->program, index)].bytes;
}

/* Buffers only grow and offers are only withdrawn, so sizes that go back and forth settle. */
static void fit_buffers(const stitch_executable *exe, stitch__buffer *buffers) {
  const stitch_program *program = exe->program;
  for (uint32_t i = 0; i < program->values.count; i++) {
    stitch__buffer *buffer = &buffers[i];
    if (!buffer->in_arena) continue;
    buffer->bytes = STITCH__MAX(buffer->bytes, stitch_bytes(&exe->tensors[i].dl));
    uint32_t offered = buffer->may_reuse;
    if (offered != STITCH__NONE &&
        (buffers[offered].bytes != buffer->bytes || !same_type(exe, i, offered)))
      buffer->may_reuse = STITCH__NONE;
  }
  for (size_t i = 0; i < program->calls.count; i++) {
    stitch__buffer *scratch = &buffers[stitch__scratch_buffer(program, i)];
    scratch->bytes = STITCH__MAX(scratch->bytes, scratch_in_arena(&exe->work.sites[i]));
    scratch->in_arena = scratch->bytes != 0;
  }
}

stitch_status stitch__plan_first(stitch_executable *exe, stitch_error *error) {
  stitch__buffer *buffers = stitch__buffers_at_bounds(exe->program);
  if (buffers) fit_buffers(exe, buffers);
  return stitch__layout_create(exe->program, buffers, exe->flags, &exe->first_layout, error);
}

static uint32_t first_misfit(const stitch_executable *exe) {
  for (uint32_t i = 0; i < exe->program->calls.count; i++)
    if (!stitch__site_fits(exe, i)) return i;
  return STITCH__NONE;
}

static stitch_status plan_again(stitch_executable *exe, uint32_t misfit, stitch_error *error) {
  static const char reason[] = "at this size its results or scratch no longer fit the plan";
  if (exe->recorder.keeps_structure) {
    stitch_status status = STITCH__REFUSE_REBUILD(error, reason);
    stitch__blame_site(&exe->work, misfit, error);
    return status;
  }
  size_t count = stitch__scratch_buffer(exe->program, exe->program->calls.count);
  stitch__buffer *buffers = STITCH__NEW(exe->work.allocator, stitch__buffer, count);
  if (buffers) fit_buffers(exe, memcpy(buffers, exe->layout->buffers, count * sizeof *buffers));
  stitch__layout *layout;
  STITCH__TRY(stitch__layout_create(exe->program, buffers, exe->flags, &layout, error));
  stitch__layout_release(exe->layout);
  exe->layout = layout;
  exe->work.plan = &layout->plan;
  exe->placed = false;
  stitch__request_build(exe, misfit, reason);
  return STITCH_OK;
}

stitch_status stitch__settle_layout(stitch_executable *exe, stitch_error *error) {
  STITCH__TRY(stitch__resolve_steps(exe, error));
  if (!exe->outgrown) return STITCH_OK;
  uint32_t misfit = first_misfit(exe);
  if (misfit != STITCH__NONE) STITCH__TRY(plan_again(exe, misfit, error));
  exe->outgrown = false;
  return STITCH_OK;
}

typedef struct own_arena {
  stitch__object object;
  const stitch__work *work;
  void *memory;
} own_arena;

static void destroy_own_arena(stitch__object *object) {
  own_arena *arena = (own_arena *)object;
  stitch_device_free(arena->work->device, arena->memory);
  stitch__free(arena->work->allocator, arena);
}

static void retire_own_arena(stitch_executable *exe) {
  const stitch__backend *backend = exe->work.device->backend;
  if (exe->work.arena && backend->retire)
    backend->retire(exe->runner, exe->work.arena);
  else
    stitch__object_release(exe->work.arena);
  exe->work.arena = NULL;
  exe->own_arena_bytes = 0;
}

static stitch_status grow_own_arena(stitch_executable *exe, size_t bytes, stitch_error *error) {
  own_arena *arena = STITCH__NEW(exe->work.allocator, own_arena, 1);
  if (!arena) return STITCH__NO_MEMORY(error);
  *arena = (own_arena){{1, destroy_own_arena}, &exe->work};
  stitch_status status = stitch_device_allocate(exe->work.device, bytes, &arena->memory, error);
  if (status != STITCH_OK) {
    destroy_own_arena(&arena->object);
    stitch__prefix(error, "the arena");
    return status;
  }
  retire_own_arena(exe);
  exe->work.arena = &arena->object;
  exe->own_arena_bytes = bytes;
  return STITCH_OK;
}

static stitch_status find_arena(stitch_executable *exe, char **out_arena, stitch_error *error) {
  uint64_t needed = exe->layout->plan.arena_bytes;
  const stitch__port *port = stitch__arena_port(exe);
  if (port->bound && (uint64_t)port->type.shape[0] < needed)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE,
                        "the arena has %" PRId64 " bytes, and needs %" PRIu64, port->type.shape[0],
                        needed);
  if (port->bound)
    retire_own_arena(exe);
  else if (needed > exe->own_arena_bytes)
    STITCH__TRY(grow_own_arena(exe, needed, error));
  *out_arena = exe->work.arena ? ((own_arena *)exe->work.arena)->memory : port->data;
  return STITCH_OK;
}

stitch_status stitch__place_arena(stitch_executable *exe, stitch_error *error) {
  char *arena;
  STITCH__TRY(find_arena(exe, &arena, error));
  if (exe->placed && arena == exe->arena) return STITCH_OK;
  const stitch__layout *layout = exe->layout;
  size_t first_scratch = stitch__scratch_buffer(exe->program, 0);
  for (size_t i = 0; i < first_scratch + exe->program->calls.count; i++) {
    if (!layout->buffers[i].in_arena) continue;
    void *address = (void *)((uintptr_t)arena + layout->plan.offsets[i]);
    if (i < first_scratch) {
      stitch__set_address(exe, i, address);
    } else {
      exe->work.sites[i - first_scratch].scratch = address;
      stitch__worklist_add(&exe->stale_sites, (uint32_t)(i - first_scratch));
    }
  }
  exe->arena = arena;
  exe->placed = true;
  return STITCH_OK;
}
