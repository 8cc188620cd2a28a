/* Parses the text of types ("f32[batch,512]"), shapes ("[batch,-1]") and ranges ("1:batch"). */
#include "base/attr.h"
#include "base/types.h"
#include "program/builder.h"

#include <inttypes.h>

typedef struct parser {
  stitch_program *program;
  const char *at;
  stitch__extent extents[STITCH_MAX_RANK];
  size_t count;
  /* What was read, without its spaces and with the short name of its dtype. */
  char canonical[STITCH_MAX_RANK * (STITCH__MAX_NAME_BYTES + 1) + 32];
  size_t length;
  stitch_error *error;
} parser;

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (unsigned char)c >= 0x80;
}

size_t stitch__identifier_length(const char *text) {
  size_t length = 0;
  while (is_letter(text[length]) || (length && is_digit(text[length])))
    length++;
  return length;
}

static void start(parser *p, stitch_program *program, const char *text, stitch_error *error) {
  p->program = program;
  p->at = text ? text : "";
  p->count = p->length = 0;
  p->error = error;
}

static char peek(parser *p) {
  while (*p->at == ' ' || *p->at == '\t')
    p->at++;
  return *p->at;
}

static void emit(parser *p, const char *text, size_t length) {
  memcpy(p->canonical + p->length, text, length);
  p->length += length;
}

static bool accept(parser *p, char c) {
  if (peek(p) != c) return false;
  emit(p, p->at++, 1);
  return true;
}

static stitch_status unexpected(parser *p, const char *expected) {
  if (!peek(p))
    return STITCH__FAIL(p->error, STITCH_INVALID_ARGUMENT, "expected %s at the end", expected);
  return STITCH__FAIL(p->error, STITCH_INVALID_ARGUMENT, "expected %s at \"%.20s\"", expected,
                      p->at);
}

static stitch_status read_number(parser *p, stitch__extent *out) {
  bool negative = *p->at == '-';
  if (!is_digit(p->at[negative])) return unexpected(p, "a size or a dimension");
  int64_t size = 0;
  for (p->at += negative; is_digit(*p->at); p->at++) {
    size = size * 10 + (*p->at - '0');
    if ((uint64_t)size > STITCH__MAX_BYTES)
      return STITCH__FAIL(p->error, STITCH_OUT_OF_RANGE, "a size is above the limit of %" PRIu64,
                          STITCH__MAX_BYTES);
  }
  *out = (stitch__extent){negative ? -size : size, STITCH__NONE};
  char digits[24];
  emit(p, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, out->size));
  return STITCH_OK;
}

static stitch_status read_extent(parser *p) {
  if (p->count == STITCH_MAX_RANK)
    return STITCH__FAIL(p->error, STITCH_OUT_OF_RANGE, "the rank is above the limit of %d",
                        STITCH_MAX_RANK);
  stitch__extent *extent = &p->extents[p->count++];
  if (!is_letter(peek(p))) return read_number(p, extent);
  size_t length = stitch__identifier_length(p->at);
  char name[STITCH__MAX_NAME_BYTES + 2];
  snprintf(name, sizeof name, "%.*s", (int)STITCH__MIN(length, sizeof name), p->at);
  STITCH__TRY(
      stitch__names_lookup(&p->program->dim_names, "dimension", name, &extent->dim, p->error));
  extent->size = p->program->dims.items[extent->dim].bound;
  emit(p, name, length);
  p->at += length;
  return STITCH_OK;
}

static stitch_status read_shape(parser *p) {
  if (!accept(p, '[')) return unexpected(p, "[");
  if (accept(p, ']')) return STITCH_OK;
  do
    STITCH__TRY(read_extent(p));
  while (accept(p, ','));
  return accept(p, ']') ? STITCH_OK : unexpected(p, "a comma or ]");
}

static stitch_status read_type(parser *p, stitch_type *out_type) {
  if (!is_letter(peek(p))) return unexpected(p, "a dtype such as f32");
  size_t length = stitch__identifier_length(p->at);
  out_type->dtype = stitch__dtype_parse(p->at, length);
  if (!out_type->dtype)
    return STITCH__FAIL(p->error, STITCH_INVALID_ARGUMENT, "the dtype is none of %s",
                        stitch__dtypes_text(~0U).text);
  p->at += length;
  emit(p, stitch_dtype_name(out_type->dtype), strlen(stitch_dtype_name(out_type->dtype)));
  STITCH__TRY(read_shape(p));
  out_type->rank = (int32_t)p->count;
  for (size_t axis = 0; axis < p->count; axis++)
    out_type->shape[axis] = p->extents[axis].size;
  return stitch__type_check(out_type, p->error);
}

static stitch_status read_reshape(parser *p) {
  STITCH__TRY(read_shape(p));
  bool inferred = false;
  for (size_t axis = 0; axis < p->count; axis++) {
    int64_t size = p->extents[axis].size;
    if (size < -1 || (size == -1 && inferred))
      return STITCH__FAIL(p->error, STITCH_INVALID_ARGUMENT,
                          "only one size may be negative, as -1");
    inferred |= size == -1;
  }
  return STITCH_OK;
}

static stitch_status read_range(parser *p) {
  p->extents[0] = (stitch__extent){0, STITCH__NONE};
  p->extents[1] = (stitch__extent){STITCH__TO_THE_END, STITCH__NONE};
  if (peek(p) != ':') STITCH__TRY(read_extent(p));
  if (!accept(p, ':')) return unexpected(p, "a colon");
  p->count = 1;
  if (peek(p)) STITCH__TRY(read_extent(p));
  p->count = 2;
  return STITCH_OK;
}

static stitch_status finish(parser *p, stitch_status status, const char *kind, const char *text,
                            stitch__value *value) {
  if (status == STITCH_OK && peek(p)) status = unexpected(p, "the end");
  if (status != STITCH_OK) {
    stitch__prefix(p->error, "%s \"%.200s\"", kind, text ? text : "");
    return status;
  }
  emit(p, "", 1);
  stitch__arena *arena = &p->program->arena;
  value->declared = stitch__arena_string(arena, p->canonical);
  value->extents = stitch__arena_copy(arena, p->extents, p->count, sizeof *p->extents);
  for (size_t i = 0; i < p->count; i++)
    value->dynamic |= p->extents[i].dim != STITCH__NONE;
  return value->declared && value->extents ? STITCH_OK : STITCH__NO_MEMORY(p->error);
}

stitch_status stitch__declare_type(stitch_program *program, stitch__value *value, const char *text,
                                   stitch_error *error) {
  parser p;
  start(&p, program, text, error);
  stitch_type type = {0};
  STITCH__TRY(finish(&p, read_type(&p, &type), "type", text, value));
  return stitch__set_value_type(program, value, &type, error);
}

stitch_status stitch__declare_shape(stitch_program *program, stitch__value *value, const char *text,
                                    stitch_error *error) {
  parser p;
  start(&p, program, text, error);
  STITCH__TRY(finish(&p, read_reshape(&p), "shape", text, value));
  value->rank = (uint8_t)p.count;
  return STITCH_OK;
}

stitch_status stitch__declare_range(stitch_program *program, stitch__value *value, const char *text,
                                    stitch_error *error) {
  parser p;
  start(&p, program, text, error);
  return finish(&p, read_range(&p), "range", text, value);
}
