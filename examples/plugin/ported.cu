// Two ways to bring a kernel that is launched with <<<>>> into a graph.
#include <stitch/plugin.h>

namespace {

constexpr unsigned block = 256;

__global__ void scale(const float *x, float *y, int64_t count, float factor) {
  int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) y[i] = factor * x[i];
}

// The kernel's parameters, in their order.
struct scale_args {
  const float *x;
  float *y;
  int64_t count;
  float factor;
};

scale_args args_of(const stitch_call *call) {
  return {static_cast<const float *>(call->operands[0]->data),
          static_cast<float *>(call->results[0]->data), stitch_elements(call->results[0]),
          static_cast<float>(call->attrs[0].as.f)};
}

unsigned blocks_of(const scale_args &a) {
  return static_cast<unsigned>((a.count + block - 1) / block);
}

stitch_status check(cudaError_t result, stitch_error *error) {
  if (result == cudaSuccess) return STITCH_OK;
  return stitch_fail(error, STITCH_DEVICE_ERROR, "%s", cudaGetErrorString(result));
}

// This also starts the CUDA runtime and loads the kernel, which is best done before a capture.
stitch_status find_function(const stitch_call * /*call*/, void **out_state, stitch_error *error) {
  cudaFunction_t function = nullptr;
  cudaError_t result = cudaGetFuncBySymbol(&function, reinterpret_cast<const void *>(scale));
  *out_state = function;
  return check(result, error);
}

stitch_status by_capture(const stitch_call *call, stitch_error *error) {
  scale_args a = args_of(call);
  if (!a.count) return STITCH_OK;
  auto stream = static_cast<cudaStream_t>(call->stream);
  scale<<<blocks_of(a), block, 0, stream>>>(a.x, a.y, a.count, a.factor);
  return check(cudaGetLastError(), error);
}

stitch_status by_record(const stitch_call *call, stitch_recorder *recorder,
                        stitch_error * /*error*/) {
  scale_args a = args_of(call);
  stitch_kernel kernel = {sizeof kernel};
  kernel.function = call->state;
  kernel.grid[0] = blocks_of(a);
  kernel.block[0] = block;
  kernel.args = &a;
  kernel.args_bytes = offsetof(scale_args, factor) + sizeof a.factor; // without the tail padding
  return recorder->kernel(recorder, &kernel);
}

const stitch_operand x = {sizeof x, "x", 0, 0, 0, nullptr, "f32[...]"};
const stitch_operand y = {sizeof y, "y", 0, 0, 0, nullptr, "f32[...]"};
const stitch_operand *const operands[] = {&x, nullptr}, *const results[] = {&y, nullptr};
const stitch_attr_spec factor = {sizeof factor, STITCH_FLOAT("factor", 2), STITCH_PARAMETER};
const stitch_attr_spec *const attrs[] = {&factor, nullptr};

constexpr stitch_impl describe_impl(bool records) {
  stitch_impl impl = {sizeof impl};
  impl.instantiate = find_function;
  impl.record = records ? by_record : nullptr;
  impl.execute = records ? nullptr : by_capture;
  impl.flags = records ? 0 : STITCH_CAPTURABLE;
  return impl;
}

constexpr stitch_handler describe_handler(const char *name, const stitch_impl *cuda) {
  stitch_handler handler = {sizeof handler, name, "Multiplies by a factor"};
  handler.operands = operands;
  handler.results = results;
  handler.attrs = attrs;
  handler.cuda = cuda;
  return handler;
}

const stitch_impl capturing = describe_impl(false), recording = describe_impl(true);
const stitch_handler captured = describe_handler("ported.by_capture", &capturing);
const stitch_handler recorded = describe_handler("ported.by_record", &recording);
const stitch_handler *const handlers[] = {&captured, &recorded, nullptr};
const stitch_plugin plugin = {
    sizeof plugin, STITCH_ABI_VERSION, 2, "ported", "1.0", "Kernels of the CUDA runtime", handlers};

} // namespace

STITCH_EXPORT_PLUGIN(&plugin);
