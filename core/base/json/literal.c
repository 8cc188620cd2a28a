#include "base/json/literal.h"
#include "base/attr.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char hex_digits[] = "0123456789abcdef";

/* JSON has no such numbers. Any other NaN is "nan:" and its 16 hex digits. */
static const struct {
  const char *name;
  uint64_t bits;
} named_floats[] = {{"inf", 0x7ff0000000000000U},
                    {"-inf", 0xfff0000000000000U},
                    {"nan", 0x7ff8000000000000U},
                    {"-nan", 0xfff8000000000000U}};

/* ---- Reading --------------------------------------------------------------------------------- */

static bool is_hex(const char *text) {
  return !text[strspn(text, "0123456789abcdefABCDEF")];
}

static unsigned hex_value(char digit) {
  return (unsigned)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
}

static bool parse_named_float(const char *name, double *out_number) {
  uint64_t bits = 0;
  for (size_t i = 0; i < STITCH__COUNT(named_floats); i++)
    if (!strcmp(name, named_floats[i].name)) bits = named_floats[i].bits;
  bool has_bits = !strncmp(name, "nan:", 4) && strlen(name + 4) == 16 && is_hex(name + 4);
  if (has_bits) bits = strtoull(name + 4, NULL, 16);
  memcpy(out_number, &bits, sizeof bits);
  return has_bits ? isnan(*out_number) : bits != 0;
}

static stitch_status read_float(stitch__node node, double *out_number) {
  *out_number = json_number_value(node.json);
  STITCH__EXPECT(node,
                 json_is_number(node.json) ||
                     (json_is_string(node.json) &&
                      parse_named_float(json_string_value(node.json), out_number)),
                 "a number, \"inf\", \"-inf\" or \"nan\"");
  return STITCH_OK;
}

static stitch_status read_bytes(stitch__node node, stitch_attr *attr) {
  const char *digits = json_string_value(node.json);
  size_t length = json_string_length(node.json);
  STITCH__EXPECT(node, digits && length % 2 == 0 && is_hex(digits), "two hex digits for each byte");
  attr->count = length / 2;
  uint8_t *bytes = STITCH__ARENA_NEW(node.arena, uint8_t, attr->count);
  if (!bytes) return STITCH__NO_MEMORY(node.document->error);
  for (size_t i = 0; i < attr->count; i++)
    bytes[i] = (uint8_t)(hex_value(digits[2 * i]) << 4 | hex_value(digits[2 * i + 1]));
  attr->as.bytes = bytes;
  return STITCH_OK;
}

static stitch_status read_numbers(stitch__node node, stitch_attr *attr) {
  STITCH__EXPECT(node, json_is_array(node.json), "a list of numbers");
  attr->count = json_array_size(node.json);
  void *items = STITCH__ARENA_NEW(node.arena, int64_t, attr->count);
  if (!items) return STITCH__NO_MEMORY(node.document->error);
  attr->as.bytes = items;
  for (size_t i = 0; i < attr->count; i++) {
    stitch__node item = stitch__node_item(node, i);
    STITCH__TRY(attr->type == STITCH_ATTR_FLOATS
                    ? read_float(item, (double *)items + i)
                    : stitch__node_integer(item, INT64_MIN, INT64_MAX, (int64_t *)items + i));
  }
  return STITCH_OK;
}

static stitch_status read_payload(stitch__node node, stitch_attr *attr) {
  switch (attr->type) {
  case STITCH_ATTR_BOOL:
    STITCH__EXPECT(node, json_is_boolean(node.json), "true or false");
    attr->as.i = json_is_true(node.json);
    return STITCH_OK;
  case STITCH_ATTR_INT: return stitch__node_integer(node, INT64_MIN, INT64_MAX, &attr->as.i);
  case STITCH_ATTR_FLOAT: return read_float(node, &attr->as.f);
  case STITCH_ATTR_BYTES: return read_bytes(node, attr);
  case STITCH_ATTR_INTS:
  case STITCH_ATTR_FLOATS: return read_numbers(node, attr);
  case STITCH_ATTR_DICT:
    attr->count = json_object_size(node.json);
    return stitch__read_literals(node, &attr->as.items);
  default: return stitch__node_string(node, &attr->as.s);
  }
}

static stitch_attr_type bare_type(const json_t *json) {
  if (json_is_boolean(json)) return STITCH_ATTR_BOOL;
  if (json_is_integer(json)) return STITCH_ATTR_INT;
  if (json_is_real(json)) return STITCH_ATTR_FLOAT;
  if (json_is_string(json)) return STITCH_ATTR_STRING;
  for (size_t i = 0; i < json_array_size(json); i++)
    if (!json_is_integer(json_array_get(json, i))) return STITCH_ATTR_FLOATS;
  return STITCH_ATTR_INTS;
}

stitch_status stitch__read_literal(stitch__node node, stitch_attr *out_attr) {
  STITCH__EXPECT(node, !json_is_null(node.json), "a value");
  *out_attr = (stitch_attr){node.key, bare_type(node.json)};
  if (!json_is_object(node.json)) return read_payload(node, out_attr);

  STITCH__EXPECT(node, json_object_size(node.json) == 1,
                 "one key that names the type, as in {\"dict\": {...}}");
  const char *type_names[STITCH_ATTR_SIZE + 1] = {0};
  const char *key = json_object_iter_key(json_object_iter(node.json));
  for (stitch_attr_type type = STITCH_ATTR_BOOL; type <= STITCH_ATTR_SIZE; type++) {
    type_names[type - 1] = stitch__attr_type_name(type);
    if (!strcmp(key, type_names[type - 1])) out_attr->type = type;
  }
  STITCH__TRY(stitch__node_check_keys(node, type_names, 0));
  stitch__node payload = stitch__node_member(node, key);
  payload.key = node.key;
  return read_payload(payload, out_attr);
}

stitch_status stitch__read_literals(stitch__node node, const stitch_attr **out_attrs) {
  STITCH__EXPECT(node, !node.json || json_is_object(node.json), "an object");
  stitch_attr *attr = STITCH__ARENA_NEW(node.arena, stitch_attr, json_object_size(node.json) + 1);
  if (!attr) return STITCH__NO_MEMORY(node.document->error);
  *out_attrs = attr;
  const char *key;
  json_t *value;
  json_object_foreach(node.json, key, value) {
    STITCH__TRY(stitch__read_literal(stitch__node_member(node, key), attr++));
  }
  return STITCH_OK;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static void write_named_float(stitch__output *output, double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  char spelt[32];
  snprintf(spelt, sizeof spelt, "nan:%016" PRIx64, bits);
  const char *name = spelt;
  for (size_t i = 0; i < STITCH__COUNT(named_floats); i++)
    if (bits == named_floats[i].bits) name = named_floats[i].name;
  stitch__put_string(output, name);
}

/* The fewest digits from 15 on that give the number back, with a point in every locale. */
static void write_float(stitch__output *output, double number) {
  char text[64];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, number);
    if (strtod(text, NULL) == number) break;
  }
  size_t whole = strspn(text, "-0123456789");
  const char *rest = text + whole;
  stitch__put_bytes(output, text, whole);
  if (*rest != 'e') stitch__put(output, *rest ? "." : ".0");
  stitch__put(output, rest + strcspn(rest, "0123456789e"));
}

static void write_number(stitch__output *output, double number) {
  (isfinite(number) ? write_float : write_named_float)(output, number);
}

static void write_bytes(stitch__output *output, const uint8_t *bytes, size_t count) {
  stitch__put(output, "\"");
  for (size_t i = 0; i < count; i++)
    stitch__put_bytes(output, (char[]){hex_digits[bytes[i] >> 4], hex_digits[bytes[i] & 15]}, 2);
  stitch__put(output, "\"");
}

static void write_items(stitch__output *output, const stitch_attr *attr) {
  stitch__open(output, attr->type == STITCH_ATTR_DICT ? "{" : "[");
  for (size_t i = 0; i < attr->count; i++) {
    if (attr->type == STITCH_ATTR_DICT) {
      stitch__write_literal(output, &attr->as.items[i]);
      continue;
    }
    stitch__put_item(output);
    if (attr->type == STITCH_ATTR_INTS)
      stitch__put_integer(output, attr->as.ints[i]);
    else
      write_number(output, attr->as.floats[i]);
  }
  stitch__close(output, attr->type == STITCH_ATTR_DICT ? "}" : "]");
}

void stitch__write_literal(stitch__output *output, const stitch_attr *attr) {
  stitch__put_key(output, attr->name);
  stitch__open(output, "{");
  stitch__put_key(output, stitch__attr_type_name(attr->type));
  switch (attr->type) {
  case STITCH_ATTR_BOOL: stitch__put(output, attr->as.i ? "true" : "false"); break;
  case STITCH_ATTR_INT: stitch__put_integer(output, attr->as.i); break;
  case STITCH_ATTR_FLOAT: write_number(output, attr->as.f); break;
  case STITCH_ATTR_BYTES: write_bytes(output, attr->as.bytes, attr->count); break;
  case STITCH_ATTR_STRING:
  case STITCH_ATTR_PARAM:
  case STITCH_ATTR_SIZE: stitch__put_string(output, attr->as.s); break;
  default: write_items(output, attr); break;
  }
  stitch__close(output, "}");
}
