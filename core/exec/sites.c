/* Making an executable's tensors and call sites. */
#include "exec/executable.h"
#include "program/metadata.h"
#include "record/attachment.h"
#include "record/entry.h"

static stitch_status record_output_copy(const stitch_call *call, stitch_recorder *recorder,
                                        stitch_error *error) {
  (void)error;
  const DLTensor *from = call->operands[0];
  return recorder->copy(recorder, call->results[0]->data, from->data, stitch_bytes(from));
}

static const stitch_impl output_copy_impl = {sizeof(stitch_impl), record_output_copy};
static const stitch__handler output_copy = {.descriptor = {sizeof(stitch_handler), "stitch.copy",
                                                           .cpu = &output_copy_impl,
                                                           .cuda = &output_copy_impl}};

static const stitch__call *make_output_copy(stitch_executable *exe, size_t output) {
  static const stitch_pair *no_pairs[] = {stitch__no_metadata, stitch__no_metadata};
  uint32_t values[] = {exe->program->outputs.items[output],
                       (uint32_t)stitch__copy_key(exe->program, output)};
  stitch__call call = {.handler = &output_copy,
                       .handler_name = output_copy.descriptor.name,
                       .metadata = stitch__no_metadata,
                       .values = stitch__arena_copy(&exe->memory, values, 2, sizeof *values),
                       .value_metadata = no_pairs,
                       .operand_count = 1,
                       .result_count = 1,
                       .step = STITCH__NONE};
  return call.values ? stitch__arena_copy(&exe->memory, &call, 1, sizeof call) : NULL;
}

static bool make_tensors(stitch_executable *exe) {
  const stitch_program *program = exe->program;
  exe->tensors = STITCH__ARENA_NEW(&exe->memory, stitch__tensor, stitch__dim_key(program, 0));
  for (size_t i = 0; exe->tensors && i < program->values.count; i++) {
    if (!stitch__tensor_init(&exe->tensors[i], &program->values.items[i], true, &exe->memory))
      return false;
    exe->tensors[i].dl.device = exe->work.device->info.device;
  }
  return exe->tensors != NULL;
}

static stitch_status attach(stitch_executable *exe, stitch__site *site, stitch_error *error) {
  stitch__plugin *plugin = site->call->handler->plugin;
  bool for_host_nodes = site->entry == STITCH_ENTRY_HOST;
  for (size_t i = 0; i < exe->attachments.count; i++) {
    site->attachment = exe->attachments.items[i];
    if (stitch__attachment_serves(site->attachment, plugin, for_host_nodes)) return STITCH_OK;
  }
  if (!STITCH__RESERVE(exe->work.allocator, &exe->attachments, 1)) return STITCH__NO_MEMORY(error);
  STITCH__TRY(stitch__attach(exe->work.device, plugin, for_host_nodes, &site->attachment, error));
  exe->attachments.items[exe->attachments.count++] = site->attachment;
  return STITCH_OK;
}

stitch_status stitch__check_strict(const stitch_executable *exe, uint32_t index,
                                   stitch_error *error) {
  static const char *const ways[] = {[STITCH_ENTRY_CAPTURED] = "be captured",
                                     [STITCH_ENTRY_HOST] = "be a host node",
                                     [STITCH_ENTRY_SPLIT] = "split the graph"};
  const stitch__site *site = &exe->work.sites[index];
  if (!(exe->flags & STITCH_STRICT) || exe->work.eager || site->entry == STITCH_ENTRY_RECORDED)
    return STITCH_OK;
  return STITCH__FAIL(error, STITCH_UNSUPPORTED,
                      "the executable is strict, and the call would %s: %s", ways[site->entry],
                      stitch__reason_text(site->reason));
}

static stitch_status init_site(stitch_executable *exe, uint32_t index, const stitch__call *call,
                               stitch_error *error) {
  stitch__site *site = &exe->work.sites[index];
  stitch__reason reason;
  bool on_cuda = exe->work.device->info.device.device_type == kDLCUDA;
  const stitch_impl *impl =
      stitch__choose_entry(&call->handler->descriptor, on_cuda, exe->work.eager, &reason);
  size_t count = call->operand_count + call->result_count;
  *site = (stitch__site){.call = call,
                         .impl = impl,
                         .tensors = STITCH__ARENA_NEW(&exe->memory, const DLTensor *, count),
                         .attrs = stitch__resolve_attrs(exe->program, call, &exe->memory),
                         .priority = stitch__metadata_priority(call->metadata),
                         .entry = stitch__reason_entry(reason),
                         .reason = reason,
                         .reshaped = true};
  if (!site->tensors || (call->attrs && !site->attrs)) return STITCH__NO_MEMORY(error);
  if (!impl)
    return STITCH__FAIL(error, STITCH_UNSUPPORTED,
                        "the handler has no CPU implementation, only one for CUDA");
  for (size_t i = 0; i < count; i++)
    if (call->values[i] != STITCH__NONE) site->tensors[i] = &exe->tensors[call->values[i]].dl;
  STITCH__TRY(stitch__check_strict(exe, index, error));
  return attach(exe, site, error);
}

static stitch_status add_site(stitch_executable *exe, const stitch__call *call,
                              stitch_error *error) {
  if (!call) return STITCH__NO_MEMORY(error);
  uint32_t index = exe->work.site_count++;
  stitch_status status = init_site(exe, index, call, error);
  if (status != STITCH_OK) stitch__blame_site(&exe->work, index, error);
  return status;
}

stitch_status stitch__make_sites(stitch_executable *exe, stitch_error *error) {
  const stitch_program *program = exe->program;
  size_t most_sites = program->calls.count, most_results = 0;
  for (size_t i = 0; i < program->outputs.count; i++)
    most_sites += stitch__output_is_copied(program, i);
  exe->work.sites = STITCH__ARENA_NEW(&exe->memory, stitch__site, most_sites);
  if (!exe->work.sites || !make_tensors(exe)) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < program->calls.count; i++) {
    STITCH__TRY(add_site(exe, &program->calls.items[i], error));
    most_results = STITCH__MAX(most_results, program->calls.items[i].result_count);
  }
  for (size_t i = 0; i < program->outputs.count; i++)
    if (stitch__output_is_copied(program, i))
      STITCH__TRY(add_site(exe, make_output_copy(exe, i), error));
  exe->inferred = STITCH__ARENA_NEW(&exe->memory, stitch_type, most_results);
  return exe->inferred ? STITCH_OK : STITCH__NO_MEMORY(error);
}
