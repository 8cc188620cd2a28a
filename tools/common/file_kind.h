/* A guess at what a file is, when it is not what was expected. */
#ifndef TOOLS_COMMON_FILE_KIND_H
#define TOOLS_COMMON_FILE_KIND_H

#include <stitch/stitch.h>

/* Fails, saying what a file's first bytes look like. `expected` is such as "a .npy file". */
stitch_status refuse_file_kind(const unsigned char *bytes, size_t length, const char *expected,
                               stitch_error *error);

#endif
