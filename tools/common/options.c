#include "tools/common/options.h"
#include "tools/common/status.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long returns: for an operand, and for the first option of the table. */
enum { OPERAND = 1, FIRST_OPTION = 256 };
enum { HELP_COLUMN = 30 };

bool tool_parse_integer(const char *text, int64_t least, int64_t most, int64_t *out_value) {
  char *end;
  errno = 0;
  long long value = strtoll(text, &end, 10);
  if (isspace((unsigned char)*text) || end == text || *end || errno) return false;
  if (value < least || value > most) return false;
  *out_value = value;
  return true;
}

bool tool_parse_float(const char *text, double *out_value) {
  char *end;
  errno = 0;
  double value = strtod(text, &end);
  if (isspace((unsigned char)*text) || end == text || *end || strpbrk(text, "xX(")) return false;
  if (errno == ERANGE && (isinf(value) || value == 0)) return false;
  *out_value = value;
  return true;
}

const char *tool_split_assignment(const char *text, const char *equals, tool_name *out_name) {
  size_t length = equals ? (size_t)(equals - text) : 0;
  if (!length || length >= sizeof out_name->text || !equals[1]) return NULL;
  memcpy(out_name->text, text, length);
  out_name->text[length] = 0;
  return equals + 1;
}

static stitch_status append(tool_list *list, const char *word, stitch_error *error) {
  const char **items = realloc(list->items, (list->count + 2) * sizeof *items);
  if (!items) return OUT_OF_MEMORY(error);
  items[list->count++] = word;
  items[list->count] = NULL;
  list->items = items;
  return STITCH_OK;
}

static stitch_status store(const tool_option *option, const char *value, stitch_error *error) {
  if (option->flag) return *option->flag = true, STITCH_OK;
  if (!value || !*value)
    return FAILURE(error, STITCH_INVALID_ARGUMENT, "--%s needs a value: %s", option->name,
                   option->value_name);
  if (option->list) return append(option->list, value, error);
  if (option->text) return *option->text = value, STITCH_OK;
  if (tool_parse_integer(value, option->least, option->most, option->integer)) return STITCH_OK;
  return FAILURE(error, STITCH_INVALID_ARGUMENT,
                 "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                 option->name, option->least, option->most, value);
}

static const tool_option *find(const tool_option *options, int code) {
  for (int i = 0; code && options[i].name; i++)
    if (code == FIRST_OPTION + i || code == options[i].letter) return &options[i];
  return NULL;
}

/* Explains what getopt_long did not accept. */
static stitch_status refuse(const tool_option *options, const char *word, stitch_error *error) {
  const tool_option *option = find(options, optopt);
  if (option && !option->flag) return store(option, NULL, error);
  if (option) return FAILURE(error, STITCH_INVALID_ARGUMENT, "--%s takes no value", option->name);
  return FAILURE(error, STITCH_INVALID_ARGUMENT, "unknown option \"%s\"", word);
}

static void describe_for_getopt(const tool_option *options, struct option *names, char *letters) {
  for (int i = 0; i < TOOL_MAX_OPTIONS && options[i].name; i++) {
    int argument = options[i].flag ? no_argument : required_argument;
    names[i] = (struct option){options[i].name, argument, NULL, FIRST_OPTION + i};
    if (!options[i].letter) continue;
    *letters++ = options[i].letter;
    if (!options[i].flag) *letters++ = ':';
  }
}

stitch_status tool_options_parse(const tool_option *options, int argc, char **argv,
                                 tool_list *out_operands, stitch_error *error) {
  struct option names[TOOL_MAX_OPTIONS + 1] = {{0}};
  char letters[2 * TOOL_MAX_OPTIONS + 3] = "-:"; /* operands in order, and no messages */
  describe_for_getopt(options, names, letters + 2);

  optind = 0;
  for (int at = 1, code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;
       at = optind) {
    const tool_option *option = find(options, code);
    if (!option && code != OPERAND) return refuse(options, argv[at], error);
    RETURN_IF_FAILED(option ? store(option, optarg, error) : append(out_operands, optarg, error));
  }
  while (optind < argc)
    RETURN_IF_FAILED(append(out_operands, argv[optind++], error));
  return STITCH_OK;
}

static void clear(tool_list *list) {
  free(list->items);
  *list = (tool_list){0};
}

void tool_options_free(const tool_option *options, tool_list *operands) {
  for (; options->name; options++)
    if (options->list) clear(options->list);
  clear(operands);
}

void tool_options_print(const tool_option *options, FILE *stream) {
  for (const tool_option *option = options; option->name; option++) {
    int column = fprintf(stream, "  ");
    if (option->letter) column += fprintf(stream, "-%c, ", option->letter);
    column += fprintf(stream, "--%s", option->name);
    if (option->value_name) column += fprintf(stream, " %s", option->value_name);
    if (column + 2 > HELP_COLUMN) fputc('\n', stream), column = 0;
    for (const char *line = option->help; *line; column = 0) {
      int length = (int)strcspn(line, "\n");
      fprintf(stream, "%*s%.*s\n", HELP_COLUMN - column, "", length, line);
      line += length + (line[length] == '\n');
    }
  }
}
