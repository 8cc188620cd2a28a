/* The tools' way to core/json: files of other programs' making, and streams to write to. */
#ifndef TOOLS_COMMON_JSON_FILE_H
#define TOOLS_COMMON_JSON_FILE_H

#include "json/value.h"
#include "json/writer.h"

/* `flags` are those of stitch__json_parse. A message starts with the path. */
stitch_status json_file_read(const char *path, unsigned flags, stitch__json **out_json,
                             stitch_error *error);

/* A stitch_write_fn for a FILE. */
bool write_to_stream(void *stream, const char *text, size_t length);
#define JSON_WRITER(stream) ((stitch__writer){write_to_stream, stream})

#endif
