#include "tools/common/safetensors.h"
#include "tools/common/file_kind.h"
#include "tools/common/json_file.h"
#include "tools/common/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A file is the length of a JSON header, that header, and the bytes of the tensors. */
enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 16 << 20 };

struct safetensors {
  stitch__json *entries; /* by name: {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]} */
  size_t data_start, data_bytes;
  in_file source;
  char *path; /* if it was opened by one */
};

typedef struct entry {
  const char *dtype;
  const stitch__json *shape;
  int64_t begin, end;
} entry;

static stitch_status read_entry(const stitch__json *json, entry *out, stitch_error *error) {
  const stitch__json *offsets = stitch__json_member(json, "data_offsets");
  const stitch__json *begin = stitch__json_item(offsets, 0), *end = stitch__json_item(offsets, 1);
  *out = (entry){stitch__json_string(stitch__json_member(json, "dtype")),
                 stitch__json_member(json, "shape"), stitch__json_integer(begin),
                 stitch__json_integer(end)};
  if (!out->dtype || !stitch__json_is_list(out->shape) || stitch__json_item_count(offsets) != 2 ||
      !stitch__json_is_integer(begin) || !stitch__json_is_integer(end))
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "expected a \"dtype\", a \"shape\" and two \"data_offsets\"");
  if (out->begin < 0 || out->end < out->begin)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "its offsets, %lld to %lld, are no range",
                   (long long)out->begin, (long long)out->end);
  return STITCH_OK;
}

/* The format has no gaps and no overlaps, so the sizes add up, and the last tensor ends the file.
 */
static stitch_status check_extent(const safetensors *file, stitch_error *error) {
  uint64_t last = 0, total = 0;
  STITCH__JSON_FOR_EACH_KEY(name, file->entries) {
    const stitch__json *json = stitch__json_member(file->entries, name);
    entry found;
    RETURN_IF_FAILED_IN(read_entry(json, &found, error), error, "tensor \"%s\"", name);
    if ((uint64_t)found.end > last) last = (uint64_t)found.end;
    total += (uint64_t)(found.end - found.begin);
  }
  if (last != file->data_bytes)
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "the tensors take %" PRIu64 " bytes, but the file has %zu: it is %s", last,
                   file->data_bytes, last > file->data_bytes ? "cut short" : "damaged");
  if (total != last)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "the tensors overlap or leave gaps");
  return STITCH_OK;
}

static stitch_status read_header(safetensors *file, stitch_error *error) {
  const unsigned char *bytes = file->source.bytes;
  const size_t length = file->source.length;
  /* No text has a zero in the top byte of the length, and every header that fits a disk has. */
  if (length <= LENGTH_BYTES || bytes[LENGTH_BYTES - 1] || bytes[LENGTH_BYTES] != '{')
    return refuse_file_kind(bytes, file->source.loaded, "a safetensors file", error);
  uint64_t size = little_endian(bytes, LENGTH_BYTES);
  if (size > MAX_HEADER_BYTES)
    return FAILURE(error, STITCH_OUT_OF_RANGE,
                   "the header has %" PRIu64 " bytes, past the limit of 16 MiB", size);
  if (size > length - LENGTH_BYTES)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "the file is cut short within its header");

  void *text;
  RETURN_IF_FAILED(in_file_read(&file->source, LENGTH_BYTES, size, &text, error));
  stitch_status status = stitch__json_parse(
      text, size, STITCH__JSON_UNIQUE_KEYS | STITCH__JSON_ALLOW_NUL, &file->entries, error);
  free(text);
  if (status == STITCH_INVALID_ARGUMENT) error_prefix(error, "the header is malformed");
  RETURN_IF_FAILED(status);
  stitch__json_remove(file->entries, "__metadata__");
  file->data_start = LENGTH_BYTES + size;
  file->data_bytes = length - LENGTH_BYTES - size;
  return check_extent(file, error);
}

static stitch_status read_path(safetensors *file, const char *path, stitch_error *error) {
  file->path = strdup(path);
  if (!file->path) return OUT_OF_MEMORY(error);
  RETURN_IF_FAILED(in_file_open_head(&file->source, path, error));
  RETURN_IF_FAILED_IN(read_header(file, error), error, "%s", path);
  return STITCH_OK;
}

static stitch_status hand_over(safetensors *file, stitch_status status, safetensors **out_file) {
  *out_file = status == STITCH_OK ? file : NULL;
  if (status != STITCH_OK) safetensors_close(file);
  return status;
}

stitch_status safetensors_open(const char *path, safetensors **out_file, stitch_error *error) {
  safetensors *file = calloc(1, sizeof *file);
  return hand_over(file, file ? read_path(file, path, error) : OUT_OF_MEMORY(error), out_file);
}

stitch_status safetensors_parse(const void *bytes, size_t length, safetensors **out_file,
                                stitch_error *error) {
  safetensors *file = calloc(1, sizeof *file);
  if (file) file->source = in_file_of(bytes, length);
  return hand_over(file, file ? read_header(file, error) : OUT_OF_MEMORY(error), out_file);
}

void safetensors_close(safetensors *file) {
  if (!file) return;
  stitch__json_free(file->entries);
  in_file_close(&file->source);
  free(file->path);
  free(file);
}

const char *safetensors_path(const safetensors *file) {
  return file->path;
}

stitch_status safetensors_check_current(const safetensors *file, stitch_error *error) {
  RETURN_IF_FAILED_IN(in_file_check_current(&file->source, file->path, error), error, "%s",
                      file->path);
  return STITCH_OK;
}

const char *safetensors_next(const safetensors *file, const char *previous) {
  return stitch__json_next_key(file->entries, previous);
}

bool safetensors_has(const safetensors *file, const char *name) {
  return stitch__json_member(file->entries, name) != NULL;
}

static stitch_dtype dtype_named(const char *name) {
  static const struct {
    const char *name;
    stitch_dtype dtype;
  } known[] = {
      {"F32", STITCH_F32},        {"F64", STITCH_F64}, {"F16", STITCH_F16},
      {"BF16", STITCH_BF16},      {"I8", STITCH_I8},   {"I16", STITCH_I16},
      {"I32", STITCH_I32},        {"I64", STITCH_I64}, {"U8", STITCH_U8},
      {"U16", STITCH_U16},        {"U32", STITCH_U32}, {"U64", STITCH_U64},
      {"BOOL", STITCH_PRED},      {"C64", STITCH_C64}, {"F8_E4M3", STITCH_F8E4M3},
      {"F8_E5M2", STITCH_F8E5M2},
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (!strcmp(name, known[i].name)) return known[i].dtype;
  return 0;
}

static stitch_status read_type(const entry *found, stitch_type *out_type, stitch_error *error) {
  *out_type = (stitch_type){.dtype = dtype_named(found->dtype)};
  if (!out_type->dtype)
    return FAILURE(error, STITCH_UNSUPPORTED, "Stitch lacks the dtype \"%s\"", found->dtype);
  size_t rank = stitch__json_item_count(found->shape);
  if (rank > STITCH_MAX_RANK)
    return FAILURE(error, STITCH_OUT_OF_RANGE, "it has %zu axes, past the limit of %d", rank,
                   STITCH_MAX_RANK);
  for (size_t axis = 0; axis < rank; axis++) {
    const stitch__json *size = stitch__json_item(found->shape, axis);
    if (!stitch__json_is_integer(size))
      return FAILURE(error, STITCH_INVALID_ARGUMENT, "expected whole numbers in its shape");
    out_type->shape[out_type->rank++] = stitch__json_integer(size);
  }
  return STITCH_OK;
}

static stitch_status read_tensor(const safetensors *file, const stitch__json *json,
                                 host_tensor *out_tensor, stitch_error *error) {
  if (!json) return FAILURE(error, STITCH_NOT_FOUND, "the file has none of that name");
  entry found;
  stitch_type type;
  size_t bytes;
  RETURN_IF_FAILED(read_entry(json, &found, error));
  RETURN_IF_FAILED(read_type(&found, &type, error));
  RETURN_IF_FAILED(type_bytes(&type, &bytes, error));
  size_t stored = (size_t)(found.end - found.begin);
  if (bytes != stored)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "%s takes %zu bytes, but its offsets span %zu",
                   type_text(&type).text, bytes, stored);
  return host_tensor_read(&file->source, file->data_start + (size_t)found.begin, &type, 0,
                          out_tensor, error);
}

stitch_status safetensors_get(const safetensors *file, const char *name, host_tensor *out_tensor,
                              stitch_error *error) {
  RETURN_IF_FAILED_IN(
      read_tensor(file, stitch__json_member(file->entries, name), out_tensor, error), error,
      "%s%stensor \"%s\"", file->path ? file->path : "", file->path ? ": " : "", name);
  return STITCH_OK;
}
