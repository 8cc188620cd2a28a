// A plugin in C++: descriptors are named constants, state is an object, and no exception gets out.
#include <stitch/plugin.h>

#include <algorithm>
#include <exception>
#include <vector>

namespace {

using buffer = std::vector<float>;

stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error * /*error*/) {
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) try {
  *out_state = new buffer(stitch_elements(call->operands[0]));
  return STITCH_OK;
} catch (const std::exception &failure) {
  return stitch_fail(error, STITCH_OUT_OF_MEMORY, "%s", failure.what());
}

void destroy(const void * /*data*/, void *state) {
  delete static_cast<buffer *>(state);
}

stitch_status execute(const stitch_call *call, stitch_error * /*error*/) {
  auto first = static_cast<buffer *>(call->state)->begin();
  auto last = std::copy_n(static_cast<const float *>(call->operands[0]->data),
                          stitch_elements(call->operands[0]), first);
  std::sort(first, last);
  if (call->attrs[0].as.i) std::reverse(first, last);
  std::copy(first, last, static_cast<float *>(call->results[0]->data));
  return STITCH_OK;
}

const stitch_operand x = {sizeof x, "x", STITCH_F32, STITCH_RANK(1)};
const stitch_operand y = {sizeof y, "y", STITCH_F32, STITCH_RANK(1), 0, "x"};
const stitch_attr_spec descending = {sizeof descending, STITCH_BOOL("descending", false),
                                     STITCH_PARAMETER};
const stitch_operand *const operands[] = {&x, nullptr}, *const results[] = {&y, nullptr};
const stitch_attr_spec *const attrs[] = {&descending, nullptr};
const stitch_impl cpu = {sizeof cpu, nullptr, execute, nullptr, nullptr, instantiate, destroy};
const stitch_handler sort = {
    sizeof sort, "cxx.sort", "Sorts a vector", 1, 1, operands, results, attrs, infer, &cpu};
const stitch_handler *const handlers[] = {&sort, nullptr};
const stitch_plugin plugin = {sizeof plugin, STITCH_ABI_VERSION, 0,       "cxx",
                              "1.0",         "In C++",           handlers};

} // namespace

STITCH_EXPORT_PLUGIN(&plugin);
