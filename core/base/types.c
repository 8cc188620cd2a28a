#include "base/types.h"
#include "base/status.h"

#include <inttypes.h>

static const struct {
  stitch_dtype dtype;
  const char *names[2];
} known[] = {
#define ROW(constant, bit, name, long_name, code, bits) {constant, {name, long_name}},
    STITCH_DTYPE_LIST(ROW)
#undef ROW
};

stitch_dtype stitch__dtype_parse(const char *name, size_t length) {
  for (size_t i = 0; i < STITCH__COUNT(known); i++)
    for (size_t j = 0; j < 2; j++)
      if (!strncmp(known[i].names[j], name, length) && !known[i].names[j][length])
        return known[i].dtype;
  return 0;
}

stitch_status stitch__type_check(const stitch_type *type, stitch_error *error) {
  uint64_t bytes = stitch__dtype_bytes(type->dtype);
  if (!bytes) return STITCH__FAIL(error, STITCH_TYPE_MISMATCH, "the dtype is none that Stitch has");
  if (type->rank < 0 || type->rank > STITCH_MAX_RANK)
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "the rank is %d, expected 0 to %d", type->rank,
                        STITCH_MAX_RANK);
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size = type->shape[axis];
    if (size < 0)
      return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%s has a negative size",
                          stitch__type_text(type).text);
    /* An empty axis counts as 1, so that the strides of an empty tensor fit too. */
    if (size &&
        (__builtin_mul_overflow(bytes, (uint64_t)size, &bytes) || bytes > STITCH__MAX_BYTES))
      return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%s is larger than the limit of 64 TiB",
                          stitch__type_text(type).text);
  }
  return STITCH_OK;
}

__attribute__((format(printf, 2, 3))) static void add(stitch__text *to, const char *format, ...) {
  size_t used = strlen(to->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
  va_end(arguments);
}

stitch__text stitch__type_text(const stitch_type *type) {
  stitch__text text = {""};
  add(&text, "%s[", stitch_dtype_name(type->dtype));
  for (int axis = 0; axis < type->rank && axis < STITCH_MAX_RANK; axis++)
    add(&text, "%s%" PRId64, axis ? "," : "", type->shape[axis]);
  add(&text, "]");
  return text;
}

stitch__text stitch__dtypes_text(stitch_dtype dtypes) {
  if (!dtypes) return (stitch__text){"any"};
  stitch__text text = {""};
  for (size_t i = 0; i < STITCH__COUNT(known); i++)
    if (dtypes & known[i].dtype) add(&text, "%s%s", text.text[0] ? "|" : "", known[i].names[0]);
  return text;
}

stitch__text stitch__ranks_text(uint32_t ranks) {
  if (!ranks) return (stitch__text){"any"};
  stitch__text text = {""};
  for (int rank = 0; rank <= STITCH_MAX_RANK; rank++) {
    if (!(ranks & STITCH_RANK(rank))) continue;
    bool and_all_above = (ranks & STITCH_RANKS_FROM(rank)) == STITCH_RANKS_FROM(rank);
    add(&text, "%s%d%s", text.text[0] ? "|" : "", rank, and_all_above ? "+" : "");
    if (and_all_above) break;
  }
  return text;
}
