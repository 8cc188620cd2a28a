/* A plugin that compiles a kernel for each size and parameter, and frees its image at once. */
#include <inttypes.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <stitch/plugin.h>

enum { BLOCK = 64 };

/* NULL if it fails. */
static char *compile(const char *source) {
  nvrtcProgram program;
  if (nvrtcCreateProgram(&program, source, "shift.cu", 0, NULL, NULL)) return NULL;
  size_t bytes = 0;
  char *ptx = NULL;
  if (!nvrtcCompileProgram(program, 1, STITCH_NAMES("-arch=compute_75")) &&
      !nvrtcGetPTXSize(program, &bytes) && (ptx = malloc(bytes)))
    nvrtcGetPTX(program, ptx);
  nvrtcDestroyProgram(&program);
  return ptx;
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  int64_t count = stitch_elements(call->operands[0]);
  char source[256];
  snprintf(source, sizeof source,
           "extern \"C\" __global__ void shift(const unsigned *x, unsigned *y) {\n"
           "  long long i = blockIdx.x * blockDim.x + threadIdx.x;\n"
           "  if (i < %" PRId64 ") y[i] = x[i] + %" PRIu32 "u;\n}\n",
           count, (uint32_t)call->attrs[0].as.i);
  char *ptx = compile(source);
  if (!ptx) return stitch_fail(error, STITCH_FAILED, "NVRTC failed");
  void *args[] = {call->operands[0]->data, call->results[0]->data};
  stitch_status status = recorder->kernel(
      recorder, STITCH_KERNEL(ptx, "shift", .grid = {(uint32_t)(count + BLOCK - 1) / BLOCK},
                              .block = {BLOCK}, .args = args, .args_bytes = sizeof args));
  free(ptx);
  return status;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  *out_results = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "nvrtc",
    .handlers = STITCH_HANDLERS(STITCH_HANDLER(
        "nvrtc.shift", "Adds k.", .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_U32)),
        .results = STITCH_OPERANDS(STITCH_OPERAND("y")),
        .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", 1), STITCH_PARAMETER)), .infer = infer,
        .cuda = STITCH_IMPL(.record = record)))));
