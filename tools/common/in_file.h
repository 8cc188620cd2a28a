/* An input file, which may be saved again at any moment. Its bytes are copied and never mapped, and
 * each read gives what the file held when it was opened, or fails. */
#ifndef TOOLS_COMMON_IN_FILE_H
#define TOOLS_COMMON_IN_FILE_H

#include <stitch/stitch.h>
#include <sys/stat.h>

typedef struct in_file {
  const unsigned char *bytes; /* the first `loaded` of `length` */
  size_t loaded, length;
  void *owned;
  FILE *stream;
  struct stat opened;
} in_file;

/* Loads all of a file of up to 256 MiB. */
stitch_status in_file_open(in_file *file, const char *path, stitch_error *error);
/* Loads only the first 4 KiB of a regular file, which may have any size. */
stitch_status in_file_open_head(in_file *file, const char *path, stitch_error *error);
/* It does nothing to a zeroed one. */
void in_file_close(in_file *file);

/* The bytes must outlive the result, which needs no closing. */
static inline in_file in_file_of(const void *bytes, size_t length) {
  return (in_file){bytes, length, length};
}

/* The messages of these two leave it to the caller to name the file. */
/* Copies a range that lies within the file to a block for free(), aligned to 64 bytes. */
stitch_status in_file_read(const in_file *file, size_t offset, size_t count, void **out_block,
                           stitch_error *error);
/* Fails unless `path` still leads to this file, unchanged. */
stitch_status in_file_check_current(const in_file *file, const char *path, stitch_error *error);

/* An unsigned number of up to 8 bytes. */
uint64_t little_endian(const unsigned char *bytes, size_t count);

#endif
