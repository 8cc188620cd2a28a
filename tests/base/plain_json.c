/* The shortcut past Jansson's reader gives what Jansson gives, or nothing. */
#include "base/json/plain.h"

#include <criterion/criterion.h>
#include <stdlib.h>

/* Whether the shortcut took the text, or a first part of it. */
static bool agrees_with_jansson(const char *given, size_t length) {
  char *text = malloc(length + !length); /* with no end mark, for the sanitizers */
  memcpy(text, given, length);
  const char *at = text;
  json_t *ours = stitch__load_plain(&(stitch__document){.text = text, text + length}, &at);
  cr_assert_eq(at == text, !ours);
  if (ours) {
    json_t *theirs =
        json_loadb(text, (size_t)(at - text), JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    cr_assert(json_equal(ours, theirs), "%.*s", (int)length, text);
    json_decref(theirs);
  }
  json_decref(ours);
  bool is_taken = at != text;
  free(text);
  return is_taken;
}

static const char call[] =
    "{\"handler\": \"a.b\", \"args\": [\"x\", \"\"], \"results\": [],\n"
    "\"attrs\": {\"k\": {\"ints\": [0, -0, -12, 999999999999999999]}, \"j\": {}}}";

Test(plain_json, a_call_is_plain_and_each_change_of_a_byte_is_read_alike) {
  cr_assert(agrees_with_jansson(call, strlen(call)));
  char changed[sizeof call];
  for (size_t place = 0; place < strlen(call); place++) {
    cr_assert_not(agrees_with_jansson(call, place));
    memcpy(changed, call, sizeof call);
    for (int byte = 0; byte < 256; byte++) {
      changed[place] = (char)byte;
      agrees_with_jansson(changed, strlen(call));
    }
  }
}

Test(plain_json, all_else_is_left_to_jansson) {
  static const char *const others[] = {
      "[1.5]",
      "[1e3]",
      "[01]",
      "[- 1]",
      "[9223372036854775808]",
      "[true]",
      "[1,]",
      "[\"\\n\"]",
      "[\"\xc3\xa9\"]",
      "{\"a\": 1, \"a\": 1}",
      "[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]",
      "{\"a key that has more bytes than there is room for, which is sixty-three\": 1}"};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    cr_assert_not(agrees_with_jansson(others[i], strlen(others[i])), "%s", others[i]);
}
