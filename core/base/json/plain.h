/* A shortcut past Jansson's reader, which takes one character at a time through a callback. */
#ifndef STITCH_BASE_JSON_PLAIN_H
#define STITCH_BASE_JSON_PLAIN_H

#include "base/json/document.h"

/* The value at `*at`, as Jansson would read it, and moves past it. It must be plain: small, and
 * made of lists, objects, integers and ASCII strings with no escapes. For all else, for a mistake
 * and for a lack of memory the result is NULL, and `*at` stays. */
json_t *stitch__load_plain(const stitch__document *document, const char **at);

#endif
