/* JSON text that grows in memory. The first failure sticks, so that writers check once. */
#ifndef STITCH_BASE_JSON_OUTPUT_H
#define STITCH_BASE_JSON_OUTPUT_H

#include "base/json/document.h"

typedef struct stitch__output {
  const stitch__schema *schema;
  const stitch_allocator *allocator;
  stitch_error *error;
  stitch__chars text;
  stitch_status status;
  int depth;
  bool is_empty; /* the innermost open list or object */
} stitch__output;

void stitch__put_bytes(stitch__output *output, const char *bytes, size_t count);
void stitch__put(stitch__output *output, const char *text);
void stitch__put_string(stitch__output *output, const char *text); /* NULL gives null */
void stitch__put_integer(stitch__output *output, int64_t integer);

/* In the outer two levels each item gets a line of its own. Deeper ones stay on that line. */
void stitch__open(stitch__output *output, const char *bracket);
void stitch__close(stitch__output *output, const char *bracket);
/* One of these comes before each value. */
void stitch__put_item(stitch__output *output);
void stitch__put_key(stitch__output *output, const char *key);

#endif
