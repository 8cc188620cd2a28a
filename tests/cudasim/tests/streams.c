/* Memory, deferred work, and the order between streams. */
#include "fixture.h"

#include <pthread.h>
#include <semaphore.h>

SUITE(streams);

Test(streams, copies_and_fills_are_checked) {
  int host[4] = {0};
  CUdeviceptr x = zeros(4), fresh;
  VIOLATES(cuMemcpyHtoD(x + 4, host, 16), INVALID_VALUE, "out of bounds");
  VIOLATES(cuMemcpyDtoH(host, (uintptr_t)(host + 2), 4), INVALID_VALUE, "is host memory");
  VIOLATES(cuMemcpyHtoD(x, (void *)(x + 8), 4), INVALID_VALUE, "is device memory");
  VIOLATES(cuMemcpyDtoD(x, x + 4, 8), INVALID_VALUE, "overlap");
  VIOLATES(cuMemsetD32(x + 2, 0, 1), INVALID_VALUE, "misaligned");
  VIOLATES(cuMemFree(x + 4), INVALID_VALUE, "not the start");
  VIOLATES(cuMemAlloc(&fresh, 0), INVALID_VALUE, "size > 0");
  REFUSES(cuMemAlloc(&fresh, (size_t)1 << 40), OUT_OF_MEMORY, "no room");
  OK(cuMemsetD16(x + 2, 0x1234, 3));
  OK(cuMemcpyDtoH(host, x, sizeof host));
  cr_assert_arr_eq(host, ((int[]){0x12340000, 0x12341234, 0, 0}), sizeof host);
  OK(cuMemAlloc(&fresh, 4));
  cr_assert_eq(read_int(fresh), -1);
}

Test(streams, pointers_are_described) {
  unsigned type;
  size_t size;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *answers[] = {&type, &size};
  OK(cuPointerGetAttributes(2, asked, answers, zeros(4) + 15));
  cr_assert(type == CU_MEMORYTYPE_DEVICE && size == 16);
  OK(cuPointerGetAttributes(2, asked, answers, (uintptr_t)page_locked_zeros(2)));
  cr_assert(type == CU_MEMORYTYPE_HOST && size == 8);
  OK(cuPointerGetAttributes(2, asked, answers, (uintptr_t)&size));
  cr_assert(type == 0 && size == 0);
  RETURNS(cuPointerGetAttribute(&type, asked[0], (uintptr_t)&size), CUDA_ERROR_INVALID_VALUE);
}

Test(streams, a_wait_runs_only_what_it_waits_for) {
  int *seen = page_locked_zeros(3);
  CUdeviceptr zero = zeros(1);
  CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event();
  OK(enqueue(other, addition((uintptr_t)&seen[0], zero, 1)));
  OK(enqueue(stream, addition((uintptr_t)&seen[1], zero, 1)));
  OK(cuEventRecord(event, stream));
  OK(enqueue(stream, addition((uintptr_t)&seen[2], zero, 1)));
  cr_assert_eq(seen[1], 0);
  OK(cuEventSynchronize(event));
  cr_assert(!seen[0] && seen[1] && !seen[2]);
  OK(cuCtxSynchronize());
  cr_assert(seen[0] && seen[2]);
}

Test(streams, pageable_sources_are_staged_and_page_locked_ones_are_not) {
  int pageable = 1, *locked = page_locked_zeros(1);
  CUdeviceptr x = zeros(2);
  OK(cuMemcpyHtoDAsync(x, &pageable, 4, stream));
  OK(cuMemcpyHtoDAsync(x + 4, locked, 4, stream));
  pageable = *locked = 2;
  OK(cuStreamSynchronize(stream));
  cr_assert(read_int(x) == 1 && read_int(x + 4) == pageable);
}

Test(streams, polling_makes_progress) {
  CUdeviceptr x = zeros(1);
  OK(enqueue(stream, addition(x, x, 5)));
  RETURNS(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
    continue;
  cr_assert_eq(read_int(x), 5);
}

static void await_gate(void *gate) {
  sem_wait(gate);
}

Test(streams, polling_does_not_block_on_a_host_function) {
  sem_t gate;
  sem_init(&gate, 0, 0);
  OK(cuLaunchHostFunc(stream, await_gate, &gate));
  for (int i = 0; i < 100; i++)
    RETURNS(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  sem_post(&gate);
  while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
    sched_yield();
  cr_assert_eq(sem_trywait(&gate), -1);
}

Test(streams, the_queue_is_bounded) {
  int done = 0;
  for (int i = 0; i < 50000; i++)
    OK(cuLaunchHostFunc(stream, count_up, &done));
  cr_assert(done > 48000 && done < 50000);
  OK(cuStreamSynchronize(stream));
  cr_assert_eq(done, 50000);
}

Test(streams, a_missing_event_is_a_race) {
  CUdeviceptr x = zeros(1), y = zeros(1);
  CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event();
  OK(enqueue(stream, addition(x, x, 1)));
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(other, event, 0));
  OK(enqueue(other, addition(y, x, 1)));
  OK(cuStreamSynchronize(other));
  cr_assert_eq(read_int(y), 2);
  OK(enqueue(other, addition(y, x, 1)));
  OK(enqueue(stream, addition(x, x, 1)));
  VIOLATES(cuCtxSynchronize(), LAUNCH_FAILED, "race between streams");
}

Test(streams, the_legacy_stream_orders_only_blocking_streams) {
  CUdeviceptr x = zeros(1);
  OK(enqueue(new_stream(CU_STREAM_DEFAULT), addition(x, x, 1)));
  OK(enqueue(NULL, addition(x, x, 1)));
  OK(enqueue(CU_STREAM_PER_THREAD, addition(x, x, 1)));
  cr_assert_eq(read_int(x), 3);
  OK(cuMemcpyHtoD(x, &(int){1}, 4));
  VIOLATES(run_kernel(addition(x, x, 1)), LAUNCH_FAILED, "cuMemcpyHtoD and of cuLaunchKernel");
}

static void call_driver(void *result) {
  *(CUresult *)result = cuCtxSynchronize();
}

Test(streams, host_functions_may_not_call_the_driver) {
  CUresult result = CUDA_SUCCESS;
  OK(cuLaunchHostFunc(stream, call_driver, &result));
  OK(cuStreamSynchronize(stream));
  VIOLATES(result, NOT_PERMITTED, "called cuCtxSynchronize");
}

Test(streams, host_functions_are_skipped_after_a_fault) {
  int done = 0;
  OK(enqueue(stream, addition(0, 0, 0)));
  OK(cuLaunchHostFunc(stream, count_up, &done));
  RETURNS(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  cr_assert_eq(done, 0);
}

static void *count_on_own_stream(void *result) {
  int on_host = 0;
  OK(cuCtxSetCurrent(context));
  CUstream own = new_stream(CU_STREAM_NON_BLOCKING);
  CUdeviceptr x = zeros(1);
  for (int i = 0; i < 500; i++) {
    OK(enqueue(own, addition(x, x, 1)));
    OK(cuLaunchHostFunc(own, count_up, &on_host));
    if (i % 7 == 0) OK(cuCtxSynchronize());
  }
  OK(cuStreamSynchronize(own));
  *(int *)result = read_int(x) + on_host;
  return NULL;
}

Test(streams, threads_share_the_driver) {
  pthread_t threads[4];
  int results[4];
  for (int i = 0; i < 4; i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, count_on_own_stream, &results[i]), 0);
  for (int i = 0; i < 4; i++) {
    pthread_join(threads[i], NULL);
    cr_assert_eq(results[i], 1000);
  }
}

Test(streams, stale_handles_and_missing_contexts) {
  CUevent stale = new_event();
  OK(cuEventDestroy(stale));
  CUevent event = new_event();
  VIOLATES(cuEventQuery(stale), INVALID_HANDLE, "not a live event");
  OK(cuCtxPopCurrent(NULL));
  VIOLATES(cuEventQuery(event), INVALID_CONTEXT, "no context is current");
  OK(cuDevicePrimaryCtxRelease(0));
  VIOLATES(cuDevicePrimaryCtxRelease(0), INVALID_CONTEXT, "not retained");
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxPushCurrent(context));
  VIOLATES(cuEventQuery(event), INVALID_HANDLE, "not a live event");
  cr_assert_eq(sim->live(CUDASIM_EVENTS), 1);
}
