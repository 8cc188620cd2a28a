/* Shared libraries, loaded as they are on disk now. */
#ifndef STITCH_BASE_LIBRARY_H
#define STITCH_BASE_LIBRARY_H

#include "base/files.h"

/* Binds at once and locally. An older file of the same path may still be loaded, and stays so. */
stitch_status stitch__library_open(const stitch__located *file, void **out_library,
                                   stitch_error *error);
/* NULL unless the library itself, and not one that it needs, defines the symbol. */
void *stitch__library_symbol(void *library, const char *name);
void stitch__library_close(void *library);
/* How many libraries the process has ever loaded and unloaded. */
uint64_t stitch__library_changes(void);

#endif
