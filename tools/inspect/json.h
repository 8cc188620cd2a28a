/* Writes JSON as it goes, so that a report on a million calls needs no tree. */
#ifndef TOOLS_INSPECT_JSON_H
#define TOOLS_INSPECT_JSON_H

#include <stitch/stitch.h>

/* Raised when a key is removed or changes its meaning; a new key leaves it alone. */
#define REPORT_VERSION 1

/* Start with {stream}. */
typedef struct json_out {
  FILE *stream;
  int depth;
  int one_line_from; /* the depth of the outermost container that stays on one line, or 0 */
  bool has_items;    /* the innermost container does */
} json_out;

typedef enum json_layout { ONE_LINE, MANY_LINES } json_layout;

/* `key` is NULL in an array and at the top. `bracket` is one of "{}[]". */
void out_open(json_out *out, const char *key, char bracket, json_layout layout);
void out_close(json_out *out, char bracket);
/* Opens the object that is the whole report, and writes its version. */
void out_open_report(json_out *out);
void out_close_report(json_out *out);

/* NULL gives null. */
void out_string(json_out *out, const char *key, const char *text);
void out_bool(json_out *out, const char *key, bool value);
void out_int(json_out *out, const char *key, int64_t value);
/* What JSON lacks becomes "inf", "-inf" or "nan". */
void out_float(json_out *out, const char *key, double value);
/* The value alone. Bytes are a string of hexadecimal digits. */
void out_attr(json_out *out, const char *key, const stitch_attr *attr);
void out_pairs(json_out *out, const char *key, const stitch_pair *pairs);

#endif
