/* Places in JSON text, and what to say about a mistake at one. Nothing here decodes a value. */
#ifndef STITCH_BASE_JSON_TOKENS_H
#define STITCH_BASE_JSON_TOKENS_H

#include "base/json/document.h"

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

const char *stitch__word_end(const stitch__document *document, const char *at);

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

static inline bool stitch__is_one_of(char c, const char *set) {
  for (; *set; set++)
    if (c == *set) return true;
  return false;
}

/* Where `culprit`, a key or a value of `entry`, stands in the text of that entry at `at`. */
const char *stitch__locate(const stitch__document *document, const char *at, json_t *entry,
                           const void *culprit);

/* Puts "line L, column C: " before the message. */
void stitch__blame_place(const stitch__document *document, const char *at);
#define STITCH__FAIL_AT(document, at, status, ...)                                                 \
  (stitch__set_message((document)->error, __VA_ARGS__), stitch__blame_place(document, at), (status))

/* These set the message. A well-known mistake is named in place of the given cause. */
void stitch__explain_token(const stitch__document *document, const char *at, const char *cause);
void stitch__explain_json_error(const stitch__document *document, const char *entry,
                                const json_error_t *failure);
/* For a text that does not start with a brace. */
void stitch__explain_start(const stitch__document *document, const char *at);

#endif
