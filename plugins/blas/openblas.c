/* The CPU side: one tile for each matrix of the batch. */
#include "gemm.h"

#include <cblas.h>
#include <stdlib.h>

enum { PRODUCTS_PER_NS = 16, CALL_NS = 100 }; /* a guess, for the scheduler */

typedef __typeof__(cblas_sgemm) sgemm_fn;

typedef struct openblas {
  device_state base;
  sgemm_fn *sgemm;
} openblas;

static void openblas_close(device_state *state) {
  free(state);
}

stitch_status openblas_open(void **out_state, stitch_error *error) {
  void *sgemm;
  const stitch_status status =
      library_open("STITCH_OPENBLAS_LIBRARY", STITCH_NAMES("libopenblas.so.0"),
                   STITCH_NAMES("cblas_sgemm"), &sgemm, error);
  if (status != STITCH_OK) return status;
  openblas *state = *out_state = malloc(sizeof *state);
  if (!state) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  *state = (openblas){{openblas_close}, (sgemm_fn *)sgemm};
  return STITCH_OK;
}

typedef struct task_args {
  sgemm_fn *sgemm;
  gemm product;
} task_args;

static stitch_status multiply(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  const task_args *task = args;
  const gemm *g = &task->product;
  task->sgemm(CblasRowMajor, g->a.transposed ? CblasTrans : CblasNoTrans,
              g->b.transposed ? CblasTrans : CblasNoTrans, g->m, g->n, g->k, g->alpha,
              gemm_matrix(g, &g->a, (int64_t)tile), g->a.pitch,
              gemm_matrix(g, &g->b, (int64_t)tile), g->b.pitch, 0, g->c + tile * g->m * g->n, g->n);
  return STITCH_OK;
}

/* Both commands are always recorded and one is empty, so no size changes the graph's structure. */
static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  const task_args args = {((const openblas *)call->device_state)->sgemm, gemm_of(call)};
  const gemm *g = &args.product;
  const double cost_ns = CALL_NS + (double)g->m * g->n * g->k / PRODUCTS_PER_NS;
  recorder->fill(recorder, g->c, 0, sizeof *g->c,
                 g->k ? 0 : (size_t)stitch_elements(call->results[0]));
  return recorder->task(recorder,
                        STITCH_TASK(multiply, &args, sizeof args, g->k ? (size_t)g->count : 0,
                                    g->count ? (uint64_t)cost_ns : 0));
}

const stitch_impl openblas_gemm = {sizeof(stitch_impl), .record = record};
