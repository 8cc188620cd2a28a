/* The bytes of an input file, and a guess at what they are when they are not what was expected. */
#ifndef TOOLS_COMMON_IN_FILE_H
#define TOOLS_COMMON_IN_FILE_H

#include <stitch/stitch.h>

typedef struct in_file {
  const unsigned char *bytes; /* read-only */
  size_t length;
  bool is_mapped;
} in_file;

/* Maps a regular file, and reads anything else, such as a pipe, to its end. */
stitch_status in_file_open(in_file *file, const char *path, stitch_error *error);
/* It does nothing to a zeroed one. */
void in_file_close(in_file *file);

/* Fails, saying what the bytes look like. `expected` is such as "a .npy file". */
stitch_status in_file_refuse(const unsigned char *bytes, size_t length, const char *expected,
                             stitch_error *error);

/* An unsigned number of up to 8 bytes. */
uint64_t little_endian(const unsigned char *bytes, size_t count);

#endif
