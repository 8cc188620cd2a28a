#include "json/writer.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { REPLACEMENT_CHARACTER = 0xfffd };

static void put_bytes(stitch__writer *out, const char *bytes, size_t count) {
  if (count && !out->has_failed) out->has_failed = !out->write(out->user, bytes, count);
}

static void put(stitch__writer *out, const char *text) {
  put_bytes(out, text, strlen(text));
}

static void put_escape(stitch__writer *out, uint32_t code) {
  static const char plain[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
  const char *found = code < 0x80 ? strchr(plain, (int)code) : NULL;
  char escape[8];
  if (found)
    snprintf(escape, sizeof escape, "\\%c", letters[found - plain]);
  else
    snprintf(escape, sizeof escape, "\\u%04x", code & 0xffff);
  put(out, escape);
}

static void put_quoted(stitch__writer *out, const char *text) {
  put(out, "\"");
  const char *at = text;
  while (*at) {
    uint32_t code;
    size_t length = stitch__decode_utf8(at, &code);
    if (length && code != '"' && code != '\\' && !stitch__is_control(code)) {
      at += length;
      continue;
    }
    put_bytes(out, text, (size_t)(at - text));
    put_escape(out, length ? code : REPLACEMENT_CHARACTER);
    text = at += length ? length : 1;
  }
  put_bytes(out, text, (size_t)(at - text));
  put(out, "\"");
}

static void new_line(stitch__writer *out) {
  put(out, "\n");
  for (int level = 0; level < out->depth; level++)
    put(out, "  ");
}

static void start_item(stitch__writer *out, const char *key) {
  if (out->has_items) put(out, out->one_line_from ? ", " : ",");
  if (out->depth && !out->one_line_from) new_line(out);
  out->has_items = true;
  if (!key) return;
  put_quoted(out, key);
  put(out, ": ");
}

void stitch__put_open(stitch__writer *out, const char *key, char bracket, stitch__lines lines) {
  start_item(out, key);
  put_bytes(out, &bracket, 1);
  out->depth++;
  out->has_items = false;
  if (lines == STITCH__ONE_LINE && !out->one_line_from) out->one_line_from = out->depth;
}

void stitch__put_close(stitch__writer *out, char bracket) {
  bool has_lines = !out->one_line_from;
  out->depth--;
  if (has_lines && out->has_items) new_line(out);
  put_bytes(out, &bracket, 1);
  if (has_lines && !out->depth) new_line(out);
  if (out->depth < out->one_line_from) out->one_line_from = 0;
  out->has_items = true;
}

void stitch__put_string(stitch__writer *out, const char *key, const char *text) {
  start_item(out, key);
  if (text)
    put_quoted(out, text);
  else
    put(out, "null");
}

void stitch__put_hex(stitch__writer *out, const char *key, const uint8_t *bytes, size_t count) {
  static const char digits[] = "0123456789abcdef";
  start_item(out, key);
  put(out, "\"");
  for (size_t i = 0; i < count; i++)
    put_bytes(out, (char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
  put(out, "\"");
}

void stitch__put_bool(stitch__writer *out, const char *key, bool value) {
  start_item(out, key);
  put(out, value ? "true" : "false");
}

void stitch__put_integer(stitch__writer *out, const char *key, int64_t value) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, value);
  start_item(out, key);
  put(out, text);
}

/* The fewest digits from 15 on that give the number back, with a point in every locale. */
void stitch__put_number(stitch__writer *out, const char *key, double value, bool needs_point) {
  char text[64];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtod(text, NULL) == value) break;
  }
  size_t whole = strspn(text, "-0123456789");
  const char *rest = text + whole;
  start_item(out, key);
  put_bytes(out, text, whole);
  if (*rest != 'e') put(out, *rest ? "." : needs_point ? ".0" : "");
  put(out, rest + strcspn(rest, "0123456789e"));
}

void stitch__put_pairs(stitch__writer *out, const char *key, const stitch_pair *pairs) {
  stitch__put_open(out, key, '{', STITCH__ONE_LINE);
  for (; pairs && pairs->key; pairs++)
    stitch__put_string(out, pairs->key, pairs->value);
  stitch__put_close(out, '}');
}
