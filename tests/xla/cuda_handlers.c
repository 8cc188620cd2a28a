/* Handlers that know nothing of Stitch, and launch through the driver API. */
#include "tests/xla/cuda_handlers.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry scale(.param .u64 y, .param .u64 x, .param .f32 factor)\n"
    "{\n"
    ".reg .b32 %r<2>;\n.reg .f32 %f<4>;\n.reg .b64 %rd<6>;\n"
    "ld.param.u64 %rd1, [y];\n"
    "ld.param.u64 %rd2, [x];\n"
    "ld.param.f32 %f1, [factor];\n"
    "mov.u32 %r1, %tid.x;\n"
    "mul.wide.u32 %rd3, %r1, 4;\n"
    "add.s64 %rd4, %rd2, %rd3;\n"
    "ld.global.f32 %f2, [%rd4];\n"
    "mul.f32 %f3, %f2, %f1;\n"
    "add.s64 %rd5, %rd1, %rd3;\n"
    "st.global.f32 [%rd5], %f3;\n"
    "ret;\n"
    "}\n";

/* The test links no driver. Stitch has opened one by the time that a handler runs. */
static void *find_in_driver(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *address = dlsym(driver, name);
  dlclose(driver);
  return address;
}
#define DRIVER(name) (__extension__(__typeof__(name) *) find_in_driver(#name))

typedef struct code {
  CUmodule module;
  CUfunction scale;
} code;

static void unload(void *state) {
  DRIVER(cuModuleUnload)(((code *)state)->module);
  free(state);
}

int64_t code_id;
const xla_type_info code_info = {sizeof code_info, NULL, unload};

xla_error *LoadCode(xla_frame *frame) {
  ANSWER_PROBE(frame, 0);
  code loaded, *state = malloc(sizeof *state);
  if (!state || DRIVER(cuModuleLoadData)(&loaded.module, ptx) ||
      DRIVER(cuModuleGetFunction)(&loaded.scale, loaded.module, "scale")) {
    free(state);
    return xla_fail(frame->api, XLA_INTERNAL, "cannot load the kernel");
  }
  *state = loaded;
  return xla_set_state(frame, seen.minor, &code_id, state, unload);
}

static xla_error *launch(const xla_frame *frame, void *y, void *x, float factor) {
  void *stream, *state, *parameters[] = {&y, &x, &factor};
  int32_t ordinal;
  PASS_ON(xla_get_stream(frame, &stream));
  PASS_ON(xla_get_ordinal(frame, &ordinal));
  PASS_ON(xla_get_state(frame, seen.minor, &code_id, &state));
  unsigned threads = (unsigned)elements_of(frame->results.items[0]);
  cuda_launches++;
  if (ordinal == 0 && DRIVER(cuLaunchKernel)(((code *)state)->scale, 1, 1, 1, threads, 1, 1, 0,
                                             stream, parameters, NULL) == CUDA_SUCCESS)
    return NULL;
  return xla_fail(frame->api, XLA_INTERNAL, "cannot launch the kernel");
}

int cuda_launches;

xla_error *ScaleEager(xla_frame *frame) {
  ANSWER_PROBE(frame, 0);
  float factor;
  PASS_ON(get_factor(frame, &factor));
  return launch(frame, frame->results.items[0]->data, frame->operands.items[0]->data, factor);
}

xla_error *ScaleCaptured(xla_frame *frame) {
  ANSWER_PROBE(frame, XLA_TRAIT_COMMAND_BUFFER);
  float factor;
  PASS_ON(get_factor(frame, &factor));
  xla_allocate_args take = {sizeof take, NULL, frame->context,
                            elements_of(frame->results.items[0]) * sizeof(float), sizeof(float)};
  PASS_ON(frame->api->memory_allocate(&take));
  PASS_ON(launch(frame, take.data, frame->operands.items[0]->data, 1));
  PASS_ON(launch(frame, frame->results.items[0]->data, take.data, factor));
  return frame->api->memory_free(
      &(xla_free_args){sizeof(xla_free_args), NULL, frame->context, take.bytes, take.data});
}
