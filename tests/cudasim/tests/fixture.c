#include "fixture.h"

#include <stitch/plugin.h>

STITCH_EMBED(kernel_image, "tests/cudasim/tests/kernels.fatbin");

const struct cudasim *sim;
CUcontext context;
CUmodule module;
CUstream stream;

void check_result(CUresult returned, CUresult expected, const char *call, int line) {
  if (returned == expected) return;
  cr_assert_fail("line %d: %s gave %d, not %d (%s)", line, call, returned, expected,
                 sim->last_violation());
}

void start_driver(void) {
  sim = cudasim_find();
  cr_assert(sim);
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxPushCurrent(context));
  OK(cuModuleLoadData(&module, kernel_image));
  stream = new_stream(CU_STREAM_NON_BLOCKING);
}

CUfunction kernel(const char *name) {
  CUfunction function;
  OK(cuModuleGetFunction(&function, module, name));
  return function;
}

CUstream new_stream(unsigned flags) {
  CUstream created;
  OK(cuStreamCreate(&created, flags));
  return created;
}

CUevent new_event(void) {
  CUevent event;
  OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
  return event;
}

CUgraph new_graph(void) {
  CUgraph graph;
  OK(cuGraphCreate(&graph, 0));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec exec;
  OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
  return exec;
}

CUdeviceptr upload(const void *bytes, size_t size) {
  CUdeviceptr address;
  OK(cuMemAlloc(&address, size));
  OK(bytes ? cuMemcpyHtoD(address, bytes, size) : cuMemsetD8(address, 0, size));
  OK(cuStreamSynchronize(CU_STREAM_LEGACY));
  return address;
}

CUdeviceptr zeros(size_t count) {
  return upload(NULL, count * sizeof(int));
}

int read_int(CUdeviceptr address) {
  int value;
  OK(cuMemcpyDtoH(&value, address, sizeof value));
  return value;
}

int *page_locked_zeros(size_t count) {
  void *memory;
  OK(cuMemHostAlloc(&memory, count * sizeof(int),
                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  return memset(memory, 0, count * sizeof(int));
}

CUDA_KERNEL_NODE_PARAMS *call(const char *name, unsigned blocks, unsigned threads, CUdeviceptr out,
                              CUdeviceptr in, int n) {
  static _Thread_local struct {
    CUdeviceptr out, in;
    int n;
    void *pointers[3];
    CUDA_KERNEL_NODE_PARAMS params;
  } held;
  held = (__typeof__(held)){out,
                            in,
                            n,
                            {&held.out, &held.in, &held.n},
                            {kernel(name), blocks, 1, 1, threads, 1, 1, 0, held.pointers}};
  return &held.params;
}

CUDA_KERNEL_NODE_PARAMS *addition(CUdeviceptr out, CUdeviceptr in, int n) {
  return call("add", 1, 1, out, in, n);
}

CUresult enqueue(CUstream on, const CUDA_KERNEL_NODE_PARAMS *p) {
  return cuLaunchKernel(p->func, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX, p->blockDimY,
                        p->blockDimZ, p->sharedMemBytes, on, p->kernelParams, p->extra);
}

CUresult run_kernel(const CUDA_KERNEL_NODE_PARAMS *params) {
  OK(enqueue(stream, params));
  return cuStreamSynchronize(stream);
}

CUresult run_exec(CUgraphExec exec) {
  OK(cuGraphLaunch(exec, stream));
  return cuStreamSynchronize(stream);
}

CUgraphNode add_node(CUgraph graph, CUgraphNode after, const CUDA_KERNEL_NODE_PARAMS *params) {
  CUgraphNode node;
  OK(cuGraphAddKernelNode(&node, graph, &after, after != NULL, params));
  return node;
}

void count_up(void *counter) {
  ++*(int *)counter;
}
