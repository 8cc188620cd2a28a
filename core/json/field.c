#include "json/field.h"

#include <inttypes.h>
#include <jansson.h>

stitch__field stitch__field_member(stitch__field object, const char *key) {
  void *member = json_object_iter_at((json_t *)object.json, key);
  object.json = json_object_iter_value(member);
  object.key = key;
  if (member) object.place = json_object_iter_key(member);
  return object;
}

stitch__field stitch__field_item(stitch__field list, size_t index) {
  list.json = stitch__json_item(list.json, index);
  /* Jansson has one true, one false and one null, so their addresses tell no place. */
  if (!stitch__json_is_bool(list.json) && !stitch__json_is_null(list.json)) list.place = list.json;
  return list;
}

void stitch__field_explain(stitch__field field, const char *expected) {
  static const char *const kinds[] = {
      [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",   [JSON_INTEGER] = "a number",
      [JSON_REAL] = "a number",    [JSON_TRUE] = "true",      [JSON_FALSE] = "false",
      [JSON_NULL] = "null",        [JSON_STRING] = "a string"};
  stitch_error *error = field.document->error;
  field.document->error_place = field.place;
  stitch__set_message(error, "\"%.80s\": expected %s, got ", field.key, expected);
  if (stitch__json_string(field.json))
    stitch__append(error, "the string \"%.40s\"", stitch__json_string(field.json));
  else if (stitch__json_is_integer(field.json))
    stitch__append(error, "%lld", (long long)stitch__json_integer(field.json));
  else if (json_is_real(field.json))
    stitch__append(error, "%g", json_real_value(field.json));
  else
    stitch__append(error, "%s", field.json ? kinds[json_typeof(field.json)] : "nothing");
}

stitch_status stitch__field_check_keys(stitch__field field, const char *const *keys,
                                       size_t required) {
  STITCH__EXPECT(field, stitch__json_is_object(field.json), "an object");
  stitch_error *error = field.document->error;
  STITCH__JSON_FOR_EACH_KEY(key, field.json) {
    size_t i = 0;
    while (keys[i] && strcmp(keys[i], key) != 0)
      i++;
    if (keys[i]) continue;
    field.place = key;
    return stitch__field_locate(field, stitch__unknown_key(key, keys, error));
  }
  for (size_t i = 0; i < required; i++)
    if (!stitch__json_member(field.json, keys[i]))
      return STITCH__FIELD_FAIL(field, "the key \"%s\" is missing", keys[i]);
  return STITCH_OK;
}

stitch_status stitch__field_string(stitch__field field, const char **out_string) {
  if (!field.json) return STITCH_OK;
  STITCH__EXPECT(field, stitch__json_string(field.json), "a string");
  *out_string = stitch__json_string(field.json);
  return STITCH_OK;
}

stitch_status stitch__field_keep_string(stitch__field field, const char **out_string) {
  if (!field.json) return STITCH_OK;
  STITCH__TRY(stitch__field_string(field, out_string));
  *out_string = stitch__region_string(field.region, *out_string);
  return *out_string ? STITCH_OK : STITCH__NO_MEMORY(field.document->error);
}

stitch_status stitch__field_bool(stitch__field field, bool *out_bool) {
  if (!field.json) return STITCH_OK;
  STITCH__EXPECT(field, stitch__json_is_bool(field.json), "true or false");
  *out_bool = stitch__json_is_true(field.json);
  return STITCH_OK;
}

stitch_status stitch__field_integer(stitch__field field, int64_t least, int64_t most,
                                    int64_t *out_integer) {
  if (!field.json) return STITCH_OK;
  int64_t number;
  STITCH__EXPECT(field, stitch__json_whole_number(field.json, INT64_MIN, INT64_MAX, &number),
                 "an integer");
  if (number < least || number > most)
    return stitch__field_locate(field, STITCH__FAIL(field.document->error, STITCH_OUT_OF_RANGE,
                                                    "\"%s\": expected %" PRId64 " to %" PRId64
                                                    ", got %" PRId64,
                                                    field.key, least, most, number));
  *out_integer = number;
  return STITCH_OK;
}

stitch_status stitch__field_pairs(stitch__field field, bool are_changes,
                                  const stitch_pair **out_pairs) {
  if (!field.json) return STITCH_OK;
  STITCH__EXPECT(field, stitch__json_is_object(field.json), "an object");
  stitch_pair *pair =
      STITCH__REGION_NEW(field.region, stitch_pair, stitch__json_member_count(field.json) + 1);
  if (!pair) return STITCH__NO_MEMORY(field.document->error);
  *out_pairs = pair;
  STITCH__JSON_FOR_EACH_KEY(key, field.json) {
    const stitch__json *value = stitch__json_member(field.json, key);
    STITCH__EXPECT(stitch__field_member(field, key),
                   stitch__json_string(value) || (are_changes && stitch__json_is_null(value)),
                   "a string, as all metadata is");
    *pair++ = (stitch_pair){key, stitch__json_string(value)};
  }
  return STITCH_OK;
}
