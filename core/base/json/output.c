#include "base/json/output.h"

#include <inttypes.h>

enum { LEVELS_WITH_LINES = 2 };

void stitch__put_bytes(stitch__output *output, const char *bytes, size_t count) {
  stitch__chars *text = &output->text;
  if (output->status != STITCH_OK || !count) return;
  output->status = stitch__check_file_size(output->schema, text->count + count, output->error);
  if (output->status == STITCH_OK && !STITCH__RESERVE(output->allocator, text, count))
    output->status = STITCH__NO_MEMORY(output->error);
  if (output->status != STITCH_OK) return;
  memcpy(text->items + text->count, bytes, count);
  text->count += count;
}

void stitch__put(stitch__output *output, const char *text) {
  stitch__put_bytes(output, text, strlen(text));
}

/* JSON would allow the controls from 0x7f to 0x9f, but a terminal would act on them. */
static bool needs_escape(const unsigned char *at) {
  return *at < 0x20 || *at == '"' || *at == '\\' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0);
}

static void put_escape(stitch__output *output, unsigned code) {
  static const char plain[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
  const char *found = strchr(plain, (int)code);
  char escape[8];
  if (found)
    snprintf(escape, sizeof escape, "\\%c", letters[found - plain]);
  else
    snprintf(escape, sizeof escape, "\\u%04x", code & 0xff);
  stitch__put(output, escape);
}

static void put_escaped(stitch__output *output, const char *text) {
  const unsigned char *at = (const unsigned char *)text;
  while (*at) {
    const unsigned char *start = at;
    while (!needs_escape(at))
      at++;
    stitch__put_bytes(output, (const char *)start, (size_t)(at - start));
    if (*at == 0xc2) at++;
    if (*at) put_escape(output, *at++);
  }
}

void stitch__put_string(stitch__output *output, const char *text) {
  stitch__put(output, text ? "\"" : "null");
  if (!text) return;
  put_escaped(output, text);
  stitch__put(output, "\"");
}

void stitch__put_integer(stitch__output *output, int64_t integer) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, integer);
  stitch__put(output, text);
}

static void new_line(stitch__output *output) {
  stitch__put_bytes(output, "\n    ", 1 + 2 * (size_t)output->depth);
}

void stitch__open(stitch__output *output, const char *bracket) {
  stitch__put(output, bracket);
  output->depth++;
  output->is_empty = true;
}

void stitch__close(stitch__output *output, const char *bracket) {
  if (output->depth-- <= LEVELS_WITH_LINES && !output->is_empty) new_line(output);
  stitch__put(output, bracket);
  output->is_empty = false;
}

void stitch__put_item(stitch__output *output) {
  bool has_lines = output->depth <= LEVELS_WITH_LINES;
  if (!output->is_empty) stitch__put(output, has_lines ? "," : ", ");
  if (has_lines) new_line(output);
  output->is_empty = false;
}

void stitch__put_key(stitch__output *output, const char *key) {
  stitch__put_item(output);
  stitch__put_string(output, key);
  stitch__put(output, ": ");
}
