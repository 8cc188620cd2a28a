/* The values of one entry as C values, or a message that points at the wrong one. */
#ifndef STITCH_JSON_FIELD_H
#define STITCH_JSON_FIELD_H

#include "json/document.h"

stitch__field stitch__field_member(stitch__field object, const char *key);
stitch__field stitch__field_item(stitch__field list, size_t index);

/* Has the failure's message point at the field, and gives `status`. */
static inline stitch_status stitch__field_locate(stitch__field field, stitch_status status) {
  if (status != STITCH_OK) field.document->error_place = field.place;
  return status;
}

#define STITCH__FIELD_FAIL(field, ...)                                                             \
  stitch__field_locate(                                                                            \
      field, STITCH__FAIL((field).document->error, STITCH_INVALID_ARGUMENT, __VA_ARGS__))

/* Says what was expected, and what the field is. */
void stitch__field_explain(stitch__field field, const char *expected);
#define STITCH__EXPECT(field, condition, expected)                                                 \
  do {                                                                                             \
    if (!(condition)) return stitch__field_explain(field, expected), STITCH_INVALID_ARGUMENT;      \
  } while (0)

/* An object with no keys but these, of which the first `required` are present. */
stitch_status stitch__field_check_keys(stitch__field field, const char *const *keys,
                                       size_t required);

/* For an absent field, these leave the result as it is. */
stitch_status stitch__field_string(stitch__field field, const char **out_string);
/* Gives a copy in the region, which outlives the entry. */
stitch_status stitch__field_keep_string(stitch__field field, const char **out_string);
stitch_status stitch__field_bool(stitch__field field, bool *out_bool);
stitch_status stitch__field_integer(stitch__field field, int64_t least, int64_t most,
                                    int64_t *out_integer);
/* Only changes to inherited pairs may have null, which removes a key. */
stitch_status stitch__field_pairs(stitch__field field, bool are_changes,
                                  const stitch_pair **out_pairs);

#endif
