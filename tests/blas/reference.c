/* Takes the place of OpenBLAS in the GPU bundle, which has no room for it, so that ffi-check has
 * something to compare cuBLAS with. */
#pragma GCC visibility push(default)
#include <cblas.h>
#pragma GCC visibility pop

#include <stdlib.h>

void cblas_sgemm(enum CBLAS_ORDER Order, enum CBLAS_TRANSPOSE TransA, enum CBLAS_TRANSPOSE TransB,
                 blasint M, blasint N, blasint K, float alpha, const float *A, blasint lda,
                 const float *B, blasint ldb, float beta, float *C, blasint ldc) {
  if (Order != CblasRowMajor || beta != 0) abort();
  for (long row = 0; row < M; row++)
    for (long column = 0; column < N; column++) {
      double sum = 0;
      for (long i = 0; i < K; i++)
        sum += (double)A[TransA == CblasTrans ? i * lda + row : row * lda + i] *
               B[TransB == CblasTrans ? column * ldb + i : i * ldb + column];
      C[row * ldc + column] = (float)(alpha * sum);
    }
}
