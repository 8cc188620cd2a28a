#include "tests/support/support.h"
#include "base/types.h"

#include <stdlib.h>

_Thread_local stitch_error last_error;

struct fixture_tensor {
  DLTensor tensor;
  stitch_type type;
  void *allocation, *host_copy;
  struct fixture_tensor *next;
};

void check_failure(stitch_status got, stitch_status expected, const char *const *words,
                   const char *file, int line) {
  cr_assert_eq(got, expected, "%s:%d: expected status %d, got %d: %s", file, line, expected, got,
               last_error.message);
  for (; *words; words++)
    cr_assert(strstr(last_error.message, *words), "%s:%d: \"%s\" is not in: %s", file, line, *words,
              last_error.message);
}

void fixture_open(fixture *f, const char *device, const stitch_plugin *const *plugins) {
  *f = (fixture){.is_cuda = !strncmp(device, "cuda", 4)};
  /* More threads than most machines' tests would get, so that schedules vary. */
  stitch_device_options device_options = {sizeof device_options, .threads = 3};
  stitch_status status = stitch_device_open(device, &device_options, &f->device, &last_error);
  if (f->is_cuda && status == STITCH_NOT_FOUND) cr_skip_test("no CUDA: %s", last_error.message);
  OK(status);
  stitch_registry_options options = {sizeof options, .plugins = plugins};
  OK(stitch_registry_open(&options, &f->registry, &last_error));
}

void fixture_close(fixture *f) {
  while (f->tensors)
    tensor_free(f, &f->tensors->tensor);
  stitch_registry_release(f->registry);
  stitch_device_release(f->device);
}

void fixture_run(const char *device, const stitch_plugin *const *plugins, void (*body)(fixture *)) {
  fixture f;
  fixture_open(&f, device, plugins);
  body(&f);
  fixture_close(&f);
}

stitch_type type_parse(const char *text) {
  char *at = strchr(text, '[');
  cr_assert(at, "%s is no type", text);
  stitch_type type = {stitch__dtype_parse(text, (size_t)(at - text))};
  while (*at != ']' && at[1] != ']' && type.rank < STITCH_MAX_RANK)
    type.shape[type.rank++] = strtoll(at + 1, &at, 10);
  OK(stitch__type_check(&type, &last_error));
  return type;
}

DLTensor *tensor_new(fixture *f, const char *type, const void *data) {
  stitch_type parsed = type_parse(type);
  return tensor_new_at(f, &parsed, data, 0);
}

DLTensor *tensor_new_at(fixture *f, const stitch_type *type, const void *data,
                        size_t misalignment) {
  size_t bytes = stitch__type_bytes(type);
  struct fixture_tensor *made = malloc(sizeof *made);
  *made =
      (struct fixture_tensor){.type = *type, .host_copy = malloc(bytes + 1), .next = f->tensors};
  f->tensors = made;
  OK(stitch_device_allocate(f->device, bytes + misalignment, &made->allocation, &last_error));
  made->tensor = (DLTensor){.data = (char *)made->allocation + misalignment,
                            .device = stitch_device_describe(f->device)->device,
                            .ndim = type->rank,
                            .dtype = stitch_dtype_to_dlpack(type->dtype),
                            .shape = made->type.shape};
  tensor_write(f, &made->tensor, data ? data : memset(made->host_copy, 0xff, bytes));
  return &made->tensor;
}

void tensor_write(fixture *f, DLTensor *tensor, const void *data) {
  OK(stitch_device_copy(f->device, tensor->data, data, stitch_bytes(tensor), &last_error));
}

const void *tensor_read(fixture *f, DLTensor *tensor) {
  void *copy = ((struct fixture_tensor *)tensor)->host_copy;
  OK(stitch_device_copy(f->device, copy, tensor->data, stitch_bytes(tensor), &last_error));
  return copy;
}

void tensor_free(fixture *f, DLTensor *tensor) {
  struct fixture_tensor *made = (struct fixture_tensor *)tensor, **link = &f->tensors;
  while (*link != made)
    link = &(*link)->next;
  *link = made->next;
  stitch_device_free(f->device, made->allocation);
  free(made->host_copy);
  free(made);
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state) {
  uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
  mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
  return mixed ^ mixed >> 31;
}

uint32_t random_below(uint64_t *state, uint32_t limit) {
  return (uint32_t)((random_next(state) >> 32) * limit >> 32);
}

float random_float(uint64_t *state, float low, float high) {
  return low + (high - low) * (float)(random_next(state) >> 40) * 0x1p-24F;
}
