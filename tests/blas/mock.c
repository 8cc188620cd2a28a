/* A strict cuBLAS for drivers that the real one does not run on. It refuses calls that break the
 * documented rules, or would allocate under capture, and computes on the driver API. */
#if __has_include(<cublas_v2.h>)
#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <stitch/plugin.h>

#include "tests/blas/mock.h"

STITCH_EMBED(mock_image, "tests/blas/mock.fatbin");

#pragma GCC visibility push(default)
int mock_handles, mock_products;
#pragma GCC visibility pop

struct cublasContext {
  CUcontext context;
  CUmodule module;
  CUfunction product;
  CUstream stream;
  void *workspace;
};

static void *entry_point(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE), *address = dlsym(driver, name);
  dlclose(driver);
  return address;
}
#define DRIVER(name, version) ((PFN_##name##_v##version)entry_point(#name))

static bool is_current(cublasHandle_t handle) {
  CUcontext context;
  return !DRIVER(cuCtxGetCurrent, 4000)(&context) && context == handle->context;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  struct cublasContext made = {0};
  if (DRIVER(cuCtxGetCurrent, 4000)(&made.context) ||
      DRIVER(cuModuleLoadData, 2000)(&made.module, mock_image) ||
      DRIVER(cuModuleGetFunction, 2000)(&made.product, made.module, "product"))
    return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = malloc(sizeof made);
  **handle = made;
  mock_handles++;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  if (!is_current(handle)) return CUBLAS_STATUS_NOT_INITIALIZED;
  DRIVER(cuModuleUnload, 2000)(handle->module);
  free(handle);
  mock_handles--;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  handle->workspace = NULL;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace,
                                     size_t workspaceSizeInBytes) {
  if ((uintptr_t)workspace % 256 || workspaceSizeInBytes < 16 << 10)
    return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_EXECUTION_FAILED ? "CUBLAS_STATUS_EXECUTION_FAILED"
                                                  : "a broken rule";
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const float *alpha, const float *A, int lda,
                                         long long strideA, const float *B, int ldb,
                                         long long strideB, const float *beta, float *C, int ldc,
                                         long long strideC, int batchCount) {
  if (!is_current(handle) || !handle->workspace || *beta != 0 || lda < (transa ? k : m) ||
      ldb < (transb ? n : k) || ldc < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  struct mock_product args = {{A, strideA, lda, transa},
                              {B, strideB, ldb, transb},
                              C,
                              handle->workspace,
                              strideC,
                              ldc,
                              k,
                              *alpha};
  mock_products++;
  return DRIVER(cuLaunchKernel, 4000)(handle->product, n, 1, batchCount, m, 1, 1, 0, handle->stream,
                                      (void *[]){&args}, NULL)
             ? CUBLAS_STATUS_EXECUTION_FAILED
             : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t transa,
                              cublasOperation_t transb, int m, int n, int k, const float *alpha,
                              const float *A, int lda, const float *B, int ldb, const float *beta,
                              float *C, int ldc) {
  return cublasSgemmStridedBatched(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0,
                                   beta, C, ldc, 0, 1);
}
#endif
