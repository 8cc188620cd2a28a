/* Getting inputs to the device, and results back from it. */
#include "tools/run/run.h"

#include <stdlib.h>

stitch_status list_values(job *j) {
  size_t inputs = stitch_program_count(j->program, STITCH_PART_INPUTS);
  size_t count = inputs + stitch_program_count(j->program, STITCH_PART_OUTPUTS);
  j->values = calloc(count + 1, sizeof *j->values);
  if (!j->values) return OUT_OF_MEMORY(j->error);
  j->input_count = inputs;
  j->value_count = count;
  for (size_t i = 0; i < count; i++) {
    stitch_item *item = &j->values[i].item;
    item->size = sizeof *item;
    RETURN_IF_FAILED(stitch_program_item(j->program,
                                         i < inputs ? STITCH_PART_INPUTS : STITCH_PART_OUTPUTS,
                                         i < inputs ? i : i - inputs, item, j->error));
  }
  return STITCH_OK;
}

static DLDevice device_of(const job *j) {
  return stitch_device_describe(j->device)->device;
}

static stitch_status bind_input(job *j, size_t index) {
  value *input = &j->values[index];
  host_tensor *host = &input->host;
  if (!is_on_cpu(j)) {
    RETURN_IF_FAILED(stitch_device_allocate(j->device, host->bytes, &input->buffer, j->error));
    RETURN_IF_FAILED(
        stitch_device_copy(j->device, input->buffer, host->data, host->bytes, j->error));
    free(host->copy); /* so the host needs room for only one input at a time */
    host->data = host->copy = NULL;
  }
  DLTensor tensor = dl_tensor(&host->type, is_on_cpu(j) ? host->data : input->buffer, device_of(j));
  return stitch_executable_bind_input(j->executable, index, &tensor, j->error);
}

stitch_status bind_inputs(job *j) {
  for (size_t i = 0; i < j->input_count; i++) {
    RETURN_IF_FAILED(read_input(j, &j->values[i]));
    RETURN_IF_FAILED_IN(bind_input(j, i), j->error, "%s", j->values[i].path);
  }
  return STITCH_OK;
}

stitch_status bind_outputs(job *j) {
  for (size_t index = 0; index < j->value_count - j->input_count; index++) {
    value *output = &j->values[j->input_count + index];
    host_tensor *host = &output->host;
    RETURN_IF_FAILED(stitch_executable_output_type(j->executable, index, &host->type, j->error));
    RETURN_IF_FAILED(type_bytes(&host->type, &host->bytes, j->error));
    RETURN_IF_FAILED_IN(stitch_device_allocate(j->device, host->bytes, &output->buffer, j->error),
                        j->error, "output \"%s\"", output->item.name);
    DLTensor tensor = dl_tensor(&host->type, output->buffer, device_of(j));
    RETURN_IF_FAILED(stitch_executable_bind_output(j->executable, index, &tensor, j->error));
  }
  return STITCH_OK;
}

bool is_result(const job *j, const value *v) {
  if (v >= j->values + j->input_count) return true;
  return j->request->save_mutated && v->item.flags & STITCH_MUTATED;
}

static stitch_status fetch(job *j, value *v) {
  if (v->buffer) v->host.data = v->buffer;
  if (is_on_cpu(j) || !v->host.bytes) return STITCH_OK;
  v->host.data = v->host.copy = malloc(v->host.bytes);
  if (!v->host.copy) return OUT_OF_MEMORY(j->error);
  return stitch_device_copy(j->device, v->host.copy, v->buffer, v->host.bytes, j->error);
}

stitch_status fetch_results(job *j) {
  for (value *v = j->values; v < j->values + j->value_count; v++)
    if (is_result(j, v)) RETURN_IF_FAILED(fetch(j, v));
  return STITCH_OK;
}

void free_values(job *j) {
  for (size_t i = 0; i < j->value_count; i++) {
    if (j->values[i].buffer) stitch_device_free(j->device, j->values[i].buffer);
    host_tensor_free(&j->values[i].host);
    free(j->values[i].path);
  }
  free(j->values);
}
