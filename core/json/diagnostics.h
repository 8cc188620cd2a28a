/* Where a mistake stands in JSON text, and what to say about it. */
#ifndef STITCH_JSON_DIAGNOSTICS_H
#define STITCH_JSON_DIAGNOSTICS_H

#include "json/document.h"

struct json_error_t;

/* Where `place`, a key or a value of `entry`, stands in the text of that entry at `at`. */
const char *stitch__locate(const stitch__document *document, const char *at, stitch__json *entry,
                           const void *place);

/* Puts "line L, column C: " before the message. */
void stitch__prefix_position(const stitch__document *document, const char *at);
#define STITCH__FAIL_AT(document, at, status, ...)                                                 \
  (stitch__set_message((document)->error, __VA_ARGS__), stitch__prefix_position(document, at),     \
   (status))

/* These set the message. A well-known mistake is named in place of the given cause. */
void stitch__explain_token(const stitch__document *document, const char *at, const char *cause);
void stitch__explain_json_error(const stitch__document *document, const char *entry,
                                const struct json_error_t *failure);
/* For a text that does not start with a brace. */
void stitch__explain_start(const stitch__document *document, const char *at);

#endif
