/* Reading a document's text within its limit. */
#include "base/files.h"
#include "json/document.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

stitch_status stitch__check_file_size(const stitch__schema *schema, uint64_t bytes,
                                      stitch_error *error) {
  if (bytes <= (uint64_t)schema->max_mib << 20) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the %s is larger than the limit of %d MiB",
                      schema->noun, schema->max_mib);
}

/* A pipe tells no size, so this reads until the end or the limit. */
static stitch_status read_all(const stitch__schema *schema, int file,
                              const stitch_allocator *allocator, stitch__chars *text,
                              stitch_error *error) {
  struct stat info;
  if (fstat(file, &info) != 0) return stitch__file_failed("read it", NULL, error);
  size_t expected = S_ISREG(info.st_mode) ? (size_t)info.st_size : 0;
  STITCH__TRY(stitch__check_file_size(schema, expected, error));
  for (size_t room = expected + READ_BYTES;; room = 1) {
    if (!STITCH__RESERVE(allocator, text, room)) return STITCH__NO_MEMORY(error);
    ssize_t got = read(file, text->items + text->count,
                       STITCH__MIN(text->capacity - text->count, (size_t)READ_BYTES));
    if (got == 0) return STITCH_OK;
    if (got < 0 && errno != EINTR) return stitch__file_failed("read it", NULL, error);
    if (got > 0) text->count += (size_t)got;
    STITCH__TRY(stitch__check_file_size(schema, text->count, error));
  }
}

stitch_status stitch__document_load(const stitch__schema *schema, const char *path,
                                    const stitch_allocator *allocator, stitch__chars *text,
                                    stitch_error *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
  if (file < 0) return stitch__file_failed("open it", NULL, error);
  stitch_status status = read_all(schema, file, allocator, text, error);
  close(file);
  return status;
}
