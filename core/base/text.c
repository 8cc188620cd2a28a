#include "base/text.h"
#include "base/status.h"

size_t stitch__decode_utf8(const char *at, uint32_t *out_code) {
  const unsigned char *text = (const unsigned char *)at;
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  *out_code = text[0];
  if (text[0] < 0x80) return 1;
  if (text[0] < 0xc0 || text[0] > 0xf4) return 0;
  size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
  uint32_t code = text[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3fU);
  }
  if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return 0;
  *out_code = code;
  return length;
}

bool stitch__is_utf8(const char *text) {
  uint32_t code;
  for (size_t length; *text; text += length) {
    length = stitch__decode_utf8(text, &code);
    if (!length) return false;
  }
  return true;
}

bool stitch__is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x061c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void stitch__escape(char *to, size_t capacity, const char *text) {
  size_t used = 0;
  while (*text && used + 4 + sizeof "..." <= capacity) {
    uint32_t code;
    size_t length = stitch__decode_utf8(text, &code);
    if (!length || stitch__is_control(code)) {
      used += (size_t)snprintf(to + used, 5, "\\x%02x", (unsigned char)*text++);
    } else {
      memcpy(to + used, text, length);
      used += length;
      text += length;
    }
  }
  snprintf(to + used, capacity - used, "%s", *text ? "..." : "");
}

enum { LONGEST_COMPARED = 64 };

static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
  size_t row[LONGEST_COMPARED + 1];
  for (size_t j = 0; j <= b_length; j++)
    row[j] = j;
  for (size_t i = 1; i <= a_length; i++) {
    size_t diagonal = row[0];
    row[0] = i;
    for (size_t j = 1; j <= b_length; j++) {
      size_t replaced = diagonal + (a[i - 1] != b[j - 1]);
      diagonal = row[j];
      row[j] = STITCH__MIN(replaced, STITCH__MIN(row[j], row[j - 1]) + 1);
    }
  }
  return row[b_length];
}

static const char *after_last_dot(const char *name) {
  const char *dot = strrchr(name, '.');
  return dot ? dot + 1 : name;
}

void stitch__suggest(stitch__suggestion *suggestion, const char *candidate) {
  const char *wanted = suggestion->wanted;
  size_t wanted_length = strlen(wanted), length = strlen(candidate);
  if (wanted_length > LONGEST_COMPARED || length > LONGEST_COMPARED) return;
  size_t farthest = STITCH__MIN(wanted_length / 3 + (wanted_length > 1), (size_t)3);
  size_t distance = edit_distance(wanted, wanted_length, candidate, length);
  /* The right name under a wrong or missing prefix is near too. */
  if (distance > farthest && !strcmp(after_last_dot(wanted), after_last_dot(candidate)))
    distance = farthest;
  if (distance > farthest || (suggestion->best && distance >= suggestion->distance)) return;
  suggestion->best = candidate;
  suggestion->distance = distance;
}

void stitch__append_suggestion(stitch_error *error, const stitch__suggestion *suggestion) {
  if (suggestion->best) stitch__append(error, " (did you mean \"%s\"?)", suggestion->best);
}
