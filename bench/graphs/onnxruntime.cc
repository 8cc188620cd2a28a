// ONNX Runtime, running a chain of a custom operator on the calling thread.
#if __has_include(<onnxruntime_cxx_api.h>)
#include "bench/graphs/contender.h"

#include <onnxruntime_cxx_api.h>

namespace {
const int64_t shape[] = {VALUE_FLOATS};

struct kernel {
  void Compute(OrtKernelContext *raw) {
    Ort::KernelContext context(raw);
    task args = {context.GetOutput(0, shape, 1).GetTensorMutableData<value>(),
                 {context.GetInput(0).GetTensorData<value>()}};
    add_one(&args, 0, 0, nullptr);
  }
};

struct custom_operator : Ort::CustomOpBase<custom_operator, kernel> {
  void *CreateKernel(const OrtApi &, const OrtKernelInfo *) const {
    return new kernel;
  }
  const char *GetName() const {
    return "AddOne";
  }
  size_t GetInputTypeCount() const {
    return 1;
  }
  size_t GetOutputTypeCount() const {
    return 1;
  }
  auto GetInputType(size_t) const {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
  auto GetOutputType(size_t) const {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
};

struct graph {
  custom_operator add_one;
  Ort::CustomOpDomain domain{"bench"};
  Ort::Session session{nullptr};
  Ort::Value input{nullptr}, output{nullptr};
};

Ort::Value tensor_at(const value *address) {
  auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(host, const_cast<float *>(address->floats), VALUE_FLOATS, shape,
                                  1);
}
} // namespace

void *contender_create(const workload *work, const char *) {
  static auto *environment = new Ort::Env(ORT_LOGGING_LEVEL_ERROR, "bench");
  auto *made = new graph;
  made->domain.Add(&made->add_one);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).Add(made->domain);
  options.SetGraphOptimizationLevel(
      ORT_DISABLE_ALL); // there is nothing to find, and it builds sooner
  made->session = Ort::Session(*environment, work->model, work->model_bytes, options);
  made->input = tensor_at(work->input);
  made->output = tensor_at(&work->results[work->places[work->count - 1]]);
  return made;
}

int contender_launch(void *handle, uint32_t times) {
  auto *own = static_cast<graph *>(handle);
  const char *input = "input", *output = "output";
  while (times--)
    own->session.Run(Ort::RunOptions{nullptr}, &input, &own->input, 1, &output, &own->output, 1);
  return 0;
}

void contender_destroy(void *handle) {
  delete static_cast<graph *>(handle);
}
#endif
