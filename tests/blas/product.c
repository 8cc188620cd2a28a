#include "tests/blas/product.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

static DLTensor *random_tensor(fixture *f, const char *type) {
  static uint64_t seed;
  DLTensor *tensor = tensor_new(f, type, NULL);
  float *values = malloc(stitch_bytes(tensor) + 1);
  for (int64_t i = 0; i < stitch_elements(tensor); i++)
    values[i] = random_float(&seed, -1, 1);
  tensor_write(f, tensor, values);
  free(values);
  return tensor;
}

product product_new(fixture *f, const char *a, const char *b, const char *c) {
  return (product){random_tensor(f, a), random_tensor(f, b), tensor_new(f, c, NULL), .alpha = 1};
}

stitch_status product_invoke(fixture *f, const product *p) {
  return stitch_invoke(
      f->registry, f->device, "blas.gemm", STITCH_TENSORS(p->a, p->b), STITCH_TENSORS(p->c),
      STITCH_VALUES(STITCH_BOOL("transpose_a", p->transpose_a),
                    STITCH_BOOL("transpose_b", p->transpose_b), STITCH_FLOAT("alpha", p->alpha)),
      &last_error);
}

/* The flat index in x of an element of the matrix that belongs to the matrix `batch` of c. */
static int64_t locate(const DLTensor *x, const DLTensor *c, int64_t batch, bool transposed,
                      int64_t row, int64_t column) {
  const int64_t width = x->shape[x->ndim - 1];
  int64_t index = transposed ? column * width + row : row * width + column;
  int64_t stride = width * x->shape[x->ndim - 2];
  for (int back = 3; back <= x->ndim; back++) {
    const int64_t size = x->shape[x->ndim - back];
    index += batch % c->shape[c->ndim - back] % size * stride;
    batch /= c->shape[c->ndim - back];
    stride *= size;
  }
  return index;
}

void product_check(fixture *f, const product *p) {
  const float *a = tensor_read(f, p->a), *b = tensor_read(f, p->b), *c = tensor_read(f, p->c);
  const int64_t m = p->c->shape[p->c->ndim - 2], n = p->c->shape[p->c->ndim - 1];
  const int64_t k = p->a->shape[p->a->ndim - (p->transpose_a ? 2 : 1)];
  for (int64_t at = 0; at < stitch_elements(p->c); at++) {
    double sum = 0, size = 0;
    for (int64_t i = 0; i < k; i++) {
      const double term = p->alpha *
                          a[locate(p->a, p->c, at / n / m, p->transpose_a, at / n % m, i)] *
                          b[locate(p->b, p->c, at / n / m, p->transpose_b, i, at % n)];
      sum += term;
      size += fabs(term);
    }
    /* Single precision meets this bound, and the tensor cores' TF32 would not. */
    if (!(fabs(c[at] - sum) <= 16 * FLT_EPSILON * size))
      cr_assert_fail("element %lld is %.9g, expected %.9g", (long long)at, c[at], sum);
  }
}

void use_openblas(fixture *f) {
  fixture_open(f, "cpu", NULL);
}

static void open_cuda(fixture *f) {
#if !defined(STITCH_HAVE_CUDA) || !__has_include(<cublas_v2.h>)
  cr_skip_test("built without the header of cuBLAS");
#endif
  fixture_open(f, "cuda", NULL);
}

void use_cublas(fixture *f) {
  if (cudasim_find()) cr_skip_test("cuBLAS needs a GPU, and does not run on the stand-in driver");
  open_cuda(f);
  const product p = product_new(f, "f32[1,1]", "f32[1,1]", "f32[1,1]");
  if (product_invoke(f, &p) != STITCH_NOT_FOUND) return;
  fixture_close(f);
  cr_skip_test("%s", last_error.message);
}

void use_mock_cublas(fixture *f) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/tests/blas/.libs/mock.so", getenv("STITCH_BUILD_DIR"));
  setenv("STITCH_CUBLAS_LIBRARY", path, 1);
  open_cuda(f);
}

int mock_count(const char *name) {
  const char *path = getenv("STITCH_CUBLAS_LIBRARY");
  void *mock = dlopen(path, RTLD_NOW | RTLD_NODELETE);
  cr_assert(mock, "%s", dlerror());
  const int count = *(const int *)dlsym(mock, name);
  dlclose(mock);
  return count;
}
