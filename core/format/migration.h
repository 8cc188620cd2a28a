/* Takes one call from version to version, through the hooks of its handlers. */
#ifndef STITCH_FORMAT_MIGRATION_H
#define STITCH_FORMAT_MIGRATION_H

#include "format/step.h"

typedef struct stitch__migrator {
  const stitch_registry *registry;
  const stitch_format_options *options; /* full-size */
  stitch__region *region;               /* for all that a migrated call points to */
  stitch_error *error;
} stitch__migrator;

/* `index` is the call's number, for `on_step`. After a failure the call is void. */

/* Brings a call to the version at hand, or to a handler that is not at hand. */
stitch_status stitch__upgrade(const stitch__migrator *migrator, size_t index,
                              stitch__saved_call *call);
/* Brings a call to the version that the options' targets ask for, if they do. */
stitch_status stitch__downgrade(const stitch__migrator *migrator, size_t index,
                                stitch__saved_call *call);

#endif
