/* UTF-8, escaping, and guessing what a misspelt name meant. */
#ifndef STITCH_BASE_TEXT_H
#define STITCH_BASE_TEXT_H

#include "base/base.h"

/* The length of the character at `at`, or 0 if it is not UTF-8. */
size_t stitch__decode_utf8(const char *at, uint32_t *out_code);
bool stitch__is_utf8(const char *text);
/* Controls, line breaks, and marks that reorder text. */
bool stitch__is_control(uint32_t code);

/* Copies text so that it is safe on a terminal: control characters, the bidirectional ones
 * included, and broken UTF-8 become \xNN. What does not fit ends in "...". Escaping twice changes
 * nothing. `capacity` is at least 8. */
void stitch__escape(char *to, size_t capacity, const char *text);

/* Start with {.wanted = name}, offer every known name, then add the hint to a message. */
typedef struct stitch__suggestion {
  const char *wanted;
  const char *best;
  size_t distance;
} stitch__suggestion;

void stitch__suggest(stitch__suggestion *suggestion, const char *candidate);
/* Appends ` (did you mean "BEST"?)` if some name was near. */
void stitch__append_suggestion(stitch_error *error, const stitch__suggestion *suggestion);

#endif
