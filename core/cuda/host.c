/* A CPU handler in a CUDA graph: copies to pinned memory, a host node, and copies back.
 *
 * The node reads a snapshot that never changes, so launches that are pending keep their shapes and
 * parameters. Snapshots share one staging buffer, since launches never overlap. */
#include "base/types.h"
#include "cuda/runner.h"
#include "program/infer.h"
#include "record/deferred.h"

typedef struct staging {
  stitch__object object;
  stitch__runner *runner;
  void *memory;
  size_t bytes;
} staging;

typedef struct snapshot {
  stitch__object object;
  stitch__runner *runner;
  uint32_t index;
  uint64_t form;
  staging *staging;
  stitch__region region;
  stitch__site site; /* what hooks are told: tensors and scratch lie in the staging buffer */
} snapshot;

void CUDA_CB stitch__host_run(void *argument) {
  const snapshot *taken = argument;
  stitch_call call = stitch__site_call(&taken->site);
  stitch_error error;
  stitch_status status = stitch__deferred_run(&taken->runner->execution->sites[taken->index],
                                              taken->form, &call, &error);
  if (status != STITCH_OK) stitch__failures_note(taken->runner, taken->index, status, &error);
}

static void destroy_staging(stitch__object *object) {
  staging *buffer = (staging *)object;
  if (buffer->memory) buffer->runner->gpu->driver.MemFreeHost(buffer->memory);
  stitch__free(buffer->runner->execution->allocator, buffer);
}

static void destroy_snapshot(stitch__object *object) {
  snapshot *taken = (snapshot *)object;
  const stitch_allocator *allocator = taken->runner->execution->allocator;
  stitch__object_release((stitch__object *)taken->staging);
  stitch__region_free(&taken->region);
  stitch__free(allocator, taken);
}

static size_t tensor_count(const stitch__site *site) {
  return site->call->operand_count + site->call->result_count;
}

/* Room for its size at the bounds, so that the buffer is allocated once; and never none, because a
 * disabled copy needs a byte to point to. */
static size_t room_for(const stitch__runner *runner, const stitch__site *site, size_t i) {
  stitch_type bound =
      stitch__value_type(&runner->execution->program->values.items[site->call->values[i]]);
  size_t bytes = STITCH__MAX(stitch__type_bytes(&bound), stitch_bytes(site->tensors[i]));
  return stitch__align_up(STITCH__MAX(bytes, (size_t)1), STITCH__BUFFER_ALIGNMENT);
}

static stitch_status find_staging(snapshot *taken, const stitch__site *site, stitch_error *error) {
  stitch__runner *runner = taken->runner;
  size_t bytes = STITCH__BUFFER_ALIGNMENT + site->scratch_bytes;
  for (size_t i = 0; i < tensor_count(site); i++)
    if (site->tensors[i]) bytes += room_for(runner, site, i);
  for (size_t i = 0; i < site->command_count; i++) {
    const snapshot *earlier = (snapshot *)stitch__command_object(&site->commands[i]);
    if (!earlier || earlier->staging->bytes < bytes) continue;
    taken->staging = earlier->staging;
    stitch__ref(&taken->staging->object.refs);
    return STITCH_OK;
  }
  taken->staging = STITCH__NEW(runner->execution->allocator, staging, 1);
  if (!taken->staging) return STITCH__NO_MEMORY(error);
  *taken->staging = (staging){{1, destroy_staging}, runner, NULL, bytes};
  return STITCH__CU(runner->gpu, error, MemHostAlloc, &taken->staging->memory, bytes, 0);
}

static DLTensor *stage_tensor(snapshot *taken, const DLTensor *on_device, void *data) {
  DLTensor *tensor = STITCH__REGION_NEW(&taken->region, DLTensor, 1);
  int64_t *sizes = STITCH__REGION_NEW(&taken->region, int64_t, 2 * (size_t)on_device->ndim);
  if (!tensor || !sizes) return NULL;
  *tensor = (DLTensor){data, {kDLCPU, 0}, .shape = sizes, .strides = sizes + on_device->ndim};
  stitch_type type = stitch_type_of(on_device);
  stitch__tensor_set_type(tensor, &type);
  return tensor;
}

static bool stage_site(snapshot *taken, const stitch__site *site) {
  stitch__site *copy = &taken->site;
  *copy = (stitch__site){site->call, .attachment = site->attachment, .state = site->state,
                         .scratch_bytes = site->scratch_bytes};
  copy->tensors = STITCH__REGION_NEW(&taken->region, const DLTensor *, tensor_count(site));
  copy->attrs = stitch__snapshot_attrs(site->call, site->attrs, &taken->region);
  if (!copy->tensors || !copy->attrs) return false;
  uintptr_t next = stitch__align_up((uintptr_t)taken->staging->memory, STITCH__BUFFER_ALIGNMENT);
  for (size_t i = 0; i < tensor_count(site); i++) {
    if (!site->tensors[i]) continue;
    copy->tensors[i] = stage_tensor(taken, site->tensors[i], (void *)next);
    if (!copy->tensors[i]) return false;
    next += room_for(taken->runner, site, i);
  }
  copy->scratch = site->scratch_bytes ? (void *)next : NULL;
  return true;
}

static void record_transfer(stitch__recorder *recorder, const DLTensor *to, const DLTensor *from) {
  if (recorder->api.copy(&recorder->api, to->data, from->data, stitch_bytes(from)) != STITCH_OK)
    return;
  stitch__command *command = &recorder->commands.items[recorder->commands.count - 1];
  command->as.copy.to_host = to->device.device_type == kDLCPU;
  command->as.copy.from_host = !command->as.copy.to_host;
}

static stitch_status record_node(snapshot *taken, const stitch__site *site,
                                 stitch__recorder *recorder, stitch_error *error) {
  const DLTensor *const *staged = taken->site.tensors;
  size_t operands = site->call->operand_count;
  for (size_t i = 0; i < operands; i++)
    if (staged[i]) record_transfer(recorder, staged[i], site->tensors[i]);
  STITCH__TRY(stitch__recorder_add_object(recorder, STITCH__HOST, &taken->object, error));
  for (size_t i = 0; i < tensor_count(site); i++)
    if (staged[i] && stitch__call_writes(site->call, i))
      record_transfer(recorder, site->tensors[i], staged[i]);
  return stitch__recorder_status(recorder, error);
}

static stitch_status take(snapshot *taken, const stitch__site *site, stitch__recorder *recorder,
                          stitch_error *error) {
  STITCH__TRY(find_staging(taken, site, error));
  if (!stage_site(taken, site)) return STITCH__NO_MEMORY(error);
  return record_node(taken, site, recorder, error);
}

stitch_status stitch__host_record(stitch__runner *runner, uint32_t index,
                                  stitch__recorder *recorder, stitch_error *error) {
  stitch__site *site = &runner->execution->sites[index];
  const stitch_allocator *allocator = runner->execution->allocator;
  uint64_t form = stitch__deferred_new_form(site, allocator);
  snapshot *taken = form ? STITCH__NEW(allocator, snapshot, 1) : NULL;
  if (!taken) return STITCH__NO_MEMORY(error);
  *taken = (snapshot){{1, destroy_snapshot}, runner, index, form, .region = {allocator}};
  stitch_status status = take(taken, site, recorder, error);
  stitch__object_release(&taken->object);
  return status;
}
