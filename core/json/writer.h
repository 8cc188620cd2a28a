/* Writes JSON as it goes, so that a million calls need no tree. The first failure sticks, and is
 * checked once at the end. In these functions `key` is NULL in a list and at the top. */
#ifndef STITCH_JSON_WRITER_H
#define STITCH_JSON_WRITER_H

#include "base/base.h"

/* Start with {write, user}. */
typedef struct stitch__writer {
  stitch_write_fn *write;
  void *user;
  bool has_failed;
  bool has_items; /* the innermost list or object does */
  int depth;
  int one_line_from; /* the depth of the outermost one that stays on one line, or 0 */
} stitch__writer;

/* Within what stays on one line, everything does. */
typedef enum stitch__lines { STITCH__ONE_LINE, STITCH__MANY_LINES } stitch__lines;

/* `bracket` is one of "{}[]". Closing the outermost of many lines ends the last line too. */
void stitch__put_open(stitch__writer *out, const char *key, char bracket, stitch__lines lines);
void stitch__put_close(stitch__writer *out, char bracket);

/* NULL gives null. What a terminal would act on is escaped, and broken UTF-8 becomes U+FFFD. */
void stitch__put_string(stitch__writer *out, const char *key, const char *text);
/* A string of two hex digits for each byte. */
void stitch__put_hex(stitch__writer *out, const char *key, const uint8_t *bytes, size_t count);
void stitch__put_bool(stitch__writer *out, const char *key, bool value);
void stitch__put_integer(stitch__writer *out, const char *key, int64_t value);
/* A finite number, in digits that give its bits back. `needs_point` makes 1 into 1.0. */
void stitch__put_number(stitch__writer *out, const char *key, double value, bool needs_point);
/* An object on one line. */
void stitch__put_pairs(stitch__writer *out, const char *key, const stitch_pair *pairs);

#endif
