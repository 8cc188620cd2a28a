#include "harness.h"

bool skewed;
static uint64_t seed = 1;

stitch_status invoke(fixture *f, const char *handler, const char *suffix,
                     const DLTensor *const *operands, const DLTensor *const *results,
                     const stitch_attr *attrs) {
  char name[64];
  snprintf(name, sizeof name, "math.%s%s", handler, suffix);
  return stitch_invoke(f->registry, f->device, name, operands, results, attrs, &last_error);
}

DLTensor *tensor_of(fixture *f, stitch_type type, const void *data) {
  return tensor_new_at(f, &type, data, skewed ? stitch_dtype_to_dlpack(type.dtype).bits / 8 : 0);
}

DLTensor *blank_like(fixture *f, const DLTensor *tensor) {
  return tensor_of(f, stitch_type_of(tensor), NULL);
}

DLTensor *random_floats(fixture *f, stitch_type type, float low, float high) {
  DLTensor *tensor = tensor_of(f, type, NULL);
  float *values = malloc(stitch_bytes(tensor) + sizeof *values);
  for (int64_t at = 0, count = stitch_elements(tensor); at < count; at++)
    values[at] = random_float(&seed, low, high);
  tensor_write(f, tensor, values);
  free(values);
  return tensor;
}

DLTensor *random_bytes(fixture *f, stitch_type type) {
  DLTensor *tensor = tensor_of(f, type, NULL);
  size_t words = stitch_bytes(tensor) / 8 + 1;
  uint64_t *values = malloc(words * sizeof *values);
  for (size_t at = 0; at < words; at++)
    values[at] = random_next(&seed);
  tensor_write(f, tensor, values);
  free(values);
  return tensor;
}

void free_tensors(fixture *f) {
  while (f->tensors)
    tensor_free(f, (DLTensor *)f->tensors);
}

void place_of(const stitch_type *type, int64_t index, int64_t *out_place) {
  for (int axis = type->rank - 1; axis >= 0; index /= type->shape[axis--])
    out_place[axis] = index % type->shape[axis];
}

int64_t index_of(const stitch_type *type, const int64_t *place) {
  int64_t index = 0;
  for (int axis = 0; axis < type->rank; axis++)
    if (type->shape[axis] != 1) index = index * type->shape[axis] + place[axis];
  return index;
}

bool is_close(float got, double expected, double slack) {
  if (isnan(expected)) return isnan(got);
  return got == (float)expected || (isfinite(expected) && fabs(got - expected) <= slack);
}
