#include "adapters/xla/encode.h"
#include "base/types.h"

typedef struct scalar {
  xla_scalar encoded;
  int64_t value;  /* has room for any dtype */
  int64_t source; /* the bits that it was made from */
} scalar;

static stitch_status store_scalar(const stitch__manifest_attr *decl, const stitch_attr *attr,
                                  scalar *to, stitch_error *error) {
  STITCH__TRY(stitch__narrow(decl->dtype, attr, 0, &to->value, error));
  to->source = attr->as.i;
  return STITCH_OK;
}

static stitch_status encode_scalar(stitch__region *region, const stitch__manifest_attr *decl,
                                   const stitch_attr *attr, void **out_value, stitch_error *error) {
  scalar *made = *out_value = STITCH__REGION_NEW(region, scalar, 1);
  if (!made) return STITCH__NO_MEMORY(error);
  made->encoded = (xla_scalar){xla_dtype_from_stitch(decl->dtype), &made->value};
  return store_scalar(decl, attr, made, error);
}

static stitch_status encode_array(stitch__region *region, const stitch__manifest_attr *decl,
                                  const stitch_attr *attr, void **out_value, stitch_error *error) {
  size_t item_bytes = stitch__dtype_bytes(decl->dtype);
  xla_array *array = *out_value = STITCH__REGION_NEW(region, xla_array, 1);
  char *items = stitch__region_allocate(region, attr->count, item_bytes);
  if (!array || !items) return STITCH__NO_MEMORY(error);
  *array = (xla_array){xla_dtype_from_stitch(decl->dtype), attr->count, items};
  for (size_t i = 0; i < attr->count; i++, items += item_bytes)
    STITCH__TRY(stitch__narrow(decl->dtype, attr, i, items, error));
  return STITCH_OK;
}

static stitch_status encode_string(stitch__region *region, const stitch_attr *attr,
                                   void **out_value, stitch_error *error) {
  xla_span *span = *out_value = STITCH__REGION_NEW(region, xla_span, 1);
  char *copy = STITCH__REGION_NEW(region, char, attr->count + 1);
  if (!span || !copy) return STITCH__NO_MEMORY(error);
  *span = (xla_span){memcpy(copy, attr->as.bytes, attr->count), attr->count};
  return STITCH_OK;
}

static stitch_status encode_dict(stitch__region *region, const stitch__manifest_attr *decl,
                                 const stitch_attr *attr, void **out_value, stitch_error *error) {
  xla_attrs *dict = *out_value = STITCH__REGION_NEW(region, xla_attrs, 1);
  stitch_attr *values = STITCH__REGION_NEW(region, stitch_attr, decl->members.count);
  if (!dict || !values) return STITCH__NO_MEMORY(error);
  STITCH__TRY(stitch__match_members(region, &decl->members, attr, values, error));
  return stitch__xla_attrs_encode(region, &decl->members, values, dict, error);
}

static stitch_status encode(stitch__region *region, const stitch__manifest_attr *decl,
                            const stitch_attr *attr, int32_t *out_kind, void **out_value,
                            stitch_error *error) {
  switch (attr->type) {
  case STITCH_ATTR_STRING:
  case STITCH_ATTR_BYTES:
    *out_kind = XLA_ATTR_STRING;
    return encode_string(region, attr, out_value, error);
  case STITCH_ATTR_INTS:
  case STITCH_ATTR_FLOATS:
    *out_kind = XLA_ATTR_ARRAY;
    return encode_array(region, decl, attr, out_value, error);
  case STITCH_ATTR_DICT:
    *out_kind = XLA_ATTR_DICT;
    return encode_dict(region, decl, attr, out_value, error);
  default: *out_kind = XLA_ATTR_SCALAR; return encode_scalar(region, decl, attr, out_value, error);
  }
}

static stitch_status name_attr(const stitch__manifest_attr *decl, stitch_status status,
                               stitch_error *error) {
  if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", decl->spec.value.name);
  return status;
}

stitch_status stitch__xla_attrs_encode(stitch__region *region,
                                       const stitch__manifest_attrs *declared,
                                       const stitch_attr *values, xla_attrs *out_attrs,
                                       stitch_error *error) {
  size_t count = declared->count;
  xla_attrs attrs = {sizeof attrs, .count = (int64_t)count};
  attrs.kinds = STITCH__REGION_NEW(region, int32_t, count);
  attrs.names = STITCH__REGION_NEW(region, xla_span *, count);
  attrs.values = STITCH__REGION_NEW(region, void *, count);
  xla_span *names = STITCH__REGION_NEW(region, xla_span, count);
  if (!attrs.kinds || !attrs.names || !attrs.values || !names) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < count; i++) {
    const stitch__manifest_attr *decl = &declared->items[i];
    names[i] = (xla_span){decl->spec.value.name, strlen(decl->spec.value.name)};
    attrs.names[i] = &names[i];
    STITCH__TRY(name_attr(
        decl, encode(region, decl, &values[i], &attrs.kinds[i], &attrs.values[i], error), error));
  }
  *out_attrs = attrs;
  return STITCH_OK;
}

stitch_status stitch__xla_attrs_refresh(const stitch__manifest_attrs *declared,
                                        const stitch_attr *values, xla_attrs *attrs,
                                        stitch_error *error) {
  for (size_t i = 0; i < declared->count; i++) {
    scalar *held = attrs->values[i];
    if (attrs->kinds[i] != XLA_ATTR_SCALAR || held->source == values[i].as.i) continue;
    const stitch__manifest_attr *decl = &declared->items[i];
    STITCH__TRY(name_attr(decl, store_scalar(decl, &values[i], held, error), error));
  }
  return STITCH_OK;
}
