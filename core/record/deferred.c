#include "record/deferred.h"
#include "base/status.h"
#include "record/attachment.h"
#include "record/recorder.h"

enum { NO_FORM = 0 };

/* Under the attachment's lock. */
typedef struct stitch__deferred {
  stitch__recorder recorder; /* holds the last recording */
  uint64_t form;
} deferred;

/* The form that hooks last saw. Sites that share state for the device can undo each other's. */
static uint64_t *last_form(stitch__site *site) {
  return site->attachment->state || !site->deferred ? &site->attachment->form
                                                    : &site->deferred->form;
}

uint64_t stitch__deferred_new_form(stitch__site *site, const stitch_allocator *allocator) {
  if (!site->deferred) {
    site->deferred = STITCH__NEW(allocator, deferred, 1);
    if (!site->deferred) return NO_FORM;
    stitch__recorder_init(&site->deferred->recorder, allocator);
  }
  return ++site->attachment->form_count;
}

static stitch_status run_hooks(stitch__site *site, const stitch_call *call, stitch_error *error) {
  if (site->impl->scratch_bytes) { /* it may make the plan whose needs it tells */
    stitch__handler_enter(site->call->handler);
    site->impl->scratch_bytes(call);
    stitch__handler_leave(site->call->handler);
  }
  if (site->impl->execute) return STITCH_OK;
  stitch__recorder *recorder = &site->deferred->recorder;
  stitch__recorder_begin(recorder, site, false);
  stitch_status status = stitch__recorder_run_hook(recorder, call, error);
  if (status != STITCH_OK) stitch__recorder_drop(recorder);
  return status;
}

static stitch_status run(stitch__site *site, uint64_t form, const stitch_call *call,
                         stitch_error *error) {
  if (*last_form(site) != form) {
    *last_form(site) = NO_FORM;
    STITCH__TRY(run_hooks(site, call, error));
    *last_form(site) = form;
  }
  if (site->impl->execute) return stitch__site_execute(site, call, error);
  const stitch__recorder *recorder = &site->deferred->recorder;
  return stitch__commands_run(recorder->commands.items, recorder->commands.count, error);
}

stitch_status stitch__deferred_run(stitch__site *site, uint64_t form, const stitch_call *call,
                                   stitch_error *error) {
  stitch__lock_acquire(&site->attachment->lock);
  stitch_status status = run(site, form, call, error);
  stitch__lock_release(&site->attachment->lock);
  return status;
}

void stitch__deferred_free(stitch__site *site, const stitch_allocator *allocator) {
  if (!site->deferred) return;
  stitch__deferred_interrupt(site);
  stitch__recorder_free(&site->deferred->recorder);
  stitch__deferred_resume(site);
  stitch__free(allocator, site->deferred);
  site->deferred = NULL;
}

void stitch__deferred_interrupt(stitch__site *site) {
  if (site->entry != STITCH_ENTRY_HOST) return;
  stitch__lock_acquire(&site->attachment->lock);
  *last_form(site) = NO_FORM;
}

void stitch__deferred_resume(stitch__site *site) {
  if (site->entry == STITCH_ENTRY_HOST) stitch__lock_release(&site->attachment->lock);
}
