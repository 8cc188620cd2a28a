/* Kernels as nvcc compiles them, the faults that they can have, and the limits of a launch. */
#include "fixture.h"

#include <float.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(launches);

static const float samples[] = {0,  1e-40F, 0.3F,      -0.7F, 1,      2.5F,     -9,        20,
                                88, -100,   123456.7F, 3e20F, -1e30F, INFINITY, -INFINITY, NAN};
enum { SAMPLES = sizeof samples / sizeof *samples };

static bool is_close(double got, double wanted, double relative, double absolute) {
  if (isnan(wanted)) return isnan(got);
  return got == wanted || fabs(got - wanted) <= relative * fabs(wanted) + absolute;
}

Test(launches, math_functions_agree_with_libm) {
  float got[SAMPLES][8];
  double doubles[SAMPLES][2];
  CUdeviceptr in = upload(samples, sizeof samples), out = upload(NULL, sizeof got);
  OK(run_kernel(call("functions", 1, SAMPLES, out, in, 0)));
  OK(cuMemcpyDtoH(got, out, sizeof got));
  OK(run_kernel(call("double_functions", 1, SAMPLES, out, in, 0)));
  OK(cuMemcpyDtoH(doubles, out, sizeof doubles));
  for (int i = 0; i < SAMPLES; i++) {
    double x = samples[i];
    double wanted[8] = {exp(x), tanh(x), erf(x), sin(x), cos(x), pow(1.25, x), log(x), sqrt(x)};
    for (int f = 0; f < 8; f++)
      cr_expect(is_close(got[i][f], (float)wanted[f], 4 * FLT_EPSILON, 3e-45),
                "function %d of %g is %g", f, x, got[i][f]);
    cr_expect(is_close(doubles[i][0], wanted[3], 4 * DBL_EPSILON, 0), "sin of %g", x);
    cr_expect(is_close(doubles[i][1], wanted[5], 4 * DBL_EPSILON, 0), "pow of %g", x);
  }
}

Test(launches, half_precision_headers) {
  float got[3];
  CUdeviceptr out = zeros(3);
  OK(run_kernel(call("halves", 1, 1, out, upload((float[]){1.0004F, -3}, 8), 0)));
  OK(cuMemcpyDtoH(got, out, sizeof got));
  cr_assert(got[0] == 2 && got[1] == -6 && got[2] == -3);
}

Test(launches, struct_arguments_tables_and_calls) {
  struct {
    CUdeviceptr out;
    char first;
    long long entries[6];
  } arguments = {zeros(12), 4, {[5] = -30030000000000}};
  size_t size = sizeof arguments, offset, bytes;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS params = {kernel("look_up"), 1, 1, 1, 6, 1, 1, .extra = extra};
  OK(run_kernel(&params));
  long long got[6], primes[6] = {2, 3, 5, 7, 11, 13};
  OK(cuMemcpyDtoH(got, arguments.out, sizeof got));
  for (int i = 0; i < 6; i++)
    cr_assert_eq(got[i], arguments.entries[5] / primes[i] + 4);
  size += 8;
  VIOLATES(enqueue(stream, &params), INVALID_VALUE,
           "takes 64 bytes of arguments, and was given 72");
#if CUDA_VERSION >= 12040
  OK(cuFuncGetParamInfo(params.func, 1, &offset, &bytes));
  cr_assert(offset == 8 && bytes == 56);
  REFUSES(cuFuncGetParamInfo(params.func, 2, &offset, &bytes), INVALID_VALUE, "no parameter 2");
#else
  (void)offset, (void)bytes;
#endif
}

Test(launches, reduction_with_shuffles_barriers_and_atomics) {
  int values[5003];
  for (int i = 0; i < 5003; i++)
    values[i] = i;
  CUdeviceptr out = zeros(1);
  OK(run_kernel(call("sum", 7, 128, out, upload(values, sizeof values), 5003)));
  cr_assert_eq(read_int(out), 5003 * 5002 / 2);
}

Test(launches, warp_and_block_collectives) {
  int got[64][8];
  CUdeviceptr out = upload(NULL, sizeof got);
  OK(run_kernel(call("collectives", 1, 64, out, 0, 0)));
  OK(cuMemcpyDtoH(got, out, sizeof got));
  for (int i = 0; i < 64; i++) {
    int lane = i % 32;
    int wanted[8] = {
        0x49249249, lane % 8 < 3 ? lane : lane - 3, lane / 16 * 16 + 5, lane < 16 ? 120 : 376,
        13,         (int)(15U << lane / 4 * 4),     i < 32 ? 1 : 2,     lane & 1 ? lane ^ 2 : -1};
    cr_assert_arr_eq(got[i], wanted, sizeof wanted, "thread %d", i);
  }
}

static CUresult launch_with(CUlaunchAttribute attribute, const CUDA_KERNEL_NODE_PARAMS *p) {
  CUlaunchConfig config = {p->gridDimX, 1, 1, p->blockDimX, 1, 1, 0, stream, &attribute, 1};
  return cuLaunchKernelEx(&config, p->func, p->kernelParams, NULL);
}

Test(launches, a_grid_barrier_needs_a_cooperative_launch) {
  CUlaunchAttribute cooperative = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  CUdeviceptr out = zeros(256), in = zeros(256);
  OK(launch_with(cooperative, call("rotate_grid", 4, 64, out, in, 100)));
  OK(cuStreamSynchronize(stream));
  for (int i = 0; i < 256; i++)
    cr_assert_eq(read_int(out + 4 * i), (i + 100) % 256);
  REFUSES(launch_with(cooperative, call("rotate_grid", 9999, 64, out, in, 1)),
          COOPERATIVE_LAUNCH_TOO_LARGE, "at once");
  VIOLATES(run_kernel(call("rotate_grid", 4, 64, out, in, 1)), LAUNCH_FAILED, "trap");
}

Test(launches, limits) {
  CUdeviceptr x = zeros(64);
  VIOLATES(enqueue(stream, call("add", 0, 1, x, x, 0)), INVALID_VALUE, "grid of 0x1x1");
  VIOLATES(enqueue(stream, call("add", 1, 1025, x, x, 0)), INVALID_VALUE, "block of 1025x1x1");
  VIOLATES(enqueue(stream, call("sum", 1, 256, x, x, 0)), INVALID_VALUE, "kernel's bounds");
  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {4, 1, 1}};
  OK(launch_with(cluster, call("add", 8, 1, x, x, 0)));
  VIOLATES(launch_with(cluster, call("add", 6, 1, x, x, 0)), INVALID_CLUSTER_SIZE, "divide");
  CUDA_KERNEL_NODE_PARAMS *params = call("reverse", 1, 64, x, x, 1);
  params->sharedMemBytes = 100000;
  VIOLATES(enqueue(stream, params), INVALID_VALUE, "limit of 49152");
  CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  REFUSES(cuFuncSetAttribute(params->func, limit, 300000), INVALID_VALUE, "device's limit");
  OK(cuFuncSetAttribute(params->func, limit, 100000));
  OK(run_kernel(params));
}

Test(launches, an_overrun_by_one_element_is_sticky) {
  CUdeviceptr out = zeros(63), in = zeros(64);
  VIOLATES(run_kernel(call("add", 1, 64, out, in, 0)), ILLEGAL_ADDRESS, "thread 63");
  MENTIONS(sim->last_violation(), "4-byte write");
  RETURNS(cuMemAlloc(&out, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  RETURNS(cuMemFree(in), CUDA_ERROR_ILLEGAL_ADDRESS);
  cr_assert_eq(sim->live(CUDASIM_ALLOCATIONS), 1);
  cr_assert_eq(sim->violations(), 1);
}

Test(launches, an_underrun) {
  CUdeviceptr x = zeros(4);
  VIOLATES(run_kernel(addition(x, x - 4, 0)), ILLEGAL_ADDRESS, "4-byte read");
}

Test(launches, a_misaligned_vector) {
  CUdeviceptr x = zeros(16);
  VIOLATES(run_kernel(call("copy_vectors", 1, 1, x, x + 24, 0)), MISALIGNED_ADDRESS,
           "16-byte read");
}

Test(launches, pageable_memory) {
  int on_host = 0;
  VIOLATES(run_kernel(addition(zeros(1), (uintptr_t)&on_host, 0)), ILLEGAL_ADDRESS,
           "no live allocation");
}

Test(launches, memory_of_another_device) {
  CUcontext other;
  OK(cuDevicePrimaryCtxRetain(&other, 1));
  OK(cuCtxPushCurrent(other));
  CUdeviceptr x = zeros(1);
  VIOLATES(enqueue(NULL, addition(x, x, 0)), INVALID_HANDLE, "add belongs to another context");
  OK(cuCtxPopCurrent(NULL));
  VIOLATES(run_kernel(addition(x, x, 0)), ILLEGAL_ADDRESS, "of this context");
}

Test(launches, memory_freed_before_the_kernel_runs) {
  CUdeviceptr x = zeros(1);
  OK(enqueue(stream, addition(x, x, 0)));
  OK(cuMemFree(x));
  VIOLATES(cuStreamSynchronize(stream), ILLEGAL_ADDRESS, "no live allocation");
}

Test(launches, a_module_unloaded_before_the_kernel_runs) {
  CUdeviceptr x = zeros(1);
  OK(enqueue(stream, addition(x, x, 0)));
  OK(cuModuleUnload(module));
  VIOLATES(cuStreamSynchronize(stream), LAUNCH_FAILED, "module was unloaded");
}

static CUresult reverse_block(unsigned threads, unsigned shared_bytes, bool has_barrier) {
  CUDA_KERNEL_NODE_PARAMS *params =
      call("reverse", 1, threads, zeros(threads), zeros(threads), has_barrier);
  params->sharedMemBytes = shared_bytes;
  return run_kernel(params);
}

Test(launches, an_overrun_of_shared_memory) {
  OK(reverse_block(64, 256, true));
  VIOLATES(reverse_block(64, 252, true), ILLEGAL_ADDRESS, "shared memory");
}

Test(launches, a_missing_barrier_between_warps) {
  VIOLATES(reverse_block(64, 256, false), LAUNCH_FAILED, "race in shared memory");
}

Test(launches, a_missing_barrier_within_a_warp) {
  VIOLATES(reverse_block(32, 128, false), LAUNCH_FAILED, "race in shared memory");
}

Test(launches, a_shuffle_that_lanes_never_reach) {
  OK(run_kernel(call("desert_shuffle", 1, 32, zeros(32), 0, 32)));
  VIOLATES(run_kernel(call("desert_shuffle", 1, 32, zeros(32), 0, 7)), LAUNCH_FAILED, "deadlock");
}

Test(launches, a_failed_assertion) {
  OK(run_kernel(call("check", 1, 1, 0, 0, 1)));
  VIOLATES(run_kernel(call("check", 1, 1, 0, 0, 0)), ASSERT, "kernel check");
}

static void exit_with_signal_number(int number) {
  _exit(number);
}

Test(launches, the_host_cannot_read_device_memory) {
  const volatile int *device = (const volatile int *)zeros(1);
  pid_t child = fork();
  if (!child) {
    signal(SIGSEGV, exit_with_signal_number);
    signal(SIGBUS, exit_with_signal_number);
    _exit(*device);
  }
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert(WEXITSTATUS(status) == SIGSEGV || WEXITSTATUS(status) == SIGBUS);
}

Test(launches, the_driver_does_not_survive_a_fork) {
  pid_t child = fork();
  if (!child)
    _exit(cuInit(0) != CUDA_ERROR_NOT_INITIALIZED ||
          cuStreamSynchronize(stream) != CUDA_ERROR_NOT_INITIALIZED);
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert_eq(status, 0);
  OK(cuStreamSynchronize(stream));
}

Test(launches, a_misaligned_fatbin_is_refused) {
  uint64_t entry_bytes;
  memcpy(&entry_bytes, kernel_image + 8, sizeof entry_bytes);
  char *memory = malloc(entry_bytes + 17);
  CUmodule loaded;
  VIOLATES(cuModuleLoadData(&loaded, memcpy(memory + 1, kernel_image, entry_bytes + 16)),
           INVALID_IMAGE, "aligned");
  free(memory);
}

Test(launches, a_cooperative_kernel_refuses_one_buffer_of_arguments) {
  CUDA_KERNEL_NODE_PARAMS params = *addition(zeros(1), zeros(1), 1);
  char buffer[20] = {0};
  params.kernelParams = NULL;
  params.extra = (void *[]){CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE,
                            &(size_t){sizeof buffer}, CU_LAUNCH_PARAM_END};
  VIOLATES(cuGraphKernelNodeSetAttribute(add_node(new_graph(), NULL, &params),
                                         CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                         &(CUkernelNodeAttrValue){.cooperative = 1}),
           INVALID_VALUE, "never extra");
}

Test(launches, only_mapped_host_memory_has_a_device_pointer) {
  void *memory;
  CUdeviceptr address;
  OK(cuMemHostAlloc(&memory, 4, 0));
  VIOLATES(cuMemHostGetDevicePointer(&address, memory, 0), INVALID_VALUE, "DEVICEMAP");
}
