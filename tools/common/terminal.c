#include "tools/common/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool terminal_is_interactive(FILE *stream) {
  const char *kind = getenv("TERM");
  return isatty(fileno(stream)) && !(kind && !strcmp(kind, "dumb"));
}

const char *terminal_code(FILE *stream, terminal_style style) {
  static const char *const codes[] = {
      [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
      [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
      [STYLE_CYAN] = "\033[36m"};
  const char *no_color = getenv("NO_COLOR");
  return (no_color && *no_color) || !terminal_is_interactive(stream) ? "" : codes[style];
}

enum { REPLACEMENT = 0xFFFD };

typedef struct character {
  uint32_t point;
  size_t bytes;
  bool harmless;
} character;

/* Controls, line breaks, and marks that reorder text. */
static bool is_harmful(uint32_t point) {
  return point < 0x20 || (point >= 0x7F && point <= 0x9F) || point == 0x061C || point == 0x200E ||
         point == 0x200F || (point >= 0x2028 && point <= 0x202E) ||
         (point >= 0x2066 && point <= 0x2069);
}

static character decode(const char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const character broken = {REPLACEMENT, 1, false};
  uint32_t point = (unsigned char)text[0];
  if (point < 0x80) return (character){point, 1, !is_harmful(point)};
  if (point < 0xC0 || point >= 0xF8) return broken;
  size_t bytes = point < 0xE0 ? 2 : point < 0xF0 ? 3 : 4;
  point &= 0x7FU >> bytes;
  for (size_t i = 1; i < bytes; i++) {
    if ((text[i] & 0xC0) != 0x80) return broken;
    point = point << 6 | (text[i] & 0x3F);
  }
  if (point < least[bytes] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
    return broken;
  return (character){point, bytes, !is_harmful(point)};
}

/* With no stream it only counts. */
static int put_harmless(FILE *stream, const char *text) {
  int width = 0;
  while (*text) {
    character next = decode(text);
    if (stream && next.harmless) fwrite(text, 1, next.bytes, stream);
    if (stream && !next.harmless) fprintf(stream, "\\x%02x", (unsigned char)*text);
    width += next.harmless ? 1 : (int)strlen("\\x00");
    text += next.harmless ? next.bytes : 1;
  }
  return width;
}

void terminal_print_json(FILE *stream, const char *text) {
  fputc('"', stream);
  while (*text) {
    character next = decode(text);
    if (*text == '"' || *text == '\\') fputc('\\', stream);
    if (next.harmless)
      fwrite(text, 1, next.bytes, stream);
    else
      fprintf(stream, "\\u%04x", next.point);
    text += next.bytes;
  }
  fputc('"', stream);
}

int terminal_print(FILE *stream, terminal_style style, const char *text) {
  if (style != STYLE_PLAIN) fputs(terminal_code(stream, style), stream);
  int width = put_harmless(stream, text);
  if (style != STYLE_PLAIN) fputs(terminal_code(stream, STYLE_PLAIN), stream);
  return width;
}

int terminal_width(const char *text) {
  return put_harmless(NULL, text);
}

static amount in_units(uint64_t count, double step, const char *const *units) {
  double value = (double)count;
  size_t unit = 0;
  for (; value >= step && units[unit + 1]; unit++)
    value /= step;
  amount result;
  snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
  return result;
}

amount amount_of_bytes(uint64_t bytes) {
  return in_units(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

amount amount_of_time(uint64_t ns) {
  return in_units(ns, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}
