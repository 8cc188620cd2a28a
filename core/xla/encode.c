/* From the attributes of a call to those of a call frame. */
#include "base/attr.h"
#include "base/types.h"
#include "xla/attrs.h"

#include <inttypes.h>
#include <math.h>

typedef struct scalar {
  xla_scalar encoded;
  int64_t value;  /* has room for any dtype */
  int64_t source; /* the bits that it was made from */
} scalar;

static stitch_status store_float(stitch_dtype dtype, double value, void *to, stitch_error *error) {
  float narrow = (float)value;
  if (dtype == STITCH_F64)
    memcpy(to, &value, sizeof value);
  else if (isfinite(narrow) || !isfinite(value))
    memcpy(to, &narrow, sizeof narrow);
  else
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%g does not fit in f32", value);
  return STITCH_OK;
}

static stitch_status store_integer(stitch_dtype dtype, int64_t value, void *to,
                                   stitch_error *error) {
  _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
  DLDataType type = stitch_dtype_to_dlpack(dtype);
  bool is_signed = type.code == kDLInt;
  int value_bits = STITCH__MAX(type.bits - is_signed, 1);
  int64_t most = value_bits >= 63 ? INT64_MAX : (INT64_C(1) << value_bits) - 1;
  if (value > most || value < (is_signed ? -most - 1 : 0))
    return STITCH__FAIL(error, STITCH_OUT_OF_RANGE, "%" PRId64 " does not fit in %s", value,
                        stitch_dtype_name(dtype));
  memcpy(to, &value, type.bits / 8U);
  return STITCH_OK;
}

static stitch_status store_scalar(const stitch__xla_field *field, const stitch_attr *attr,
                                  scalar *to, stitch_error *error) {
  STITCH__TRY(attr->type == STITCH_ATTR_FLOAT
                  ? store_float(field->dtype, attr->as.f, &to->value, error)
                  : store_integer(field->dtype, attr->as.i, &to->value, error));
  to->source = attr->as.i;
  return STITCH_OK;
}

static stitch_status encode_scalar(stitch__arena *arena, const stitch__xla_field *field,
                                   const stitch_attr *attr, void **out_value, stitch_error *error) {
  scalar *made = *out_value = STITCH__ARENA_NEW(arena, scalar, 1);
  if (!made) return STITCH__NO_MEMORY(error);
  made->encoded = (xla_scalar){xla_dtype_from_stitch(field->dtype), &made->value};
  return store_scalar(field, attr, made, error);
}

static stitch_status encode_array(stitch__arena *arena, const stitch__xla_field *field,
                                  const stitch_attr *attr, void **out_value, stitch_error *error) {
  size_t item_bytes = stitch__dtype_bytes(field->dtype);
  xla_array *array = *out_value = STITCH__ARENA_NEW(arena, xla_array, 1);
  char *items = stitch__arena_allocate(arena, attr->count, item_bytes);
  if (!array || !items) return STITCH__NO_MEMORY(error);
  *array = (xla_array){xla_dtype_from_stitch(field->dtype), attr->count, items};
  for (size_t i = 0; i < attr->count; i++, items += item_bytes)
    STITCH__TRY(attr->type == STITCH_ATTR_FLOATS
                    ? store_float(field->dtype, attr->as.floats[i], items, error)
                    : store_integer(field->dtype, attr->as.ints[i], items, error));
  return STITCH_OK;
}

static stitch_status encode_string(stitch__arena *arena, const stitch_attr *attr, void **out_value,
                                   stitch_error *error) {
  xla_span *span = *out_value = STITCH__ARENA_NEW(arena, xla_span, 1);
  char *copy = STITCH__ARENA_NEW(arena, char, attr->count + 1);
  if (!span || !copy) return STITCH__NO_MEMORY(error);
  *span = (xla_span){memcpy(copy, attr->as.bytes, attr->count), attr->count};
  return STITCH_OK;
}

/* Gives each member its value or its default, as the core does for the attributes themselves. */
static stitch_status match_members(stitch__arena *arena, const stitch__xla_fields *members,
                                   const stitch_attr *dict, stitch_attr *values,
                                   stitch_error *error) {
  const stitch_attr *given = dict->as.items, *end = given + dict->count;
  const char *missing = NULL;
  for (size_t i = 0; i < members->count; i++) {
    const stitch_attr_spec *spec = &members->items[i].spec;
    bool is_given = given < end && !strcmp(given->name, spec->value.name);
    if (!is_given && spec->flags & STITCH_REQUIRED && !missing) missing = spec->value.name;
    values[i] = is_given ? *given++ : spec->value;
    stitch_status status = stitch__attr_convert(arena, &values[i], spec->value.type, error);
    if (status == STITCH_OK) continue;
    stitch__prefix(error, "attribute \"%s\"", spec->value.name);
    return status;
  }
  if (given < end)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the manifest has no member \"%s\"",
                        given->name);
  if (!missing) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the member \"%s\" is required", missing);
}

static stitch_status encode_dict(stitch__arena *arena, const stitch__xla_field *field,
                                 const stitch_attr *attr, void **out_value, stitch_error *error) {
  xla_attrs *dict = *out_value = STITCH__ARENA_NEW(arena, xla_attrs, 1);
  stitch_attr *values = STITCH__ARENA_NEW(arena, stitch_attr, field->members.count);
  if (!dict || !values) return STITCH__NO_MEMORY(error);
  STITCH__TRY(match_members(arena, &field->members, attr, values, error));
  return stitch__xla_attrs_encode(arena, &field->members, values, dict, error);
}

static stitch_status encode(stitch__arena *arena, const stitch__xla_field *field,
                            const stitch_attr *attr, int32_t *out_kind, void **out_value,
                            stitch_error *error) {
  switch (attr->type) {
  case STITCH_ATTR_STRING:
  case STITCH_ATTR_BYTES:
    *out_kind = XLA_ATTR_STRING;
    return encode_string(arena, attr, out_value, error);
  case STITCH_ATTR_INTS:
  case STITCH_ATTR_FLOATS:
    *out_kind = XLA_ATTR_ARRAY;
    return encode_array(arena, field, attr, out_value, error);
  case STITCH_ATTR_DICT:
    *out_kind = XLA_ATTR_DICT;
    return encode_dict(arena, field, attr, out_value, error);
  default: *out_kind = XLA_ATTR_SCALAR; return encode_scalar(arena, field, attr, out_value, error);
  }
}

static stitch_status blame(const stitch__xla_field *field, stitch_status status,
                           stitch_error *error) {
  if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", field->spec.value.name);
  return status;
}

stitch_status stitch__xla_attrs_encode(stitch__arena *arena, const stitch__xla_fields *fields,
                                       const stitch_attr *values, xla_attrs *out_attrs,
                                       stitch_error *error) {
  size_t count = fields->count;
  xla_attrs attrs = {sizeof attrs, .count = (int64_t)count};
  attrs.kinds = STITCH__ARENA_NEW(arena, int32_t, count);
  attrs.names = STITCH__ARENA_NEW(arena, xla_span *, count);
  attrs.values = STITCH__ARENA_NEW(arena, void *, count);
  xla_span *names = STITCH__ARENA_NEW(arena, xla_span, count);
  if (!attrs.kinds || !attrs.names || !attrs.values || !names) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < count; i++) {
    const stitch__xla_field *field = &fields->items[i];
    names[i] = (xla_span){field->spec.value.name, strlen(field->spec.value.name)};
    attrs.names[i] = &names[i];
    STITCH__TRY(blame(
        field, encode(arena, field, &values[i], &attrs.kinds[i], &attrs.values[i], error), error));
  }
  *out_attrs = attrs;
  return STITCH_OK;
}

stitch_status stitch__xla_attrs_refresh(const stitch__xla_fields *fields, const stitch_attr *values,
                                        xla_attrs *attrs, stitch_error *error) {
  for (size_t i = 0; i < fields->count; i++) {
    scalar *held = attrs->values[i];
    if (attrs->kinds[i] != XLA_ATTR_SCALAR || held->source == values[i].as.i) continue;
    const stitch__xla_field *field = &fields->items[i];
    STITCH__TRY(blame(field, store_scalar(field, &values[i], held, error), error));
  }
  return STITCH_OK;
}
