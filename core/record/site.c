#include "record/site.h"
#include "base/status.h"
#include "base/types.h"
#include "program/infer.h"
#include "record/attachment.h"
#include "record/backend.h"
#include "record/deferred.h"

/* For a hook that runs when the host asks, whatever launches are pending. */
static void enter_hook(stitch__site *site) {
  stitch__deferred_interrupt(site);
  stitch__handler_enter(site->call->handler);
}

static void leave_hook(stitch__site *site) {
  stitch__handler_leave(site->call->handler);
  stitch__deferred_resume(site);
}

stitch_call stitch__site_call(const stitch__site *site) {
  stitch_call call = stitch__call_describe(site->call, site->tensors, site->attrs);
  call.device = &site->attachment->info;
  call.device_state = site->attachment->state;
  call.state = site->state;
  call.scratch = site->scratch;
  call.scratch_bytes = site->scratch_bytes;
  call.error_slot = site->error_slot;
  return call;
}

bool stitch__site_is_cuda(const stitch__site *site) {
  return site->attachment->info.device.device_type == kDLCUDA;
}

stitch_status stitch__site_instantiate(stitch__site *site, stitch_error *error) {
  if (site->impl->instantiate) {
    stitch_call call = stitch__site_call(site);
    error->message[0] = '\0';
    enter_hook(site);
    stitch_status status = site->impl->instantiate(&call, &site->state, error);
    leave_hook(site);
    if (status != STITCH_OK) return stitch__hook_failed(status, "instantiate", error);
  }
  site->state_refs = 1;
  return STITCH_OK;
}

stitch_status stitch__site_measure_scratch(stitch__site *site, stitch_error *error) {
  if (!site->impl->scratch_bytes) return STITCH_OK;
  stitch_call call = stitch__site_call(site);
  enter_hook(site);
  size_t bytes = site->impl->scratch_bytes(&call);
  leave_hook(site);
  if (bytes > STITCH__MAX_BYTES)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE,
                        "it asks for %zu bytes of scratch, above the limit of 64 TiB", bytes);
  site->scratch_bytes = bytes;
  return STITCH_OK;
}

void stitch__site_release_state(stitch__site *site) {
  if (!stitch__unref(&site->state_refs) || !site->impl->destroy) return;
  enter_hook(site);
  site->impl->destroy(site->call->handler->descriptor.data, site->state);
  leave_hook(site);
}

void stitch__site_destroy(stitch__site *site, const stitch_allocator *allocator) {
  stitch__commands_release(site->commands, site->command_count);
  stitch__free(allocator, site->commands);
  stitch__object_release(site->resources);
  stitch__deferred_free(site, allocator);
  if (site->state_refs) stitch__site_release_state(site);
}

stitch_status stitch__site_execute(const stitch__site *site, const stitch_call *call,
                                   stitch_error *error) {
  error->message[0] = '\0';
  stitch__handler_enter(site->call->handler);
  stitch_status status = site->impl->execute(call, error);
  stitch__handler_leave(site->call->handler);
  return status == STITCH_OK ? STITCH_OK : stitch__hook_failed(status, "execute", error);
}

void stitch__blame_site(const stitch__execution *execution, uint32_t site, stitch_error *error) {
  stitch__blame_op(execution->lowered, site, error);
}
