#include "tools/common/file_kind.h"
#include "tools/common/status.h"

#include <string.h>

static bool has_at(const unsigned char *bytes, size_t length, size_t offset, const char *mark) {
  return length >= offset + strlen(mark) && !memcmp(bytes + offset, mark, strlen(mark));
}

static bool starts_as_text(const unsigned char *bytes, size_t length) {
  for (size_t i = 0; i < length && i < 64; i++)
    if (bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\r' && bytes[i] != '\t') return false;
  return true;
}

/* NULL if they look like nothing known. */
static const char *recognise(const unsigned char *bytes, size_t length) {
  static const struct {
    size_t offset;
    const char *mark, *kind;
  } known[] = {
      {0, "\x93NUMPY", "a .npy file"},
      {0, "version https://git-lfs",
       "a Git LFS pointer, which stands in for the data (fetch that with \"git lfs pull\")"},
      {0, "GGUF", "a GGUF model"},
      {0, "\x89HDF", "an HDF5 file"},
      {0, "\x1f\x8b\x08", "a gzip archive (unpack it)"},
      {0, "\xff\xfe", "text in UTF-16 (save it as UTF-8)"},
      {0, "\xfe\xff", "text in UTF-16 (save it as UTF-8)"},
      {8, "{\"", "a safetensors file"},
  };
  if (!length) return "an empty file";
  if (has_at(bytes, length, 0, "PK\x03\x04") || has_at(bytes, length, 0, "PK\x05\x06"))
    return memmem(bytes, length < 512 ? length : 512, "data.pkl", strlen("data.pkl"))
               ? "a PyTorch checkpoint (save its tensors with safetensors)"
               : "an .npz or another zip archive (unzip it to get one .npy file for each array)";
  if (has_at(bytes, length, 0, "{")) return starts_as_text(bytes, length) ? "a JSON file" : NULL;
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (has_at(bytes, length, known[i].offset, known[i].mark)) return known[i].kind;
  if (length > 1 && bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5) return "a Python pickle";
  if (!starts_as_text(bytes, length)) return NULL;
  return bytes[0] == '<' ? "a web page (the download may have failed)" : "a text file";
}

stitch_status refuse_file_kind(const unsigned char *bytes, size_t length, const char *expected,
                               stitch_error *error) {
  const char *kind = recognise(bytes, length);
  if (!kind || !strcmp(kind, expected))
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "expected %s, but it does not start like one",
                   expected);
  return FAILURE(error, STITCH_INVALID_ARGUMENT, "expected %s, but this is %s", expected, kind);
}
