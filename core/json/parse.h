/* Jansson's parser, for the rest of this folder. */
#ifndef STITCH_JSON_PARSE_H
#define STITCH_JSON_PARSE_H

#include "json/document.h"

/* Parses the one value between `start` and `end`. */
stitch_status stitch__parse_entry(const stitch__document *document, const char *start,
                                  const char *end, stitch__json **out_json);
/* Succeeds if that text has no mistake, other than that it may be cut off. */
stitch_status stitch__check_prefix(const stitch__document *document, const char *start,
                                   const char *end);

#endif
