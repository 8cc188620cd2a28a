/* From text to a tree, by recursive descent. */
#include "base/expr.h"
#include "base/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* What a form allows beyond integer expressions. */
enum { FLOATS = 1 << 0, INDICES = 1 << 1, ELLIPSES = 1 << 2, LETTERS = 1 << 3, EVERYTHING = 15 };

static const struct {
  const char *noun;
  unsigned allows;
} forms[] = {[STITCH__SIZE_FORM] = {"size"},
             [STITCH__TYPE_FORM] = {"type"},
             [STITCH__DECLARED_FORM] = {"type", ELLIPSES | LETTERS},
             [STITCH__SHAPE_FORM] = {"shape"},
             [STITCH__RANGE_FORM] = {"range"},
             [STITCH__INDEX_FORM] = {"index", INDICES | ELLIPSES},
             [STITCH__STRIDED_FORM] = {"layout"},
             [STITCH__CONDITION_FORM] = {"condition"},
             [STITCH__ATTRIBUTE_FORM] = {"size", FLOATS},
             [STITCH__ANY_FORM] = {"text", EVERYTHING}};

/* The functions that give a tree give NULL after a failure, whose status is kept here. */
typedef struct parser {
  stitch__region *region;
  const char *at;
  unsigned allows;
  int terms, nesting;
  stitch__bind_fn *bind;
  void *user;
  stitch_status status;
  stitch_error *error;
} parser;

#define FAIL(p, code, ...) ((p)->status = STITCH__FAIL((p)->error, code, __VA_ARGS__), NULL)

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

static const char *skip_spaces(const char *text) {
  while (*text == ' ' || *text == '\t')
    text++;
  return text;
}

static char peek(parser *p) {
  p->at = skip_spaces(p->at);
  return *p->at;
}

static bool accept(parser *p, const char *token) {
  size_t length = 0;
  for (peek(p); token[length]; length++)
    if (p->at[length] != token[length]) return false;
  p->at += length;
  return true;
}

static void *unexpected(parser *p, const char *expected) {
  if (!peek(p)) return FAIL(p, STITCH_INVALID_ARGUMENT, "expected %s at the end", expected);
  return FAIL(p, STITCH_INVALID_ARGUMENT, "expected %s at \"%.20s\"", expected, p->at);
}

static bool expect(parser *p, const char *token) {
  return accept(p, token) || unexpected(p, token);
}

/* Every new tree passes through here. */
static stitch__expr *counted(parser *p, stitch__expr *expr) {
  if (!expr) return FAIL(p, STITCH_OUT_OF_MEMORY, "out of memory");
  if (++p->terms <= STITCH__MAX_TERMS) return expr;
  return FAIL(p, STITCH_OUT_OF_RANGE, "it is longer than the limit of %d terms", STITCH__MAX_TERMS);
}

static stitch__expr *new_term(parser *p, int kind, const stitch__expr *const *items, size_t count) {
  return counted(p, stitch__expr_new(p->region, kind, items, count));
}

static char *take_text(parser *p, size_t length) {
  char *text = STITCH__REGION_NEW(p->region, char, length + 1);
  p->at += length;
  return text ? memcpy(text, p->at - length, length) : NULL;
}

/* ---- Numbers and names ----------------------------------------------------------------------- */

static bool read_integer(parser *p, int64_t *out) {
  bool negative = peek(p) == '-';
  if (!is_digit(p->at[negative])) return unexpected(p, "a size or a dimension");
  for (*out = 0, p->at += negative; is_digit(*p->at); p->at++)
    if (__builtin_mul_overflow(*out, 10, out) ||
        __builtin_add_overflow(*out, negative ? '0' - *p->at : *p->at - '0', out)) {
      p->status = STITCH__FAIL(p->error, STITCH_OUT_OF_RANGE,
                               "a size is above the limit of %" PRId64, INT64_MAX);
      return false;
    }
  return true;
}

static size_t digits_at(const char *text) {
  size_t count = 0;
  while (is_digit(text[count]))
    count++;
  return count;
}

/* strtod wants the locale's decimal point, so the point is folded into the exponent. */
static const stitch__expr *read_float(parser *p, size_t whole) {
  enum { MOST_DIGITS = 64 };
  const char *point = p->at + whole, *end = point;
  size_t fraction = *point == '.' ? digits_at(++end) : 0;
  end += fraction;
  long exponent = 0;
  if ((*end | 0x20) == 'e' && is_digit(end[1 + (end[1] == '-' || end[1] == '+')]))
    exponent = strtol(end + 1, (char **)&end, 10);
  if (end - p->at > MOST_DIGITS || exponent < -9999 || exponent > 9999)
    return FAIL(p, STITCH_OUT_OF_RANGE, "a float has too many digits");
  char plain[MOST_DIGITS + 32];
  snprintf(plain, sizeof plain, "%.*s%.*se%ld", (int)whole, p->at, (int)fraction, point + 1,
           exponent - (long)fraction);
  stitch__expr *number = new_term(p, STITCH_TERM_FLOAT, NULL, 0);
  if (!number) return NULL;
  number->real = strtod(plain, NULL);
  number->text = take_text(p, (size_t)(end - p->at));
  if (!number->text) return counted(p, NULL);
  return isfinite(number->real) ? number : FAIL(p, STITCH_OUT_OF_RANGE, "a float is too large");
}

static const stitch__expr *read_number(parser *p) {
  size_t sign = *p->at == '-', whole = sign + digits_at(p->at + sign);
  if (p->allows & FLOATS && whole > sign && (p->at[whole] == '.' || (p->at[whole] | 0x20) == 'e'))
    return read_float(p, whole);
  int64_t number;
  return read_integer(p, &number) ? counted(p, stitch__expr_number(p->region, number)) : NULL;
}

static const stitch__expr *new_leaf(parser *p, stitch_term_kind kind, const char *name,
                                    int64_t axis) {
  stitch__expr *leaf = counted(p, stitch__expr_leaf(p->region, kind, name, 0, axis));
  if (leaf && p->bind) p->status = p->bind(p->user, leaf, p->error);
  return p->status == STITCH_OK ? leaf : NULL;
}

/* After the opening quote. A quote inside is doubled. */
static const char *read_quoted(parser *p) {
  size_t length = 0;
  while (p->at[length] && (p->at[length] != '\'' || p->at[length + 1] == '\''))
    length += p->at[length] == '\'' ? 2 : 1;
  char *name = take_text(p, length), *to = name;
  if (!name) return FAIL(p, STITCH_OUT_OF_MEMORY, "out of memory");
  for (const char *from = name; *from; from += *from == '\'' ? 2 : 1)
    *to++ = *from;
  *to = '\0';
  return expect(p, "'") ? name : NULL;
}

/* After "size(". */
static const stitch__expr *read_axis(parser *p) {
  bool is_quoted = accept(p, "'");
  if (!is_quoted && !is_letter(peek(p))) return unexpected(p, "the name of a value");
  const char *name = is_quoted ? read_quoted(p) : take_text(p, stitch__identifier_length(p->at));
  int64_t axis;
  if (p->status != STITCH_OK || !expect(p, ",") || !read_integer(p, &axis) || !expect(p, ")"))
    return NULL;
  return new_leaf(p, STITCH_TERM_AXIS, name, axis);
}

/* ---- Expressions ----------------------------------------------------------------------------- */

static const stitch__expr *read_chain(parser *p, stitch__precedence precedence);
static const stitch__expr *read_factor(parser *p);

static const stitch__expr *read_size(parser *p) {
  return read_chain(p, STITCH__SUM);
}

static const stitch__expr *combine(parser *p, int kind, const stitch__expr *left,
                                   const stitch__expr *right) {
  stitch__expr *expr =
      left && right ? new_term(p, kind, (const stitch__expr *[]){left, right}, 2) : NULL;
  if (!expr) return NULL;
  if (expr->has & STITCH__HAS_FLOAT) {
    const char *symbol = stitch__spellings[kind].symbol;
    if (!(p->allows & FLOATS))
      return FAIL(p, STITCH_INVALID_ARGUMENT, "%s gives a float, expected an integer%s", symbol,
                  kind == STITCH__DIVIDE ? "; // rounds down" : "");
    if (kind == STITCH__FLOOR_DIVIDE || kind == STITCH__REMAINDER || kind == STITCH__CEILING_DIVIDE)
      return FAIL(p, STITCH_INVALID_ARGUMENT, "%s takes integers", symbol);
    return expr;
  }
  int64_t folded;
  if (kind < STITCH__ADD || left->kind != STITCH_TERM_INT || right->kind != STITCH_TERM_INT ||
      stitch__apply(kind, left->number, right->number, &folded))
    return expr;
  *expr = (stitch__expr){STITCH_TERM_INT, STITCH__HAS_FOLDED, .number = folded};
  return expr;
}

/* The operator of that precedence that comes next, or 0. */
static int accept_operator(parser *p, stitch__precedence precedence) {
  char next = peek(p);
  if (!next || next == ',' || next == ':' || next == ']') return 0; /* as after most sizes */
  for (int kind = STITCH__EQUAL; kind < STITCH__OPERATORS_END; kind++)
    if (stitch__spellings[kind].precedence == precedence &&
        accept(p, stitch__spellings[kind].symbol))
      return kind;
  return 0;
}

static const stitch__expr *read_function(parser *p) {
  const char *start = p->at;
  int kind = accept_operator(p, STITCH__FUNCTION);
  if (!kind || !accept(p, "(")) {
    p->at = start;
    return unexpected(p, "size, min, max or cdiv");
  }
  const stitch__expr *left = read_size(p);
  const stitch__expr *right = left && expect(p, ",") ? read_size(p) : NULL;
  return right && expect(p, ")") ? combine(p, kind, left, right) : NULL;
}

static const stitch__expr *read_bracket(parser *p) {
  const stitch__expr *inner = expect(p, "(") ? read_size(p) : NULL;
  return inner && expect(p, ")") ? inner : NULL;
}

static const stitch__expr *read_negation(parser *p) {
  const stitch__expr *zero = expect(p, "-") ? counted(p, stitch__expr_number(p->region, 0)) : NULL;
  return zero ? combine(p, STITCH__SUBTRACT, zero, read_factor(p)) : NULL;
}

static const stitch__expr *read_nested(parser *p, const stitch__expr *(*read)(parser *p)) {
  if (++p->nesting > STITCH__MAX_NESTING)
    return FAIL(p, STITCH_OUT_OF_RANGE, "it nests deeper than the limit of %d",
                STITCH__MAX_NESTING);
  const stitch__expr *expr = read(p);
  p->nesting--;
  return expr;
}

static bool starts_call(const char *text, const char *name) {
  size_t length = stitch__identifier_length(text);
  return length && *skip_spaces(text + length) == '(' &&
         (!name || (length == strlen(name) && !strncmp(text, name, length)));
}

static bool starts_leaf(const char *text) {
  return is_letter(*text) && (!starts_call(text, NULL) || starts_call(text, "size"));
}

static const stitch__expr *read_factor(parser *p) {
  char next = peek(p);
  if (next == '(') return read_nested(p, read_bracket);
  if (next == '-' && !is_digit(p->at[1])) /* a mere sign is no level, so that printing adds none */
    return starts_leaf(p->at + 1) ? read_negation(p) : read_nested(p, read_negation);
  if (!is_letter(next)) return read_number(p);
  if (!starts_leaf(p->at)) return read_nested(p, read_function);
  if (starts_call(p->at, "size")) return accept(p, "size") && accept(p, "(") ? read_axis(p) : NULL;
  return new_leaf(p, STITCH_TERM_NAME, take_text(p, stitch__identifier_length(p->at)), 0);
}

static const stitch__expr *read_chain(parser *p, stitch__precedence precedence) {
  if (precedence == STITCH__FUNCTION) return read_factor(p);
  const stitch__expr *left = read_chain(p, precedence + 1);
  for (int kind; left && (kind = accept_operator(p, precedence));)
    left = combine(p, kind, left, read_chain(p, precedence + 1));
  return left;
}

/* ---- Forms ----------------------------------------------------------------------------------- */

/* A part of a range, which may be left out. */
static const stitch__expr *read_part(parser *p) {
  return strchr(":,]", peek(p)) ? new_term(p, STITCH_TERM_NONE, NULL, 0) : read_size(p);
}

static const stitch__expr *read_range(parser *p, const stitch__expr *start) {
  if (!start) return NULL;
  if (!accept(p, ":")) return unexpected(p, "a colon");
  const stitch__expr *stop = read_part(p);
  if (!stop) return NULL;
  const stitch__expr *step =
      p->allows & INDICES && accept(p, ":") ? read_part(p) : new_term(p, STITCH_TERM_NONE, NULL, 0);
  return step ? new_term(p, STITCH_TERM_RANGE, (const stitch__expr *[]){start, stop, step}, 3)
              : NULL;
}

static const stitch__expr *read_item(parser *p) {
  if (p->allows & ELLIPSES && accept(p, "...")) return new_term(p, STITCH_TERM_ELLIPSIS, NULL, 0);
  if (!(p->allows & INDICES)) return read_size(p);
  const char *start = p->at;
  if (accept(p, "None") && strchr(",]", peek(p))) return new_term(p, STITCH_TERM_NONE, NULL, 0);
  p->at = start;
  const stitch__expr *first = peek(p) == ':' ? read_part(p) : read_size(p);
  return first && peek(p) == ':' ? read_range(p, first) : first;
}

static stitch__expr *read_list(parser *p, size_t longest) {
  if (!expect(p, "[")) return NULL;
  const stitch__expr *items[STITCH__MAX_TERMS + 1];
  size_t count = 0;
  for (bool goes_on = peek(p) != ']'; goes_on; goes_on = accept(p, ",")) {
    if (count == longest)
      return FAIL(p, STITCH_OUT_OF_RANGE, "the rank is above the limit of %d", STITCH_MAX_RANK);
    items[count] = read_item(p);
    if (!items[count++]) return NULL;
  }
  if (!accept(p, "]")) return unexpected(p, "a comma or ]");
  stitch__expr *list = new_term(p, STITCH_TERM_LIST, items, count);
  if (list) list->text = "";
  return list;
}

static const stitch__expr *read_type(parser *p) {
  if (!is_letter(peek(p)) && !(p->allows & LETTERS)) return unexpected(p, "a dtype such as f32");
  size_t length = stitch__identifier_length(p->at);
  stitch_dtype dtype = length ? stitch__dtype_parse(p->at, length) : 0;
  bool is_open =
      p->allows & LETTERS && (!length || (length == 1 && *p->at >= 'A' && *p->at <= 'Z'));
  if (!dtype && !is_open)
    return FAIL(p, STITCH_INVALID_ARGUMENT, "the dtype is none of %s",
                stitch__dtypes_text(~0U).text);
  const char *written = take_text(p, length);
  if (!written) return counted(p, NULL);
  stitch__expr *type = read_list(p, STITCH_MAX_RANK + (p->allows & ELLIPSES ? 1 : 0));
  if (!type) return NULL;
  type->number = dtype;
  type->text = dtype ? stitch_dtype_name(dtype) : written;
  return type;
}

static const stitch__expr *read_strided(parser *p, const stitch__expr *shape) {
  const stitch__expr *strides = shape && expect(p, ":") ? read_list(p, STITCH_MAX_RANK) : NULL;
  if (!strides) return NULL;
  if (strides->count != shape->count)
    return FAIL(p, STITCH_INVALID_ARGUMENT, "it has %d sizes and %d strides", shape->count,
                strides->count);
  const stitch__expr *offset =
      accept(p, "+") ? read_size(p) : counted(p, stitch__expr_number(p->region, 0));
  return offset
             ? new_term(p, STITCH_TERM_STRIDED, (const stitch__expr *[]){shape, strides, offset}, 3)
             : NULL;
}

static const stitch__expr *read_comparison(parser *p, const stitch__expr *left) {
  if (!left) return NULL;
  int kind = accept_operator(p, STITCH__COMPARISON);
  return kind ? combine(p, kind, left, read_size(p)) : unexpected(p, "a comparison such as ==");
}

static const stitch__expr *read_any(parser *p) {
  size_t word = is_letter(peek(p)) ? stitch__identifier_length(p->at) : 0;
  bool is_list = *skip_spaces(p->at + word) == '[';
  if (is_list && word) {
    p->allows &= ~(unsigned)INDICES; /* in a type, None is a dimension */
    return read_type(p);
  }
  if (is_list) {
    const stitch__expr *list = read_list(p, SIZE_MAX);
    return list && peek(p) == ':' ? read_strided(p, list) : list;
  }
  const stitch__expr *first = *p->at == ':' ? read_part(p) : read_size(p);
  if (!first || !peek(p)) return first;
  return *p->at == ':' ? read_range(p, first) : read_comparison(p, first);
}

static const stitch__expr *read_form(parser *p, stitch__form form) {
  switch (form) {
  case STITCH__SIZE_FORM: return read_size(p);
  case STITCH__TYPE_FORM:
  case STITCH__DECLARED_FORM: return read_type(p);
  case STITCH__SHAPE_FORM: return read_list(p, STITCH_MAX_RANK);
  case STITCH__RANGE_FORM: return read_range(p, read_part(p));
  case STITCH__INDEX_FORM: return read_list(p, SIZE_MAX);
  case STITCH__STRIDED_FORM: return read_strided(p, read_list(p, STITCH_MAX_RANK));
  case STITCH__CONDITION_FORM: return read_comparison(p, read_size(p));
  case STITCH__ATTRIBUTE_FORM: return peek(p) == '[' ? read_list(p, SIZE_MAX) : read_size(p);
  default: return read_any(p);
  }
}

void stitch__blame_text(stitch__form form, const char *text, stitch_error *error) {
  stitch__prefix(error, "%s \"%.200s\"", forms[form].noun, text ? text : "");
}

stitch_status stitch__expr_parse(stitch__region *region, stitch__form form, const char *text,
                                 stitch__bind_fn *bind, void *user, const stitch__expr **out_expr,
                                 stitch_error *error) {
  parser p = {region, text ? text : "", forms[form].allows, 0, 0, bind, user, STITCH_OK, error};
  *out_expr = read_form(&p, form);
  if (*out_expr && peek(&p)) unexpected(&p, "the end");
  if (p.status != STITCH_OK) stitch__blame_text(form, text, error);
  return p.status;
}

static bool give_terms(const stitch__expr *expr, stitch_term_fn *take, void *user) {
  for (size_t i = 0; i < expr->count; i++)
    if (!give_terms(expr->items[i], take, user)) return false;
  if (expr->kind >= STITCH__EQUAL)
    return take(user, STITCH_TERM_OPERATOR, stitch__spellings[expr->kind].symbol, 0, expr->count);
  bool has_number = expr->kind == STITCH_TERM_INT || expr->kind == STITCH_TERM_AXIS;
  return take(user, expr->kind, expr->text ? expr->text : "", has_number ? expr->number : 0,
              expr->count);
}

stitch_status stitch_parse_terms(const char *text, stitch_term_fn *take, void *user,
                                 stitch_error *error) {
  STITCH__REQUIRE(text, error);
  STITCH__REQUIRE(take, error);
  stitch__region region = {&(const stitch_allocator){0}};
  const stitch__expr *expr;
  stitch_status status =
      stitch__expr_parse(&region, STITCH__ANY_FORM, text, NULL, NULL, &expr, error);
  if (status == STITCH_OK && !give_terms(expr, take, user))
    status = STITCH__FAIL(error, STITCH_FAILED, "the callback failed");
  stitch__region_free(&region);
  return status;
}
