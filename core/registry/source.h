/* Where descriptors come from. A new kind of file is one more row of the table in source.c. */
#ifndef STITCH_REGISTRY_SOURCE_H
#define STITCH_REGISTRY_SOURCE_H

#include "base/base.h"

/* A descriptor that has not been checked, and whatever keeps it valid. */
typedef struct stitch__source {
  const stitch_plugin *descriptor;
  void *owner;
  void (*close)(void *owner); /* NULL if there is nothing to close */
} stitch__source;

/* True if a scan of a directory takes a file of this name. */
bool stitch__source_is_candidate(const char *name);
/* A file of no known suffix counts as a shared library. `flags` are those of the scan, and
 * `allocator` must outlive the source. */
stitch_status stitch__source_open(const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__source *out_source,
                                  stitch_error *error);

#endif
