/* A handler that has only a CPU side, on a device whose launches are asynchronous.
 *
 * It was written for a launch that has finished before the next hook runs. So each host node runs
 * the hooks that lead up to its work by itself, in stream order, and no other hook of the plugin
 * comes in between. Waiting for pending launches would not do: a host may replay its capture of an
 * earlier size at any time. */
#ifndef STITCH_RECORD_DEFERRED_H
#define STITCH_RECORD_DEFERRED_H

#include "record/site.h"

/* Readies the site for one more form of its call: a set of shapes, addresses and attributes. Gives
 * a number for that form, or 0 if there is no memory. */
uint64_t stitch__deferred_new_form(stitch__site *site, const stitch_allocator *allocator);
/* Does the site's work in that form, on any thread. */
stitch_status stitch__deferred_run(stitch__site *site, uint64_t form, const stitch_call *call,
                                   stitch_error *error);
void stitch__deferred_free(stitch__site *site, const stitch_allocator *allocator);

/* A hook that cannot wait for its turn in the stream runs between these two. They do nothing for a
 * site that is no host node. */
void stitch__deferred_interrupt(stitch__site *site);
void stitch__deferred_resume(stitch__site *site);

#endif
