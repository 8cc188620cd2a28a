/* The CUDA side, and a model for wrapping a vendor library: its kernels are opaque, so `execute`
 * calls it and the host captures that. All that a capture forbids happens in cublas_open. */
#include "gemm.h"

#ifdef BLAS_HAVE_CUBLAS
#include <cublas_v2.h>
#include <cudaTypedefs.h>
#include <stdlib.h>

/* NVIDIA advises these workspaces for the largest products. */
enum {
  WORKSPACE = 4 << 20,
  HOPPER_WORKSPACE = 32 << 20,
  LEAST_WORKSPACE = 1 << 20,
  MOST_SPLITS = 32
};

/* clang-format off */
#define FUNCTIONS(X) \
  X(cublasCreate_v2) X(cublasDestroy_v2) X(cublasSetStream_v2) X(cublasSetWorkspace_v2) \
  X(cublasSgemm_v2) X(cublasSgemmStridedBatched) X(cublasGetStatusName)
/* clang-format on */
#define MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define NAME(name) #name,

/* The call sites of one device share the handle, and so the handler is STITCH_NOT_REENTRANT. */
typedef struct cublas {
  device_state base;
  union {
    struct {
      FUNCTIONS(MEMBER)
    };
    void *addresses[sizeof((const char *[]){FUNCTIONS(NAME)}) / sizeof(char *)];
  };
  PFN_cuMemsetD32Async_v3020 fill;
  cublasHandle_t handle;
} cublas;

static stitch_status check(const cublas *library, cublasStatus_t result, const char *function,
                           stitch_error *error) {
  if (result == CUBLAS_STATUS_SUCCESS) return STITCH_OK;
  return stitch_fail(
      error, result == CUBLAS_STATUS_ALLOC_FAILED ? STITCH_OUT_OF_MEMORY : STITCH_DEVICE_ERROR,
      "%s failed with %s", function, library->cublasGetStatusName(result));
}

#define CALL(library, error, function, ...)                                                        \
  check(library, (library)->function(__VA_ARGS__), #function, error)

static void cublas_close(device_state *state) {
  cublas *library = (cublas *)state;
  library->cublasDestroy_v2(library->handle);
  free(library);
}

static stitch_status start(cublas *library, const stitch_device_info *device, stitch_error *error) {
  static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", NULL};
  const stitch_status status =
      library_open("STITCH_CUBLAS_LIBRARY", device->driver_version >= 13000 ? names : names + 1,
                   (const char *const[]){FUNCTIONS(NAME) NULL}, library->addresses, error);
  if (status != STITCH_OK) return status;
  const PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)device->get_proc_address;
  if (find("cuMemsetD32Async", (void **)&library->fill, 3020, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
           NULL) != CUDA_SUCCESS ||
      !library->fill)
    return stitch_fail(error, STITCH_DEVICE_ERROR, "the driver lacks cuMemsetD32Async");
  /* The handle belongs to the context that is current, which is the device's. */
  const cublasStatus_t result = library->cublasCreate_v2(&library->handle);
  if (result == CUBLAS_STATUS_NOT_INITIALIZED)
    return stitch_fail(error, STITCH_UNSUPPORTED,
                       "cuBLAS does not start on this driver (CUBLAS_STATUS_NOT_INITIALIZED); it "
                       "needs NVIDIA's own, no older than itself, and some free memory");
  return check(library, result, "cublasCreate_v2", error);
}

stitch_status cublas_open(const stitch_device_info *device, void **out_state, stitch_error *error) {
  cublas *library = *out_state = calloc(1, sizeof *library);
  if (!library) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  library->base.close = cublas_close;
  const stitch_status status = start(library, device, error);
  if (status != STITCH_OK) free(library);
  return status;
}

/* Without a workspace of ours, cuBLAS allocates under capture, and a child graph may not. It holds
 * partial results, so a small product needs little, which matters where many run side by side. */
static size_t scratch_bytes(const stitch_call *call) {
  const size_t most = call->device->compute_capability >= 90 ? HOPPER_WORKSPACE : WORKSPACE;
  const size_t wanted = LEAST_WORKSPACE + MOST_SPLITS * stitch_bytes(call->results[0]);
  return wanted < most ? wanted : most;
}

/* One call takes the trailing batch axes along which each factor moves by a fixed stride. */
static int matrices_per_call(const gemm *g) {
  const int last = g->batch_rank - 1;
  int64_t count = 1;
  for (int axis = last; axis >= 0; count *= g->batch[axis--])
    if (g->a.strides[axis] != g->a.strides[last] * count ||
        g->b.strides[axis] != g->b.strides[last] * count)
      break;
  return (int)count;
}

/* cuBLAS is column-major, and to it our c = a @ b is c' = b' @ a'. It reads alpha and beta now. */
static stitch_status multiply(const cublas *library, const gemm *g, int first, int count,
                              stitch_error *error) {
  const cublasOperation_t on_a = g->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                          on_b = g->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const float *a = gemm_matrix(g, &g->a, first), *b = gemm_matrix(g, &g->b, first), beta = 0;
  const int64_t c_stride = (int64_t)g->m * g->n;
  float *c = g->c + first * c_stride;
  if (count == 1)
    return CALL(library, error, cublasSgemm_v2, library->handle, on_b, on_a, g->n, g->m, g->k,
                &g->alpha, b, g->b.pitch, a, g->a.pitch, &beta, c, g->n);
  const int last = g->batch_rank - 1;
  return CALL(library, error, cublasSgemmStridedBatched, library->handle, on_b, on_a, g->n, g->m,
              g->k, &g->alpha, b, g->b.pitch, g->b.strides[last], a, g->a.pitch, g->a.strides[last],
              &beta, c, g->n, c_stride, count);
}

static stitch_status fill_with_zeros(const stitch_call *call, stitch_error *error) {
  const cublas *library = call->device_state;
  const DLTensor *c = call->results[0];
  const CUresult result =
      library->fill((uintptr_t)c->data, 0, (size_t)stitch_elements(c), call->stream);
  if (result == CUDA_SUCCESS) return STITCH_OK;
  return stitch_fail(error, STITCH_DEVICE_ERROR, "cuMemsetD32Async failed with %d", (int)result);
}

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  const cublas *library = call->device_state;
  const gemm g = gemm_of(call);
  if (!g.count) return STITCH_OK;
  if (!g.k) return fill_with_zeros(call, error);
  /* In this order, because setting the stream discards the workspace. */
  stitch_status status = CALL(library, error, cublasSetStream_v2, library->handle, call->stream);
  if (status == STITCH_OK)
    status = CALL(library, error, cublasSetWorkspace_v2, library->handle, call->scratch,
                  call->scratch_bytes);
  for (int first = 0, count = matrices_per_call(&g); first < g.count && status == STITCH_OK;
       first += count)
    status = multiply(library, &g, first, count, error);
  return status;
}

const stitch_impl cublas_gemm = {sizeof(stitch_impl), .execute = execute,
                                 .scratch_bytes = scratch_bytes, .flags = STITCH_CAPTURABLE};
#endif
