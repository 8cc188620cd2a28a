/* The attributes of a manifest. */
#include "xla/attrs.h"
#include "base/attr.h"
#include "base/json/literal.h"
#include "base/types.h"

#include <stdlib.h>

#define MEMBER stitch__node_member

static stitch_attr_type number_type(stitch_dtype dtype, bool is_array) {
  DLDataType type = stitch_dtype_to_dlpack(dtype);
  if (dtype == STITCH_PRED && !is_array) return STITCH_ATTR_BOOL;
  if (dtype == STITCH_F32 || dtype == STITCH_F64)
    return is_array ? STITCH_ATTR_FLOATS : STITCH_ATTR_FLOAT;
  if (dtype && (type.code == kDLInt || type.code == kDLUInt))
    return is_array ? STITCH_ATTR_INTS : STITCH_ATTR_INT;
  return 0;
}

static stitch_status read_type(stitch__node node, stitch__xla_field *field) {
  char text[16] = "";
  size_t length = 0;
  for (const char *at = json_string_value(node.json); at && *at && length + 1 < sizeof text; at++)
    if (*at != ' ' && *at != '\t') text[length++] = *at;
  bool is_array = length > 2 && !strcmp(text + length - 2, "[]");
  field->dtype = stitch__dtype_parse(text, is_array ? length - 2 : length);
  stitch_attr_type *type = &field->spec.value.type;
  *type = number_type(field->dtype, is_array);
  if (!strcmp(text, "string")) *type = STITCH_ATTR_STRING;
  if (!strcmp(text, "bytes")) *type = STITCH_ATTR_BYTES;
  STITCH__EXPECT(node, *type,
                 "bool, i8 to i64, u8 to u64, f32, f64, an array such as i64[], string or bytes");
  return STITCH_OK;
}

/* Encodes it once, so that one which does not fit is found now. */
static stitch_status take_default(stitch__node node, stitch__xla_field *field) {
  stitch_error *error = node.document->error;
  stitch_attr given, *value = &field->spec.value;
  stitch_attr_type type = value->type;
  STITCH__TRY(stitch__read_literal(node, &given));
  given.name = value->name;
  STITCH__TRY(stitch__attr_copy(node.arena, &given, value, error));
  stitch_status status = stitch__attr_convert(node.arena, value, type, error);
  if (status != STITCH_OK) stitch__prefix(error, "attribute \"%s\"", value->name);
  STITCH__TRY(status);
  field->spec.flags = 0;
  stitch__arena trial = {node.arena->allocator};
  status = stitch__xla_attrs_encode(&trial, &(stitch__xla_fields){field, 1}, value, &(xla_attrs){0},
                                    error);
  stitch__arena_free(&trial);
  return status;
}

static stitch_status read_fields(stitch__node node, int depth, stitch__xla_fields *fields);

static stitch_status read_field(stitch__node node, int depth, stitch__xla_field *field) {
  field->spec = (stitch_attr_spec){sizeof field->spec, .flags = STITCH_REQUIRED};
  STITCH__TRY(
      stitch__node_blame(node, stitch__check_name("attribute", node.key, node.document->error)));
  field->spec.value.name = stitch__arena_string(node.arena, node.key);
  if (!field->spec.value.name) return STITCH__NO_MEMORY(node.document->error);
  if (!json_is_object(node.json)) return read_type(node, field);

  STITCH__TRY(stitch__node_check_keys(node, STITCH_NAMES("type", "dict", "default", "doc"), 0));
  stitch__node type = MEMBER(node, "type"), dict = MEMBER(node, "dict"),
               initial = MEMBER(node, "default");
  if (!type.json == !dict.json)
    return STITCH__NODE_FAIL(node, "\"%s\": expected either \"type\" or \"dict\"", node.key);
  field->spec.value.type = STITCH_ATTR_DICT;
  STITCH__TRY(type.json ? read_type(type, field) : read_fields(dict, depth + 1, &field->members));
  STITCH__TRY(stitch__node_keep_string(MEMBER(node, "doc"), &field->spec.doc));
  return initial.json ? stitch__node_blame(initial, take_default(initial, field)) : STITCH_OK;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(((const stitch__xla_field *)a)->spec.value.name,
                ((const stitch__xla_field *)b)->spec.value.name);
}

static stitch_status read_fields(stitch__node node, int depth, stitch__xla_fields *fields) {
  STITCH__EXPECT(node, !node.json || json_is_object(node.json), "an object");
  if (depth > STITCH__MAX_ATTR_DEPTH)
    return STITCH__NODE_FAIL(node, "dictionaries nest deeper than the limit of %d",
                             STITCH__MAX_ATTR_DEPTH);
  fields->items = STITCH__ARENA_NEW(node.arena, stitch__xla_field, json_object_size(node.json));
  if (!fields->items) return STITCH__NO_MEMORY(node.document->error);
  const char *name;
  json_t *value;
  json_object_foreach(node.json, name, value) {
    STITCH__TRY(read_field(MEMBER(node, name), depth, &fields->items[fields->count++]));
  }
  qsort(fields->items, fields->count, sizeof *fields->items, compare_names);
  return STITCH_OK;
}

stitch_status stitch__xla_attrs_read(stitch__node node, uint64_t scalar_flags,
                                     stitch__xla_fields *out_fields, stitch_handler *descriptor) {
  STITCH__TRY(read_fields(node, 0, out_fields));
  const stitch_attr_spec **specs =
      STITCH__ARENA_NEW(node.arena, const stitch_attr_spec *, out_fields->count + 1);
  if (!specs) return STITCH__NO_MEMORY(node.document->error);
  for (size_t i = 0; i < out_fields->count; i++) {
    stitch_attr_spec *spec = &out_fields->items[i].spec;
    if (stitch__attr_type_is_scalar(spec->value.type)) spec->flags |= scalar_flags;
    specs[i] = spec;
  }
  descriptor->attrs = specs;
  return STITCH_OK;
}
