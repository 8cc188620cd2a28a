#include "base/json/plain.h"
#include "base/json/tokens.h"

/* Well within the limits of an entry, and of an int64_t. */
enum { MAX_BYTES = 1 << 16, MAX_DEPTH = 16, MAX_DIGITS = 18, MAX_KEY_BYTES = 63 };

typedef struct cursor {
  const char *at, *end;
} cursor;

/* The first character of the next token, or NUL at the end. */
static char peek(cursor *c) {
  while (c->at < c->end && stitch__is_space(*c->at))
    c->at++;
  return c->at < c->end ? *c->at : (char)0;
}

static bool accept(cursor *c, char wanted) {
  return peek(c) == wanted && ++c->at;
}

static const char *read_string(cursor *c, size_t *out_length) {
  if (!accept(c, '"')) return NULL;
  const char *start = c->at, *at = start;
  while (at < c->end && *at != '"' && *at != '\\' && *at >= ' ' && *at <= '~')
    at++;
  if (at == c->end || *at != '"') return NULL;
  *out_length = (size_t)(at - start);
  c->at = at + 1;
  return start;
}

static json_t *read_integer(cursor *c) {
  bool is_negative = accept(c, '-');
  const char *start = c->at;
  json_int_t size = 0;
  for (; c->at < c->end && c->at - start < MAX_DIGITS && *c->at >= '0' && *c->at <= '9'; c->at++)
    size = size * 10 + (*c->at - '0');
  if (c->at == start || (*start == '0' && c->at - start > 1)) return NULL;
  return stitch__is_one_of(peek(c), ",]}") ? json_integer(is_negative ? -size : size) : NULL;
}

static json_t *read_value(cursor *c, int depth);

/* Jansson's setters fail for a NULL, and release the value if they fail. */
static bool read_item(cursor *c, json_t *list, int depth) {
  return json_array_append_new(list, read_value(c, depth)) == 0;
}

static bool read_member(cursor *c, json_t *object, int depth) {
  size_t length, before = json_object_size(object);
  const char *start = read_string(c, &length);
  if (!start || length > MAX_KEY_BYTES || !accept(c, ':')) return false;
  char key[MAX_KEY_BYTES + 1];
  memcpy(key, start, length);
  key[length] = '\0';
  return json_object_set_new_nocheck(object, key, read_value(c, depth)) == 0 &&
         json_object_size(object) > before;
}

static json_t *read_container(cursor *c, bool is_list, int depth) {
  json_t *json = is_list ? json_array() : json_object();
  char closer = is_list ? ']' : '}';
  if (!json || accept(c, closer)) return json;
  bool is_plain;
  do
    is_plain = is_list ? read_item(c, json, depth) : read_member(c, json, depth);
  while (is_plain && accept(c, ','));
  if (is_plain && accept(c, closer)) return json;
  json_decref(json);
  return NULL;
}

static json_t *read_value(cursor *c, int depth) {
  char first = peek(c);
  if (first == '[' || first == '{') {
    c->at++;
    return depth < MAX_DEPTH ? read_container(c, first == '[', depth + 1) : NULL;
  }
  if (first != '"') return read_integer(c);
  size_t length;
  const char *start = read_string(c, &length);
  return start ? json_stringn_nocheck(start, length) : NULL;
}

json_t *stitch__load_plain(const stitch__document *document, const char **at) {
  cursor c = {*at, *at + STITCH__MIN(document->end - *at, MAX_BYTES)};
  json_t *json = read_value(&c, 0);
  if (json) *at = c.at;
  return json;
}
