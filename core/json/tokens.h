/* Moving through JSON text by its tokens. Nothing here decodes a value. */
#ifndef STITCH_JSON_TOKENS_H
#define STITCH_JSON_TOKENS_H

#include "json/document.h"

#define STITCH__MAX_CHARACTER_BYTES 4

static inline bool stitch__is_space(char c) {
  return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* The start of the next token, or the end of the text. */
static inline const char *stitch__skip_space(const stitch__document *document, const char *at) {
  while (at < document->end && stitch__is_space(*at))
    at++;
  return at;
}

static inline bool stitch__is_one_of(char c, const char *set) {
  for (; *set; set++)
    if (c == *set) return true;
  return false;
}

static inline const char *stitch__word_end(const stitch__document *document, const char *at) {
  while (at < document->end && !stitch__is_space(*at) && !stitch__is_one_of(*at, "{}[],:\"/#"))
    at++;
  return at;
}

/* `at` is the start of a token. */
static inline const char *stitch__token_end(const stitch__document *document, const char *at) {
  const char *end = document->end;
  switch (*at++) {
  case '{':
  case '}':
  case '[':
  case ']':
  case ',':
  case ':': return at;
  case '"':
    while (at < end && *at != '"')
      if (*at++ == '\\' && at < end) at++;
    return at < end ? at + 1 : end;
  default: return stitch__word_end(document, at);
  }
}

static inline const char *stitch__skip_byte_order_mark(const char *text, size_t length) {
  return length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? text + 3 : text;
}

#endif
