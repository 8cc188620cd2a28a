/* What a plugin gave one recording to own. */
#ifndef STITCH_RECORD_RESOURCES_H
#define STITCH_RECORD_RESOURCES_H

#include "record/site.h"

/* Adds one to `*resources`, which starts as NULL. False if there is no memory. With the object's
 * last reference they are released, the newest first, and always before the site's state. */
bool stitch__resources_add(stitch__object **resources, stitch__site *site,
                           const stitch_allocator *allocator, void *resource,
                           void (*release)(void *resource));

#endif
