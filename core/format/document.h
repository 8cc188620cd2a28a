/* The text of a program file, cut into entries: each item of a list at the top, and each other
 * value there. Jansson parses one entry at a time, because its trees are many times the size of
 * their text, and because they do not remember where a value stood. */
#ifndef STITCH_FORMAT_DOCUMENT_H
#define STITCH_FORMAT_DOCUMENT_H

#include "base/status.h"

#include <jansson.h>

#define STITCH__FORMAT_VERSION 1
#define STITCH__MAX_FILE_BYTES ((size_t)256 << 20)

/* The keys at the top, in the order in which they must be read. */
typedef enum stitch__section {
  STITCH__SECTION_VERSION,
  STITCH__SECTION_SCHEMA,
  STITCH__SECTION_METADATA,
  STITCH__SECTION_DIMS,
  STITCH__SECTION_PARAMS,
  STITCH__SECTION_INPUTS, /* from here on they are lists */
  STITCH__SECTION_CALLS,
  STITCH__SECTION_OUTPUTS,
  STITCH__SECTION_COUNT
} stitch__section;

typedef struct stitch__document {
  const char *text, *end;
  const char *sections[STITCH__SECTION_COUNT]; /* where each value starts, or NULL */
  const char *unknown_key;                     /* the first at the top, or NULL */
  const void *culprit; /* the key or value of the entry that a failed visit blames, or NULL */
  stitch_error *error;
} stitch__document;

typedef stitch_status stitch__visit_fn(void *user, const char *section, json_t *entry);

stitch_status stitch__check_file_size(uint64_t bytes, stitch_error *error);
/* Finds the sections and checks the limits. The document keeps `text`, and needs no closing. */
stitch_status stitch__document_open(stitch__document *document, const char *text, size_t length,
                                    stitch_error *error);
/* Visits each entry of a section, and puts the line and column before a failure's message. */
stitch_status stitch__document_visit(stitch__document *document, stitch__section section,
                                     stitch__visit_fn *visit, void *user);
/* Apart from opening, so that a newer file is refused for its version and not for its keys. */
stitch_status stitch__document_check_keys(stitch__document *document);

/* Fails for a key that is not among `known`, and names the nearest or else all of them. */
stitch_status stitch__unknown_key(const char *key, const char *const *known, stitch_error *error);

#endif
