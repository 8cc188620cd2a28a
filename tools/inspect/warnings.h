/* What a plugin's file does that is legal and unwise. */
#ifndef TOOLS_INSPECT_WARNINGS_H
#define TOOLS_INSPECT_WARNINGS_H

#include <stddef.h>

typedef struct warnings {
  size_t count;
  struct {
    const char *kind; /* "stray_symbols" or "not_unloadable" */
    char message[512];
  } items[2];
} warnings;

/* There are none for a file that is not a shared library, or has no table of sections. */
void warnings_find(const char *path, warnings *out_warnings);

#endif
