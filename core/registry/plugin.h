/* Making the plugins that registry.h describes. */
#ifndef STITCH_REGISTRY_PLUGIN_H
#define STITCH_REGISTRY_PLUGIN_H

#include "registry/registry.h"
#include "registry/source.h"

#define STITCH__HOST_PATH "(host)"

/* Checks the source's descriptor. It takes the source over, also when it fails. */
stitch_status stitch__plugin_create(stitch__source source, const char *path,
                                    const stitch_allocator *allocator, stitch__plugin **out_plugin,
                                    stitch_error *error);

/* What opening a file told of it, whatever the result. */
typedef struct stitch__findings {
  stitch__part part;
  char name[256]; /* of the plugin whose descriptor was refused, or "" */
} stitch__findings;

/* Likewise, from the file at `path`: see stitch__source_open. */
stitch_status stitch__plugin_open(const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__plugin **out_plugin,
                                  stitch__findings *out_found, stitch_error *error);
/* Gives up the reference that those two gave. */
void stitch__plugin_abandon(stitch__plugin *plugin);

#endif
