/* Making the plugins that registry.h describes. */
#ifndef STITCH_REGISTRY_PLUGIN_H
#define STITCH_REGISTRY_PLUGIN_H

#include "registry/registry.h"

#define STITCH__HOST_PATH "(host)"

/* From a descriptor that is `linked` into the host, or with NULL, from the file at `path`. */
stitch_status stitch__plugin_open(const stitch_plugin *linked, const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__plugin **out_plugin,
                                  stitch_error *error);
/* Gives up the reference that stitch__plugin_open gave. */
void stitch__plugin_abandon(stitch__plugin *plugin);

#endif
