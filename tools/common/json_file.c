#include "tools/common/json_file.h"
#include "tools/common/file_kind.h"
#include "tools/common/in_file.h"
#include "tools/common/status.h"

#include <ctype.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Jansson names the token that it stopped after, which for these mistakes hides the cause. */
static const char *cause_of(const json_error_t *problem, const unsigned char *text) {
  if (problem->position < 1 || json_error_code(problem) != json_error_invalid_syntax)
    return problem->text;
  const unsigned char *at = text + problem->position - 1;
  if (strstr(problem->text, "near '/'") || strstr(problem->text, "near '#'"))
    return "JSON has no comments";
  if (at == text || (*at != '}' && *at != ']')) return problem->text;
  do
    at--;
  while (at > text && isspace(*at));
  return *at == ',' ? "JSON allows no trailing comma" : problem->text;
}

static stitch_status parse(const unsigned char *text, size_t length, size_t flags,
                           json_t **out_json, stitch_error *error) {
  const size_t mark = strlen(BYTE_ORDER_MARK);
  if (length >= mark && !memcmp(text, BYTE_ORDER_MARK, mark)) text += mark, length -= mark;
  json_error_t problem;
  *out_json = json_loadb((const char *)text, length, flags, &problem);
  if (*out_json) return STITCH_OK;
  if (!*problem.text) return OUT_OF_MEMORY(error);
  size_t first = 0;
  while (first < length && isspace(text[first]))
    first++;
  if (first == length || !text[first] || !strchr("{[/#", text[first]))
    return refuse_file_kind(text, length, "a JSON file", error);
  return FAILURE(error, STITCH_INVALID_ARGUMENT, "line %d, column %d: %s", problem.line,
                 problem.column, cause_of(&problem, text));
}

stitch_status json_file_read(const char *path, size_t flags, json_t **out_json,
                             stitch_error *error) {
  in_file file;
  RETURN_IF_FAILED(in_file_open(&file, path, error));
  stitch_status status = parse(file.bytes, file.length, flags, out_json, error);
  in_file_close(&file);
  if (status != STITCH_OK) error_prefix(error, "%s", path);
  return status;
}

bool json_whole_number(const json_t *value, int64_t least, int64_t most, int64_t *out_number) {
  double real = json_real_value(value);
  bool is_whole_real =
      json_is_real(value) && real >= -0x1p53 && real <= 0x1p53 && real == (double)(int64_t)real;
  int64_t number = is_whole_real ? (int64_t)real : json_integer_value(value);
  if (!(is_whole_real || json_is_integer(value)) || number < least || number > most) return false;
  *out_number = number;
  return true;
}

const char *json_next_key(json_t *object, const char *previous) {
  return json_object_iter_key(
      previous ? json_object_iter_next(object, json_object_iter_at(object, previous))
               : json_object_iter(object));
}
