/* The control interface, the settings, and the look-up of entry points. */
#include "fixture.h"

#include <criterion/redirect.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(controls);

Test(controls, calls_are_counted_by_name_and_prefix) {
  sim->reset_counts();
  OK(cuMemFree(zeros(1)));
  cr_assert_eq(sim->calls("cuMemAlloc"), 1);
  cr_assert_eq(sim->calls("cuMem"), 0);
  cr_assert_eq(sim->calls_with_prefix("cuMem"), 3);
  cr_assert_eq(sim->calls_with_prefix(""), 4);
}

Test(controls, the_nth_call_fails_once) {
  CUdeviceptr x = 0;
  sim->fail_call("cuMem", 2, CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemAlloc(&x, 4));
  OK(cuCtxSynchronize());
  cr_assert_not(sim->failure_fired());
  RETURNS(cuMemAlloc(&x, 4), CUDA_ERROR_OUT_OF_MEMORY);
  cr_assert(sim->failure_fired());
  OK(cuMemAlloc(&x, 4));
  cr_assert(sim->live(CUDASIM_ALLOCATIONS) == 2 && sim->violations() == 0);
}

Test(controls, releases_and_waits_do_their_work_before_they_fail) {
  int done = 0;
  OK(cuLaunchHostFunc(stream, count_up, &done));
  sim->fail_call("", 1, CUDA_ERROR_UNKNOWN);
  RETURNS(cuStreamSynchronize(stream), CUDA_ERROR_UNKNOWN);
  sim->fail_call("", 1, CUDA_ERROR_UNKNOWN);
  RETURNS(cuStreamDestroy(stream), CUDA_ERROR_UNKNOWN);
  cr_assert(done == 1 && sim->live(CUDASIM_STREAMS) == 0);
}

Test(controls, a_planted_sticky_error_stays) {
  sim->fail_call("", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
  RETURNS(cuStreamQuery(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  RETURNS(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

Test(controls, a_violation_prints_one_line) {
  cr_redirect_stderr();
  RETURNS(cuInit(1), CUDA_ERROR_INVALID_VALUE);
  RETURNS(cuDeviceGet(&(CUdevice){0}, 2), CUDA_ERROR_INVALID_DEVICE);
  cr_assert_stderr_eq_str("cudasim: cuInit: expected Flags == 0\n");
}

static void *look_up(const char *name, int version, CUdriverProcAddressQueryResult expected) {
  void *function = &function;
  CUdriverProcAddressQueryResult status;
  OK(cuGetProcAddress(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT, &status));
  cr_assert_eq(status, expected);
  return function;
}

Test(controls, the_version_picks_the_signature) {
  cr_assert_eq(look_up("cuMemAlloc", 12000, CU_GET_PROC_ADDRESS_SUCCESS), (void *)cuMemAlloc);
  cr_assert_neq(look_up("cuCtxCreate", 3020, CU_GET_PROC_ADDRESS_SUCCESS),
                look_up("cuCtxCreate", 11040, CU_GET_PROC_ADDRESS_SUCCESS));
  cr_assert_null(look_up("cuGraphLaunch", 9000, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
  cr_assert_null(look_up("cuMemAlloc_v2", 12000, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
}

Test(settings, an_old_driver_with_an_old_card) {
  setenv("CUDASIM_DRIVER_VERSION", "12.0", 1);
  setenv("CUDASIM_CAPABILITY", "8.0", 1);
  start_driver();
  int version, has_clusters;
  void *function;
  OK(cuDriverGetVersion(&version));
  OK(cuDeviceGetAttribute(&has_clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 0));
  cr_assert(version == 12000 && !has_clusters);
  cr_assert_null(look_up("cuFuncGetParamInfo", 12000, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
  REFUSES(cuGetProcAddress("cuFuncGetParamInfo", &function, 12040, 0, NULL), INVALID_VALUE,
          "above the driver's");
  CUgraphNode node = add_node(new_graph(), NULL, addition(0, 0, 0));
  CUkernelNodeAttrValue one = {.clusterDim = {1, 1, 1}};
  VIOLATES(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_CLUSTER_DIMENSION, &one),
           NOT_SUPPORTED, "no clusters");
}

Test(settings, ptx_that_is_newer_than_the_driver) {
  setenv("CUDASIM_PTX_VERSION", "7.0", 1);
  sim = cudasim_find();
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  REFUSES(cuModuleLoadData(&module, kernel_image), UNSUPPORTED_PTX_VERSION, "newer");
}

Test(settings, no_device) {
  setenv("CUDASIM_DEVICES", "0", 1);
  sim = cudasim_find();
  RETURNS(cuInit(0), CUDA_ERROR_NO_DEVICE);
  VIOLATES(cuDeviceGetCount(&(int){0}), NOT_INITIALIZED, "cuInit");
}

Test(controls, counts_are_written_at_exit) {
  FILE *file = tmpfile();
  char path[32], text[8192] = "";
  cr_assert(file);
  snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
  pid_t child = fork();
  if (!child) {
    setenv("CUDASIM_COUNTS", path, 1);
    exit(0);
  }
  cr_assert_eq(waitpid(child, NULL, 0), child);
  cr_assert_gt(fread(text, 1, sizeof text - 1, file), 0);
  fclose(file);
  MENTIONS(text, "\ncuModuleLoadData 1\n");
  MENTIONS(text, "\nviolations 0\nlive_allocations 0\n");
  MENTIONS(text, "\nlive_streams 1\n");
}
