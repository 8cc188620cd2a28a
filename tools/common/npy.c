#include "tools/common/npy.h"
#include "tools/common/file_kind.h"
#include "tools/common/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum {
  MAGIC_BYTES = sizeof MAGIC - 1,
  VERSION_BYTES = 2,
  MAX_HEADER_BYTES = 1 << 20,
  HEADER_ALIGNMENT = 64,
  GROWTH_DIGITS = 21, /* NumPy leaves room for the first size to grow this long */
};

#define FLOAT8 (STITCH_F8E4M3 | STITCH_F8E5M2)

/* The ml_dtypes package saves bf16 as "<V2", f8e4m3fn as "<V1", and f8e5m2 as "<f1", which NumPy
 * cannot load. So we save both 8-bit floats as "|V1", and name the dtype in a comment. */
static const struct {
  const char *code;
  stitch_dtype dtype;
} codes[] = {
    {"f4", STITCH_F32},    {"f8", STITCH_F64}, {"f2", STITCH_F16},   {"V2", STITCH_BF16},
    {"i1", STITCH_I8},     {"i2", STITCH_I16}, {"i4", STITCH_I32},   {"i8", STITCH_I64},
    {"u1", STITCH_U8},     {"u2", STITCH_U16}, {"u4", STITCH_U32},   {"u8", STITCH_U64},
    {"b1", STITCH_PRED},   {"c8", STITCH_C64}, {"c16", STITCH_C128}, {"V1", STITCH_F8E4M3},
    {"f1", STITCH_F8E5M2},
};
#define CODE_COUNT (sizeof codes / sizeof *codes)

/* The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
typedef struct header {
  const char *start, *at, *end;
  stitch_type type;
  unsigned layout;
  bool is_raw; /* bytes that may be either 8-bit float */
  stitch_error *error;
} header;

typedef struct word {
  char text[32];
} word;

static void skip_spaces(header *h) {
  while (h->at < h->end && *h->at && strchr(" \t\r\n", *h->at))
    h->at++;
}

static bool take(header *h, const char *token) {
  skip_spaces(h);
  size_t length = strlen(token);
  if ((size_t)(h->end - h->at) < length || memcmp(h->at, token, length) != 0) return false;
  h->at += length;
  return true;
}

static stitch_status malformed(const header *h, const char *expected) {
  return FAILURE(h->error, STITCH_INVALID_ARGUMENT,
                 "the header is malformed at its byte %td: expected %s", h->at - h->start,
                 expected);
}

static stitch_status read_string(header *h, word *out_word) {
  if (!take(h, "'") && !take(h, "\"")) return malformed(h, "a quoted string");
  const char *close = memchr(h->at, h->at[-1], (size_t)(h->end - h->at));
  size_t length = close ? (size_t)(close - h->at) : SIZE_MAX;
  if (length >= sizeof out_word->text || memchr(h->at, 0, length))
    return malformed(h, "a short string with a closing quote");
  *out_word = (word){{0}};
  memcpy(out_word->text, h->at, length);
  h->at = close + 1;
  return STITCH_OK;
}

static const char *kind_of_array(const char *code) {
  switch (*code) {
  case 'O': return "an object array (pickled Python objects)";
  case 'U':
  case 'S':
  case 'a': return "a string array";
  case 'M':
  case 'm': return "an array of dates or time spans";
  case 'V': return "an array of raw bytes";
  default: return "an array of a dtype that Stitch lacks";
  }
}

static stitch_status read_dtype(header *h) {
  static const char expected[] = "expected booleans, integers, or floats of up to 64 bits";
  if (take(h, "["))
    return FAILURE(h->error, STITCH_UNSUPPORTED,
                   "this is a structured array; save each field as an array of its own");
  word descr;
  RETURN_IF_FAILED(read_string(h, &descr));
  const char *code = descr.text + (*descr.text && strchr("<>|=", *descr.text));
  if (*descr.text == '>') h->layout |= STORED_BIG_ENDIAN;
  h->is_raw = !strcmp(descr.text, "|V1");
  for (size_t i = 0; i < CODE_COUNT; i++)
    if (!strcmp(code, codes[i].code)) return h->type.dtype = codes[i].dtype, STITCH_OK;
  return FAILURE(h->error, STITCH_UNSUPPORTED, "this is %s, with the dtype \"%s\"; %s",
                 kind_of_array(code), descr.text, expected);
}

static stitch_status read_order(header *h) {
  if (take(h, "True")) return h->layout |= STORED_COLUMN_MAJOR, STITCH_OK;
  return take(h, "False") ? STITCH_OK : malformed(h, "True or False");
}

static stitch_status read_size(header *h, int64_t *out_size) {
  skip_spaces(h);
  const char *first = h->at;
  for (*out_size = 0; h->at < h->end && *h->at >= '0' && *h->at <= '9'; h->at++) {
    if (*out_size > (INT64_MAX - 9) / 10) return malformed(h, "a size that fits in 64 bits");
    *out_size = *out_size * 10 + (*h->at - '0');
  }
  if (h->at == first) return malformed(h, "a size");
  take(h, "L"); /* Python 2 wrote this */
  return STITCH_OK;
}

static stitch_status read_shape(header *h) {
  if (!take(h, "(")) return malformed(h, "a tuple of sizes");
  for (bool more = true; !take(h, ")"); more = take(h, ",")) {
    if (!more) return malformed(h, "\",\" or \")\"");
    int64_t size;
    RETURN_IF_FAILED(read_size(h, &size));
    if (h->type.rank == STITCH_MAX_RANK)
      return FAILURE(h->error, STITCH_OUT_OF_RANGE, "the array has more than the limit of %d axes",
                     STITCH_MAX_RANK);
    h->type.shape[h->type.rank++] = size;
  }
  return STITCH_OK;
}

static stitch_status read_dictionary(header *h) {
  struct {
    const char *key;
    stitch_status (*read)(header *h); /* NULL once it has been read */
  } fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}, {0}};
  size_t count = 0;
  if (!take(h, "{")) return malformed(h, "\"{\"");
  for (bool more = true; !take(h, "}"); more = take(h, ","), count++) {
    if (!more) return malformed(h, "\",\" or \"}\"");
    word key;
    RETURN_IF_FAILED(read_string(h, &key));
    size_t i = 0;
    while (fields[i].key && strcmp(fields[i].key, key.text) != 0)
      i++;
    if (!fields[i].read) break;
    if (!take(h, ":")) return malformed(h, "\":\"");
    RETURN_IF_FAILED(fields[i].read(h));
    fields[i].read = NULL;
  }
  if (count != 3 || h->at[-1] != '}')
    return malformed(h, "descr, fortran_order and shape, once each");
  return STITCH_OK;
}

static stitch_status name_raw_bytes(header *h, stitch_dtype expected) {
  if (!take(h, "#"))
    h->type.dtype = expected;
  else if (take(h, stitch_dtype_name(STITCH_F8E5M2)))
    h->type.dtype = STITCH_F8E5M2;
  else if (!take(h, stitch_dtype_name(STITCH_F8E4M3)))
    return malformed(h, "the name of an 8-bit float");
  if (h->type.dtype & FLOAT8) return STITCH_OK;
  return FAILURE(h->error, STITCH_UNSUPPORTED,
                 "this is an array of raw bytes, which can only stand for an 8-bit float");
}

static stitch_status read_header(header *h, stitch_dtype expected) {
  RETURN_IF_FAILED(read_dictionary(h));
  if (h->is_raw) RETURN_IF_FAILED(name_raw_bytes(h, expected));
  skip_spaces(h);
  return h->at == h->end ? STITCH_OK : malformed(h, "nothing after the dictionary");
}

static stitch_status find_header(const in_file *file, size_t *out_start, size_t *out_size,
                                 stitch_error *error) {
  const unsigned char *bytes = file->bytes;
  const size_t length = file->loaded, prefix = MAGIC_BYTES + VERSION_BYTES;
  if (length < MAGIC_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
    return refuse_file_kind(bytes, length, "a .npy file", error);
  const unsigned char *version = bytes + MAGIC_BYTES;
  if (length >= prefix && (version[0] < 1 || version[0] > 3 || version[1]))
    return FAILURE(error, STITCH_UNSUPPORTED, "the .npy format is %d.%d, expected 1.0, 2.0 or 3.0",
                   version[0], version[1]);
  size_t start = prefix + (length >= prefix && version[0] > 1 ? 4 : 2);
  size_t size = length < start ? 0 : little_endian(bytes + prefix, start - prefix);
  if (size > MAX_HEADER_BYTES)
    return FAILURE(error, STITCH_OUT_OF_RANGE, "the header has %zu bytes, past the limit of 1 MiB",
                   size);
  if (file->length < start + size)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "the file is cut short within its header");
  *out_start = start;
  *out_size = size;
  return STITCH_OK;
}

stitch_status npy_read(const in_file *file, stitch_dtype expected, host_tensor *out_tensor,
                       stitch_error *error) {
  size_t start = 0, size = 0;
  void *text;
  RETURN_IF_FAILED(find_header(file, &start, &size, error));
  RETURN_IF_FAILED(in_file_read(file, start, size, &text, error));
  header h = {text, text, (char *)text + size, .error = error};
  stitch_status status = read_header(&h, expected);
  free(text);
  RETURN_IF_FAILED(status);

  size_t needed, present = file->length - start - size;
  RETURN_IF_FAILED(type_bytes(&h.type, &needed, error));
  if (present != needed)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "%s takes %zu bytes, but the file has %zu: %s",
                   type_text(&h.type).text, needed, present,
                   present < needed ? "it is cut short"
                                    : "it holds more than one array, or is damaged");
  return host_tensor_read(file, start + size, &h.type, h.layout, out_tensor, error);
}

stitch_status npy_load(const char *path, stitch_dtype expected, host_tensor *out_tensor,
                       stitch_error *error) {
  in_file file;
  RETURN_IF_FAILED(in_file_open_head(&file, path, error));
  stitch_status status = npy_read(&file, expected, out_tensor, error);
  if (status != STITCH_OK) error_prefix(error, "%s", path);
  in_file_close(&file);
  return status;
}

static const char *code_of(stitch_dtype dtype) {
  for (size_t i = 0; i < CODE_COUNT && !(dtype & FLOAT8); i++)
    if (codes[i].dtype == dtype) return codes[i].code;
  return "V1";
}

void npy_write(FILE *stream, const host_tensor *tensor) {
  const stitch_type *type = &tensor->type;
  char text[512];
  int length = sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                       dtype_bytes(type->dtype) == 1 ? '|' : '<', code_of(type->dtype));
  for (int axis = 0; axis < type->rank; axis++)
    length += sprintf(text + length, axis ? ", %" PRId64 : "%" PRId64, type->shape[axis]);
  length += sprintf(text + length, "%s), }", type->rank == 1 ? "," : "");
  if (type->dtype & FLOAT8)
    length += sprintf(text + length, " # %s", stitch_dtype_name(type->dtype));

  const int prefix = MAGIC_BYTES + VERSION_BYTES + 2;
  int size = length + 1;
  if (type->rank) size += GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64, type->shape[0]);
  size += HEADER_ALIGNMENT - (prefix + size) % HEADER_ALIGNMENT;
  fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, size & 0xFF, size >> 8, size - 1, text);
  if (tensor->bytes) fwrite(tensor->data, 1, tensor->bytes, stream);
}
