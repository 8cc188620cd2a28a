#include "tools/common/terminal.h"
#include "base/text.h"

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

/* With no stream it only counts. */
static int put_harmless(FILE *stream, const char *text) {
  int width = 0;
  while (*text) {
    uint32_t code;
    size_t bytes = stitch__decode_utf8(text, &code);
    bool is_harmless = bytes && !stitch__is_control(code);
    if (stream && is_harmless) fwrite(text, 1, bytes, stream);
    if (stream && !is_harmless) fprintf(stream, "\\x%02x", (unsigned char)*text);
    width += is_harmless ? 1 : (int)strlen("\\x00");
    text += is_harmless ? bytes : 1;
  }
  return width;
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
