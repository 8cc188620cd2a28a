/* A file that is written whole or not at all: beside its place first, then renamed into it. */
#ifndef TOOLS_COMMON_OUT_FILE_H
#define TOOLS_COMMON_OUT_FILE_H

#include "tools/common/temporary.h"

#include <stitch/stitch.h>

typedef struct out_file {
  FILE *stream; /* write here; a failed write is reported by the close or the commit */
  char *path;
  temporary *temporary; /* NULL for a pipe or a device, which is written directly */
} out_file;

/* "-" is standard output. A symbolic link is followed, and a replaced file keeps its mode. */
stitch_status out_file_open(out_file *file, const char *path, stitch_error *error);
/* Optional: gives the descriptor back, for those who write many files. */
stitch_status out_file_close(out_file *file, stitch_error *error);
/* Closes the file and puts it in place. Whatever the result, it is released. */
stitch_status out_file_commit(out_file *file, stitch_error *error);
/* Likewise, and replaces none until all are written. Zeroed ones are passed over. */
stitch_status out_file_commit_all(out_file *files, size_t count, stitch_error *error);
/* Leaves the old file as it was. It does nothing to a zeroed or a committed one. */
void out_file_discard(out_file *file);

#endif
