/* Command lines: a table of options that both parses them and describes them, and strict numbers.
 */
#ifndef TOOLS_COMMON_OPTIONS_H
#define TOOLS_COMMON_OPTIONS_H

#include <stitch/stitch.h>

/* Words of the command line. `items` is NULL if there are none, and else NULL-terminated. */
typedef struct tool_list {
  const char **items;
  size_t count;
} tool_list;

/* Set one of `flag`, `text`, `list` and `integer`. It keeps its value if the option is absent. */
typedef struct tool_option {
  const char *name;       /* without the dashes */
  const char *value_name; /* "FILE", or NULL for a flag */
  const char *help;       /* a newline continues it */
  char letter;            /* a short form, or 0 */
  bool *flag;
  const char **text;
  tool_list *list; /* may be repeated */
  int64_t *integer;
  int64_t least, most; /* of the integer */
} tool_option;

enum { TOOL_MAX_OPTIONS = 48 };

/* Wrong usage is STITCH_INVALID_ARGUMENT. Whatever the result, tool_options_free frees the lists.
 */
stitch_status tool_options_parse(const tool_option *options, int argc, char **argv,
                                 tool_list *out_operands, stitch_error *error);
void tool_options_free(const tool_option *options, tool_list *operands);
void tool_options_print(const tool_option *options, FILE *stream);

/* The whole text must be one decimal number that fits: no spaces, units or other bases. */
bool tool_parse_integer(const char *text, int64_t least, int64_t most, int64_t *out_value);
bool tool_parse_float(const char *text, double *out_value);

/* Room for any name that the library accepts, and for one that it will say is too long. */
typedef struct tool_name {
  char text[4096];
} tool_name;

/* Splits "NAME=VALUE" at `equals`. A name may hold "=" too, so before a number that is the last
 * one. It returns the value, or NULL if `equals` is NULL, a part is empty or the name does not fit.
 */
const char *tool_split_assignment(const char *text, const char *equals, tool_name *out_name);

#endif
