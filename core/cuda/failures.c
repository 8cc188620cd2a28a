/* Calls that fail after their launch has returned: kernels set slots, and host nodes leave a note.
 */
#include "cuda/runner.h"

#include <inttypes.h>

static bool wants_slot(const stitch__site *site) {
  return site->impl->kernel_error && stitch__site_is_cuda(site);
}

stitch_status stitch__failures_open(stitch__runner *runner, stitch_error *error) {
  const stitch__execution *execution = runner->execution;
  size_t count = 0;
  for (size_t i = 0; i < execution->site_count; i++)
    count += wants_slot(&execution->sites[i]);
  if (!count) return STITCH_OK;
  runner->slot_sites = STITCH__NEW(execution->allocator, uint32_t, count);
  if (!runner->slot_sites) return STITCH__NO_MEMORY(error);
  void *memory;
  STITCH__TRY(STITCH__CU(runner->gpu, error, MemHostAlloc, &memory,
                         count * sizeof(stitch_error_slot), CU_MEMHOSTALLOC_DEVICEMAP));
  runner->slots = memset(memory, 0, count * sizeof(stitch_error_slot));
  CUdeviceptr on_device;
  STITCH__TRY(STITCH__CU(runner->gpu, error, MemHostGetDevicePointer, &on_device, memory, 0));
  for (uint32_t i = 0; i < execution->site_count; i++) {
    if (!wants_slot(&execution->sites[i])) continue;
    execution->sites[i].error_slot = (stitch_error_slot *)(uintptr_t)on_device + runner->slot_count;
    runner->slot_sites[runner->slot_count++] = i;
  }
  return STITCH_OK;
}

void stitch__failures_close(stitch__runner *runner) {
  if (runner->slots) runner->gpu->driver.MemFreeHost((void *)runner->slots);
  stitch__free(runner->execution->allocator, runner->slot_sites);
}

void stitch__failures_note(stitch__runner *runner, uint32_t site, stitch_status status,
                           const stitch_error *error) {
  stitch__lock_acquire(&runner->failure_lock);
  if (site < runner->failed_site) {
    runner->failed_site = site;
    runner->failed_status = status;
    runner->failure = *error;
  }
  stitch__lock_release(&runner->failure_lock);
}

bool stitch__failures_seen(const stitch__runner *runner) {
  bool seen = runner->failed_site != STITCH__NONE;
  for (size_t i = 0; i < runner->slot_count; i++)
    seen |= runner->slots[i].failed != 0;
  return seen;
}

static void drain_slots(stitch__runner *runner) {
  for (size_t i = 0; i < runner->slot_count; i++) {
    volatile stitch_error_slot *slot = &runner->slots[i];
    if (!slot->failed) continue;
    stitch_error told;
    stitch__set_message(&told, "%s (got %" PRId64 ", the limit is %" PRId64 ")",
                        runner->execution->sites[runner->slot_sites[i]].impl->kernel_error,
                        slot->value, slot->limit);
    stitch__failures_note(runner, runner->slot_sites[i], STITCH_OUT_OF_RANGE, &told);
    slot->failed = 0;
  }
}

stitch_status stitch__failures_report(stitch__runner *runner, stitch_error *error) {
  drain_slots(runner);
  stitch_status status = STITCH_OK;
  stitch__lock_acquire(&runner->failure_lock);
  if (runner->failed_site != STITCH__NONE) {
    status = runner->failed_status;
    *error = runner->failure;
    stitch__blame_site(runner->execution, runner->failed_site, error);
    runner->failed_site = STITCH__NONE;
  }
  stitch__lock_release(&runner->failure_lock);
  return status;
}
