/* Text for people: colour where it is wanted, foreign text made harmless, and readable amounts. */
#ifndef TOOLS_COMMON_TERMINAL_H
#define TOOLS_COMMON_TERMINAL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef enum terminal_style {
  STYLE_PLAIN,
  STYLE_BOLD,
  STYLE_DIM,
  STYLE_RED,
  STYLE_GREEN,
  STYLE_YELLOW,
  STYLE_CYAN
} terminal_style;

/* Whether a person is watching, on a terminal that can redraw a line: the test for progress. */
bool terminal_is_interactive(FILE *stream);
/* The code that starts a style, or "" unless the stream is interactive and NO_COLOR is unset. */
const char *terminal_code(FILE *stream, terminal_style style);

/* Prints text from a file or a plugin. Control characters, marks that reorder text and broken UTF-8
 * become \xNN. Returns the number of characters printed, for padding. */
int terminal_print(FILE *stream, terminal_style style, const char *text);
/* That number alone. */
int terminal_width(const char *text);

/* Returned by value: printf("%s", amount_of_bytes(size).text). */
typedef struct amount {
  char text[32];
} amount;

amount amount_of_bytes(uint64_t bytes); /* "512 B", "1.5 MiB" */
amount amount_of_time(uint64_t ns);     /* "870 ns", "12.3 ms" */

#endif
