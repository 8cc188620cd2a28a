#include "harness.h"

#include <stdlib.h>

#include "plugins/common/half.h"
#include "plugins/common/shape.h"

enum { MOST_TENSORS = 8 };

array absent;
const stitch_dtype weight_dtypes[3] = {STITCH_F32, STITCH_F16, STITCH_BF16};

static array *arrays;
static uint64_t seed = 1;

__attribute__((destructor)) static void free_arrays(void) {
  while (arrays) {
    array *next = arrays->next;
    free(arrays->at);
    free(arrays);
    arrays = next;
  }
}

array *array_zeros(stitch_dtype dtype, int rank, const int64_t *shape) {
  array *made = malloc(sizeof *made);
  *made = (array){{dtype, rank}, .count = 1, .next = arrays};
  for (int axis = 0; axis < rank; axis++)
    made->count *= made->type.shape[axis] = shape[axis];
  made->at = calloc((size_t)made->count + 1, sizeof(double));
  return arrays = made;
}

array *array_like(const array *model) {
  return model == &absent ? &absent
                          : array_zeros(model->type.dtype, model->type.rank, model->type.shape);
}

array *array_copy(const array *model) {
  array *made = array_like(model);
  if (made != &absent) memcpy(made->at, model->at, (size_t)model->count * sizeof(double));
  return made;
}

static void put(void *data, stitch_dtype dtype, int64_t i, double value) {
  switch (dtype) {
  case STITCH_F16: ((uint16_t *)data)[i] = f32_to_f16((float)value); break;
  case STITCH_BF16: ((uint16_t *)data)[i] = f32_to_bf16((float)value); break;
  case STITCH_I32: ((int32_t *)data)[i] = (int32_t)value; break;
  case STITCH_I64: ((int64_t *)data)[i] = (int64_t)value; break;
  default: ((float *)data)[i] = (float)value;
  }
}

static double get(const void *data, stitch_dtype dtype, int64_t i) {
  switch (dtype) {
  case STITCH_F16: return f16_to_f32(((const uint16_t *)data)[i]);
  case STITCH_BF16: return bf16_to_f32(((const uint16_t *)data)[i]);
  case STITCH_I32: return ((const int32_t *)data)[i];
  case STITCH_I64: return (double)((const int64_t *)data)[i];
  default: return ((const float *)data)[i];
  }
}

array *array_random(stitch_dtype dtype, int rank, const int64_t *shape) {
  array *made = array_zeros(dtype, rank, shape);
  void *rounded = malloc(sizeof(int64_t));
  for (int64_t i = 0; i < made->count; i++) {
    put(rounded, dtype, 0, random_float(&seed, -2, 2));
    made->at[i] = get(rounded, dtype, 0);
  }
  free(rounded);
  return made;
}

array *array_indices(stitch_dtype dtype, int64_t limit, int rank, const int64_t *shape) {
  array *made = array_zeros(dtype, rank, shape);
  for (int64_t i = 0; i < made->count; i++)
    made->at[i] = random_below(&seed, (uint32_t)limit);
  return made;
}

array *array_parse(const char *type) {
  if (!*type) return &absent;
  stitch_type parsed = type_parse(type);
  return array_zeros(parsed.dtype, parsed.rank, parsed.shape);
}

array *with_specials(array *values, int64_t period) {
  static const double specials[] = {-INFINITY, INFINITY, NAN};
  for (int64_t i = period / 2; i < values->count; i += period)
    values->at[i] = specials[i / period % 3];
  return values;
}

static size_t element_bytes(const array *values) {
  return stitch_dtype_to_dlpack(values->type.dtype).bits / 8U;
}

DLTensor *array_upload(fixture *f, const array *values, size_t offset) {
  void *data = malloc((size_t)values->count * element_bytes(values) + 1);
  for (int64_t i = 0; i < values->count; i++)
    put(data, values->type.dtype, i, values->at[i]);
  DLTensor *tensor = tensor_new_at(f, &values->type, data, offset * element_bytes(values));
  free(data);
  return tensor;
}

void array_download(fixture *f, DLTensor *tensor, array *values) {
  const void *data = tensor_read(f, tensor);
  for (int64_t i = 0; i < values->count; i++)
    values->at[i] = get(data, values->type.dtype, i);
}

static stitch_status invoke_at(fixture *f, const char *handler, array *const *const lists[2],
                               const stitch_attr *attrs, size_t offset) {
  static DLTensor left_out = {.ndim = -1};
  DLTensor *tensors[2][MOST_TENSORS] = {0};
  for (int list = 0; list < 2; list++) {
    for (int i = 0; lists[list][i]; i++) {
      array *values = lists[list][i];
      for (int64_t j = 0; list == 1 && j < values->count; j++)
        values->at[j] = 12345; /* shows wherever a result is not written */
      tensors[list][i] = values == &absent ? &left_out : array_upload(f, values, offset);
    }
  }
  stitch_status status =
      stitch_invoke(f->registry, f->device, handler, (const DLTensor **)tensors[0],
                    (const DLTensor **)tensors[1], attrs, &last_error);
  for (int list = 0; list < 2; list++) {
    for (int i = 0; lists[list][i]; i++) {
      if (lists[list][i] == &absent) continue;
      array_download(f, tensors[list][i], lists[list][i]);
      tensor_free(f, tensors[list][i]);
    }
  }
  return status;
}

stitch_status invoke(fixture *f, const char *handler, array *const *operands, array *const *results,
                     const stitch_attr *attrs) {
  return invoke_at(f, handler, (array *const *const[]){operands, results}, attrs, 0);
}

void run(fixture *f, const char *handler, array *const *operands, array *const *results,
         const stitch_attr *attrs) {
  array *const *const lists[] = {operands, results};
  array *shifted[2][MOST_TENSORS] = {0};
  for (int list = 0; list < 2; list++)
    for (int i = 0; lists[list][i]; i++)
      shifted[list][i] = array_copy(lists[list][i]);
  OK(invoke(f, handler, operands, results, attrs));
  OK(invoke_at(f, handler, (array *const *const[]){shifted[0], shifted[1]}, attrs, 1));
  for (int list = 0; list < 2; list++)
    for (int i = 0; lists[list][i]; i++)
      expect_equal(shifted[list][i], lists[list][i]);
}

void expect_nan_in_just_row(const array *got, int64_t row) {
  int64_t width = got->count / got->type.shape[0];
  for (int64_t i = 0; i < got->count; i++)
    cr_assert_eq(!!isnan(got->at[i]), i / width == row, "element %" PRId64 " is %g", i, got->at[i]);
}

static void expect_within(const array *got, const array *expected, double relative,
                          double absolute) {
  int64_t i = 0;
  for (; i < expected->count; i++) {
    double a = got->at[i], b = expected->at[i];
    if (isfinite(b) ? !(fabs(a - b) <= relative * fabs(b) + absolute)
        : isnan(b)  ? !isnan(a)
                    : a != b)
      break;
  }
  if (i < expected->count)
    cr_assert_fail("element %" PRId64 " of %s%s is %.9g, expected %.9g", i,
                   stitch_dtype_name(got->type.dtype),
                   shape_text(got->type.rank, got->type.shape).text, got->at[i], expected->at[i]);
}

void expect_close(const array *got, const array *expected, double scale) {
  const double of_f32 = 1e-5;
  stitch_dtype dtype = got->type.dtype;
  double rounding = dtype == STITCH_BF16 ? 0x1p-8 : dtype == STITCH_F16 ? 0x1p-11 : 0;
  expect_within(got, expected, of_f32 + rounding, of_f32 * scale);
}

void expect_equal(const array *got, const array *expected) {
  expect_within(got, expected, 0, 0);
}

static double inner_product(const array *a, const array *b) {
  double sum = 0;
  for (int64_t i = 0; i < a->count; i++)
    sum += a->at[i] * b->at[i];
  return sum;
}

void expect_slope(reference_fn *forward, array *const *operands, double attribute, int operand,
                  const array *dy, const array *cotangent) {
  const double step = 1e-6;
  array *moved[MOST_TENSORS] = {0};
  for (int i = 0; operands[i]; i++)
    moved[i] = array_copy(operands[i]);
  const array *direction = array_random(STITCH_F32, cotangent->type.rank, cotangent->type.shape);
  double slope = 0;
  for (int sign = -1; sign <= 1; sign += 2) {
    for (int64_t i = 0; i < direction->count; i++)
      moved[operand]->at[i] = operands[operand]->at[i] + sign * step * direction->at[i];
    slope += sign * inner_product(forward(moved, attribute), dy) / (2 * step);
  }
  double got = inner_product(cotangent, direction);
  cr_assert(fabs(got - slope) < 1e-5 * sqrt(inner_product(cotangent, cotangent)),
            "the cotangent of operand %d gives the slope %.9g, expected %.9g", operand, got, slope);
}
