#include "tests/fuzz/fuzz.h"
#include "tools/common/npy.h"
#include "tools/common/safetensors.h"

#include <string.h>

/* Writing touches every byte that the reader vouched for. */
static void check_and_free(host_tensor *tensor) {
  char *written;
  size_t length;
  FILE *stream = open_memstream(&written, &length);
  npy_write(stream, tensor);
  DEMAND(fclose(stream) == 0);
  DEMAND((uintptr_t)tensor->data % dtype_bytes(tensor->type.dtype) == 0);

  host_tensor again;
  in_file file = in_file_of(written, length);
  DEMAND(npy_read(&file, 0, &again, NULL) == STITCH_OK);
  DEMAND(!memcmp(&again.type, &tensor->type, sizeof again.type));
  DEMAND(again.bytes == tensor->bytes && !memcmp(again.data, tensor->data, again.bytes));
  host_tensor_free(&again);
  free(written);
  host_tensor_free(tensor);
}

bool fuzz_npy(const uint8_t *bytes, size_t length) {
  stitch_error error = {""};
  host_tensor tensor;
  in_file file = in_file_of(bytes, length);
  if (!succeeded(npy_read(&file, STITCH_F8E5M2, &tensor, &error), &error)) return false;
  check_and_free(&tensor);
  return true;
}

bool fuzz_safetensors(const uint8_t *bytes, size_t length) {
  stitch_error error = {""};
  safetensors *file;
  if (!succeeded(safetensors_parse(bytes, length, &file, &error), &error)) return false;
  size_t total = 0;
  for (const char *name = NULL; (name = safetensors_next(file, name));) {
    DEMAND(safetensors_has(file, name));
    host_tensor tensor;
    if (!succeeded(safetensors_get(file, name, &tensor, &error), &error)) continue;
    total += tensor.bytes;
    check_and_free(&tensor);
  }
  DEMAND(total < length);
  safetensors_close(file);
  return true;
}
