/* Hooks that fail on demand. Where they can, they do their work first, to leave the most behind. */
#include "tests/faults/faults.h"

enum { MOST_HANDLERS = 32 };

static const stitch_impl *original(const stitch_call *call) {
  const stitch_handler *handler = call->data;
  return call->device->device.device_type == kDLCUDA ? handler->cuda : handler->cpu;
}

static stitch_status or_fail(stitch_status status, stitch_error *error) {
  if (status > STITCH_OK || !fault_strikes(HOOKS)) return status;
  return stitch_fail(error, STITCH_FAILED, "failed on purpose");
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  return or_fail(original(call)->record(call, recorder, error), error);
}

static stitch_status update(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  return or_fail(original(call)->update(call, recorder, error), error);
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  return or_fail(original(call)->execute(call, error), error);
}

static size_t scratch_bytes(const stitch_call *call) {
  return fault_strikes(HOOKS) ? SIZE_MAX : original(call)->scratch_bytes(call);
}

static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  stitch_status status = or_fail(STITCH_OK, error);
  return status ? status : original(call)->instantiate(call, out_state, error);
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  return or_fail(((const stitch_handler *)call->data)->infer(call, out_results, error), error);
}

static stitch_status migrate(stitch_migration *step, stitch_error *error) {
  const stitch_handler *handler = step->data;
  bool is_upgrade = step->to_version > step->from_version;
  return or_fail((is_upgrade ? handler->upgrade : handler->downgrade)(step, error), error);
}

static stitch_status open_state(const void *data, const stitch_device_info *device,
                                void **out_state, stitch_error *error) {
  stitch_status status = or_fail(STITCH_OK, error);
  return status ? status
                : ((const stitch_plugin *)data)->open_device(NULL, device, out_state, error);
}

#define REPLACE(member, hook) ((member) = (member) ? (hook) : NULL)

static const stitch_impl *wrap_impl(const stitch_impl *impl, stitch_impl *copy) {
  if (!impl) return NULL;
  *copy = *impl;
  REPLACE(copy->record, record);
  REPLACE(copy->update, update);
  REPLACE(copy->execute, execute);
  REPLACE(copy->scratch_bytes, scratch_bytes);
  REPLACE(copy->instantiate, instantiate);
  return copy;
}

const stitch_plugin *with_failing_hooks(const stitch_plugin *plugin, size_t slot) {
  static struct wrapped {
    stitch_plugin plugin;
    const stitch_handler *list[MOST_HANDLERS + 1];
    stitch_handler handlers[MOST_HANDLERS];
    stitch_impl cpu[MOST_HANDLERS], cuda[MOST_HANDLERS];
  } slots[2];
  struct wrapped *made = &slots[slot];
  made->plugin = *plugin;
  made->plugin.handlers = made->list;
  made->plugin.data = plugin;
  REPLACE(made->plugin.open_device, open_state);
  for (size_t i = 0; plugin->handlers[i]; i++) {
    cr_assert_lt(i, MOST_HANDLERS);
    stitch_handler *copy = &made->handlers[i];
    *copy = *plugin->handlers[i];
    copy->data = plugin->handlers[i];
    copy->cpu = wrap_impl(copy->cpu, &made->cpu[i]);
    copy->cuda = wrap_impl(copy->cuda, &made->cuda[i]);
    REPLACE(copy->infer, infer);
    REPLACE(copy->upgrade, migrate);
    REPLACE(copy->downgrade, migrate);
    made->list[i] = copy;
  }
  return &made->plugin;
}
