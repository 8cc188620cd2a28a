/* blas.gemm: what its two platforms share. */
#ifndef PLUGINS_BLAS_GEMM_H
#define PLUGINS_BLAS_GEMM_H

#include <stdbool.h>
#include <stitch/plugin.h>

/* The CUDA side needs the library's header to be built, and the library itself only to run. */
#if defined(STITCH_HAVE_CUDA) && __has_include(<cublas_v2.h>)
#define BLAS_HAVE_CUBLAS 1
#endif

typedef struct factor {
  const float *data;
  bool transposed;
  int pitch;                        /* the length of a stored row, at least 1 */
  int64_t strides[STITCH_MAX_RANK]; /* for each batch axis of the result; 0 where it is broadcast */
} factor;

/* For each of `count` batch elements, c[m,n] = alpha * a[m,k] @ b[k,n], all row-major. */
typedef struct gemm {
  factor a, b;
  float *c;
  int m, n, k, count;
  float alpha;
  int batch_rank; /* axes of size 1 are left out */
  int64_t batch[STITCH_MAX_RANK];
} gemm;

stitch_status gemm_infer(const stitch_call *call, stitch_type *out_results, stitch_error *error);
/* `count` is 0 if the result is empty. */
gemm gemm_of(const stitch_call *call);
/* The matrix that a factor gives to one element of the batch. */
const float *gemm_matrix(const gemm *g, const factor *f, int64_t element);

/* Opens the library that the environment variable names, or else the first of `names` that is
 * installed, and finds the NULL-terminated `symbols` in it. It is never closed: these libraries
 * start threads and register handlers that must not outlive their code. */
stitch_status library_open(const char *variable, const char *const *names,
                           const char *const *symbols, void **out_addresses, stitch_error *error);

stitch_status openblas_open(void **out_state, stitch_error *error);
extern const stitch_impl openblas_gemm;

stitch_status cublas_open(const stitch_device_info *device, void **out_state, stitch_error *error);
extern const stitch_impl cublas_gemm;

/* The start of either platform's state. */
typedef struct device_state {
  void (*close)(struct device_state *state);
} device_state;

#endif
