#include "decoder.h"

#include <stdlib.h>

#include "tools/common/stats.h"
#include "tools/common/status.h"

static DLDevice place(const llama_decoder *decoder) {
  return stitch_device_describe(decoder->device)->device;
}

static stitch_status allocate(llama_decoder *decoder, size_t bytes, void **out_buffer,
                              stitch_error *error) {
  RETURN_IF_FAILED(stitch_device_allocate(decoder->device, bytes, out_buffer, error));
  decoder->buffers[decoder->buffer_count++] = *out_buffer;
  return STITCH_OK;
}

static size_t indices_bytes(const llama_decoder *decoder) {
  const llama_limits *limits = &decoder->model->limits;
  return (LLAMA_PICKS * (size_t)limits->batch + (size_t)limits->sequences) * sizeof(int32_t);
}

/* The CPU reads weights where they lie. A cache is never read before it is written. */
static stitch_status bind_weight_or_cache(llama_decoder *decoder, size_t index,
                                          stitch_error *error) {
  const host_tensor *input = &decoder->model->inputs[index];
  void *data = (void *)input->data;
  if (!input->data || place(decoder).device_type != kDLCPU) {
    size_t bytes;
    RETURN_IF_FAILED(type_bytes(&input->type, &bytes, error));
    RETURN_IF_FAILED(allocate(decoder, bytes, &data, error));
    if (input->data)
      RETURN_IF_FAILED(stitch_device_copy(decoder->device, data, input->data, bytes, error));
  }
  const DLTensor tensor = dl_tensor(&input->type, data, place(decoder));
  return stitch_executable_bind_input(decoder->executable, index, &tensor, error);
}

/* The same buffers in other shapes: that is all it takes to resize the graph. */
static stitch_status bind_sizes(llama_decoder *decoder, int rows, int picked, stitch_error *error) {
  const llama_model *model = decoder->model;
  for (size_t i = 0; i < LLAMA_STEP_INPUTS; i++) {
    const stitch_type type = {STITCH_I32, 1, {i == LLAMA_PICKS ? picked : rows}};
    const int32_t *data = (int32_t *)decoder->device_indices + i * model->limits.batch;
    const DLTensor tensor = dl_tensor(&type, data, place(decoder));
    RETURN_IF_FAILED(stitch_executable_bind_input(decoder->executable, i, &tensor, error));
  }
  const stitch_type types[] = {{STITCH_I32, 1, {picked}},
                               {STITCH_F32, 2, {picked, model->config.vocabulary}}};
  for (size_t i = 0; i <= model->limits.logits; i++) {
    const DLTensor tensor = dl_tensor(&types[i], decoder->outputs[i], place(decoder));
    RETURN_IF_FAILED(stitch_executable_bind_output(decoder->executable, i, &tensor, error));
  }
  decoder->bound_rows = rows;
  decoder->bound_picked = picked;
  return STITCH_OK;
}

static stitch_status allocate_step(llama_decoder *decoder, stitch_error *error) {
  const llama_model *model = decoder->model;
  const size_t sequences = (size_t)model->limits.sequences;
  decoder->buffers = calloc(model->input_count, sizeof *decoder->buffers);
  decoder->indices[0] = calloc(1, indices_bytes(decoder));
  decoder->next = calloc(sequences, sizeof *decoder->next);
  if (!decoder->buffers || !decoder->indices[0] || !decoder->next) return OUT_OF_MEMORY(error);
  for (size_t i = 1; i < LLAMA_STEP_INPUTS; i++)
    decoder->indices[i] = decoder->indices[i - 1] + model->limits.batch;
  RETURN_IF_FAILED(allocate(decoder, indices_bytes(decoder), &decoder->device_indices, error));
  RETURN_IF_FAILED(
      allocate(decoder, sequences * sizeof(int32_t), &decoder->outputs[LLAMA_NEXT], error));
  if (!model->limits.logits) return STITCH_OK;
  return allocate(decoder, sequences * (size_t)model->config.vocabulary * sizeof(float),
                  &decoder->outputs[LLAMA_LOGITS], error);
}

stitch_status llama_decoder_open(llama_decoder *decoder, const llama_model *model,
                                 stitch_device *device, const stitch_executable_options *options,
                                 stitch_error *error) {
  *decoder = (llama_decoder){.model = model, .device = device};
  RETURN_IF_FAILED(
      stitch_executable_create(model->program, device, options, &decoder->executable, error));
  RETURN_IF_FAILED(allocate_step(decoder, error));
  for (size_t i = LLAMA_STEP_INPUTS; i < model->input_count; i++)
    RETURN_IF_FAILED(bind_weight_or_cache(decoder, i, error));
  RETURN_IF_FAILED(bind_sizes(decoder, model->limits.batch, model->limits.sequences, error));
  return stitch_executable_prepare(decoder->executable, error);
}

void llama_decoder_close(llama_decoder *decoder) {
  stitch_executable_release(decoder->executable);
  for (size_t i = 0; i < decoder->buffer_count; i++)
    stitch_device_free(decoder->device, decoder->buffers[i]);
  free(decoder->buffers);
  free(decoder->indices[0]);
  free(decoder->next);
  *decoder = (llama_decoder){0};
}

bool llama_add_row(llama_decoder *decoder, int32_t token, int32_t position, int32_t sequence,
                   bool pick) {
  const llama_limits *limits = &decoder->model->limits;
  if (decoder->rows == limits->batch || (pick && decoder->picked == limits->sequences))
    return false;
  const int row = decoder->rows++;
  decoder->indices[LLAMA_TOKENS][row] = token;
  decoder->indices[LLAMA_POSITIONS][row] = position;
  decoder->indices[LLAMA_SEQUENCES][row] = sequence;
  if (pick) decoder->indices[LLAMA_PICKS][decoder->picked++] = row;
  return true;
}

stitch_status llama_step(llama_decoder *decoder, stitch_error *error) {
  const int rows = decoder->rows, picked = decoder->picked;
  decoder->rows = decoder->picked = 0;
  RETURN_IF_FAILED(stitch_device_copy(decoder->device, decoder->device_indices, decoder->indices[0],
                                      indices_bytes(decoder), error));
  const uint64_t start = clock_ns();
  if (rows != decoder->bound_rows || picked != decoder->bound_picked)
    RETURN_IF_FAILED(bind_sizes(decoder, rows, picked, error));
  RETURN_IF_FAILED(stitch_executable_launch(decoder->executable, NULL, error));
  RETURN_IF_FAILED(stitch_executable_wait(decoder->executable, error));
  decoder->launch_ns = clock_ns() - start;
  return stitch_device_copy(decoder->device, decoder->next, decoder->outputs[LLAMA_NEXT],
                            (size_t)picked * sizeof *decoder->next, error);
}
