/* JSON files of other programs' making, as editors and shells save them. */
#ifndef TOOLS_COMMON_JSON_FILE_H
#define TOOLS_COMMON_JSON_FILE_H

#include <jansson.h>
#include <stitch/stitch.h>

/* `flags` are Jansson's. A message starts with the path. */
stitch_status json_file_read(const char *path, size_t flags, json_t **out_json,
                             stitch_error *error);

/* True for 3 and for 3.0, if in range. Otherwise `out_number` stays as it is. */
bool json_whole_number(const json_t *value, int64_t least, int64_t most, int64_t *out_number);

/* The keys of an object in order: start with NULL, and get NULL after the last. */
const char *json_next_key(json_t *object, const char *previous);

#endif
