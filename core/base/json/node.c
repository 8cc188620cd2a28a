#include "base/json/node.h"
#include "base/attr.h"

#include <inttypes.h>

stitch__node stitch__node_member(stitch__node object, const char *key) {
  void *member = json_object_iter_at(object.json, key);
  object.json = json_object_iter_value(member);
  object.key = key;
  if (member) object.place = json_object_iter_key(member);
  return object;
}

stitch__node stitch__node_item(stitch__node list, size_t index) {
  list.json = json_array_get(list.json, index);
  /* Jansson has one true, one false and one null, so their addresses tell no place. */
  if (!json_is_boolean(list.json) && !json_is_null(list.json)) list.place = list.json;
  return list;
}

void stitch__node_explain(stitch__node node, const char *expected) {
  static const char *const kinds[] = {
      [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",   [JSON_INTEGER] = "a number",
      [JSON_REAL] = "a number",    [JSON_TRUE] = "true",      [JSON_FALSE] = "false",
      [JSON_NULL] = "null",        [JSON_STRING] = "a string"};
  stitch_error *error = node.document->error;
  node.document->culprit = node.place;
  stitch__set_message(error, "\"%.80s\": expected %s, got ", node.key, expected);
  if (json_is_string(node.json))
    stitch__append(error, "the string \"%.40s\"", json_string_value(node.json));
  else if (json_is_integer(node.json))
    stitch__append(error, "%lld", (long long)json_integer_value(node.json));
  else if (json_is_real(node.json))
    stitch__append(error, "%g", json_real_value(node.json));
  else
    stitch__append(error, "%s", node.json ? kinds[json_typeof(node.json)] : "nothing");
}

stitch_status stitch__node_check_keys(stitch__node node, const char *const *keys, size_t required) {
  STITCH__EXPECT(node, json_is_object(node.json), "an object");
  stitch_error *error = node.document->error;
  const char *key;
  json_t *value;
  json_object_foreach(node.json, key, value) {
    size_t i = 0;
    while (keys[i] && strcmp(keys[i], key) != 0)
      i++;
    if (keys[i]) continue;
    node.place = key;
    return stitch__node_blame(node, stitch__unknown_key(key, keys, error));
  }
  for (size_t i = 0; i < required; i++)
    if (!json_object_get(node.json, keys[i]))
      return STITCH__NODE_FAIL(node, "the key \"%s\" is missing", keys[i]);
  return STITCH_OK;
}

stitch_status stitch__node_string(stitch__node node, const char **out_string) {
  if (!node.json) return STITCH_OK;
  STITCH__EXPECT(node, json_is_string(node.json), "a string");
  *out_string = json_string_value(node.json);
  return STITCH_OK;
}

stitch_status stitch__node_keep_string(stitch__node node, const char **out_string) {
  if (!node.json) return STITCH_OK;
  STITCH__TRY(stitch__node_string(node, out_string));
  *out_string = stitch__arena_string(node.arena, *out_string);
  return *out_string ? STITCH_OK : STITCH__NO_MEMORY(node.document->error);
}

stitch_status stitch__node_bool(stitch__node node, bool *out_bool) {
  if (!node.json) return STITCH_OK;
  STITCH__EXPECT(node, json_is_boolean(node.json), "true or false");
  *out_bool = json_is_true(node.json);
  return STITCH_OK;
}

stitch_status stitch__node_integer(stitch__node node, int64_t least, int64_t most,
                                   int64_t *out_integer) {
  if (!node.json) return STITCH_OK;
  stitch_attr number = STITCH_INT(NULL, json_integer_value(node.json));
  if (json_is_real(node.json)) number = (stitch_attr)STITCH_FLOAT(NULL, json_real_value(node.json));
  STITCH__EXPECT(node,
                 json_is_number(node.json) &&
                     stitch__attr_convert(NULL, &number, STITCH_ATTR_INT, NULL) == STITCH_OK,
                 "an integer");
  if (number.as.i < least || number.as.i > most)
    return stitch__node_blame(node, STITCH__FAIL(node.document->error, STITCH_OUT_OF_RANGE,
                                                 "\"%s\": expected %" PRId64 " to %" PRId64
                                                 ", got %" PRId64,
                                                 node.key, least, most, number.as.i));
  *out_integer = number.as.i;
  return STITCH_OK;
}

stitch_status stitch__node_pairs(stitch__node node, bool are_changes,
                                 const stitch_pair **out_pairs) {
  if (!node.json) return STITCH_OK;
  STITCH__EXPECT(node, json_is_object(node.json), "an object");
  stitch_pair *pair = STITCH__ARENA_NEW(node.arena, stitch_pair, json_object_size(node.json) + 1);
  if (!pair) return STITCH__NO_MEMORY(node.document->error);
  *out_pairs = pair;
  const char *key;
  json_t *value;
  json_object_foreach(node.json, key, value) {
    STITCH__EXPECT(stitch__node_member(node, key),
                   json_is_string(value) || (are_changes && json_is_null(value)),
                   "a string, as all metadata is");
    *pair++ = (stitch_pair){key, json_string_value(value)};
  }
  return STITCH_OK;
}
