#include "tools/common/in_file.h"
#include "tools/common/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A stream may never end, and a file that is larger can be mapped. */
#define MAX_STREAM_BYTES ((size_t)512 << 20)

/* These two return 0 or an errno. */
static int read_stream(in_file *file, int descriptor) {
  unsigned char *bytes = NULL;
  for (size_t capacity = 0;;) {
    if (file->length > MAX_STREAM_BYTES) return EFBIG;
    if (file->length == capacity) {
      capacity = capacity == MAX_STREAM_BYTES ? capacity + 1 : capacity ? 2 * capacity : 1 << 16;
      bytes = realloc(bytes, capacity);
      if (!bytes) return ENOMEM;
      file->bytes = bytes;
    }
    ssize_t count = read(descriptor, bytes + file->length, capacity - file->length);
    if (count == 0) return 0;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) file->length += (size_t)count;
  }
}

static int map_or_read(in_file *file, int descriptor) {
  struct stat about;
  if (fstat(descriptor, &about)) return errno;
  if (!S_ISREG(about.st_mode) || !about.st_size) return read_stream(file, descriptor);
  void *bytes = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (bytes == MAP_FAILED) return errno == ENODEV ? read_stream(file, descriptor) : errno;
  *file = (in_file){bytes, (size_t)about.st_size, true};
  return 0;
}

stitch_status in_file_open(in_file *file, const char *path, stitch_error *error) {
  *file = (in_file){0};
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  int cause = descriptor < 0 ? errno : map_or_read(file, descriptor);
  if (descriptor >= 0) close(descriptor);
  if (!cause) return STITCH_OK;
  in_file_close(file);
  return FAILURE(
      error, cause == ENOENT ? STITCH_NOT_FOUND : STITCH_IO_ERROR, "cannot read %s: %s", path,
      cause == EFBIG ? "a stream may hold up to 512 MiB; save it to a file" : strerror(cause));
}

void in_file_close(in_file *file) {
  if (file->is_mapped)
    munmap((void *)file->bytes, file->length);
  else
    free((void *)file->bytes);
  *file = (in_file){0};
}

uint64_t little_endian(const unsigned char *bytes, size_t count) {
  uint64_t value = 0;
  while (count)
    value = value << 8 | bytes[--count];
  return value;
}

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

stitch_status in_file_refuse(const unsigned char *bytes, size_t length, const char *expected,
                             stitch_error *error) {
  const char *kind = recognise(bytes, length);
  if (!kind || !strcmp(kind, expected))
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "expected %s, but it does not start like one",
                   expected);
  return FAILURE(error, STITCH_INVALID_ARGUMENT, "expected %s, but this is %s", expected, kind);
}
