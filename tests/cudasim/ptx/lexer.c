/* Tokens and literals. */
#include "formats.h"
#include "parser.h"

#include <stdarg.h>

void reject(struct parser *p, const char *format, ...) {
  int length = snprintf(p->message, PTX_MESSAGE_SIZE, "PTX line %u: ", p->token.line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(p->message + length, PTX_MESSAGE_SIZE - length, format, arguments);
  va_end(arguments);
  longjmp(p->escape, 1);
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_word_character(char c) {
  return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '.';
}

static const char *skip_blanks(const char *at, uint32_t *line) {
  for (bool in_comment = false; *at; at++) {
    *line += *at == '\n';
    if (at[0] == (in_comment ? '*' : '/') && at[1] == (in_comment ? '/' : '*')) {
      in_comment = !in_comment;
      at++;
    } else if (!in_comment && at[0] == '/' && at[1] == '/') {
      at += strcspn(at, "\n") - 1;
    } else if (!in_comment && (unsigned char)*at > ' ') {
      break;
    }
  }
  return at;
}

static const char *token_end(const char *at) {
  if (*at == '"') {
    at += 1 + strcspn(at + 1, "\"\n");
    return at + (*at == '"');
  }
  if (*at != '%' && !is_word_character(*at)) return at + (*at != 0);
  /* Directives may touch, as in `.reg.b32`. In other words a dot joins. */
  bool is_directive = *at++ == '.';
  for (;; at++) {
    if (at[0] == ':' && at[1] == ':')
      at++;
    else if (!is_word_character(*at) || (is_directive && *at == '.'))
      return at;
  }
}

struct token advance(struct parser *p) {
  struct token left = p->token;
  p->token.text = skip_blanks(left.text + left.length, &p->token.line);
  p->token.length = token_end(p->token.text) - p->token.text;
  return left;
}

bool token_is(struct token token, const char *text) {
  return *token.text == *text && strlen(text) == token.length &&
         memcmp(token.text, text, token.length) == 0;
}

bool same_token(struct token a, struct token b) {
  return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

bool consume(struct parser *p, const char *text) {
  if (!token_is(p->token, text)) return false;
  advance(p);
  return true;
}

void expect(struct parser *p, const char *text) {
  if (!consume(p, text)) reject(p, "expected '%s', found '%.*s'", text, TOKEN_TEXT(p->token));
}

void skip_past(struct parser *p, const char *text) {
  while (p->token.length && !token_is(p->token, text))
    advance(p);
  expect(p, text);
}

void skip_line(struct parser *p) {
  for (uint32_t line = p->token.line; p->token.length && p->token.line == line;)
    advance(p);
}

void skip_braces(struct parser *p) {
  skip_past(p, "{");
  for (int depth = 1; depth; advance(p)) {
    if (!p->token.length) expect(p, "}");
    depth += token_is(p->token, "{") - token_is(p->token, "}");
  }
}

bool at_literal(const struct parser *p) {
  return is_digit(*p->token.text) || *p->token.text == '-' || token_is(p->token, "WARP_SZ");
}

static uint64_t parse_digits(struct parser *p, struct token word, unsigned skipped, int base) {
  char *end;
  uint64_t value = strtoull(word.text + skipped, &end, base);
  if (end == word.text || end + (*end == 'U') != word.text + word.length)
    reject(p, "expected a number, found '%.*s'", TOKEN_TEXT(word));
  return value;
}

/* Digits with a point among them, whatever the locale. */
static double parse_decimal(struct parser *p, struct token word) {
  double digits = 0, scale = 0;
  for (const char *at = word.text; at < word.text + word.length; at++) {
    if (*at != '.' && !is_digit(*at)) reject(p, "unsupported number '%.*s'", TOKEN_TEXT(word));
    scale = *at == '.' ? 1 : 10 * scale;
    if (*at != '.') digits = 10 * digits + (*at - '0');
  }
  return digits / scale;
}

uint64_t parse_literal(struct parser *p, struct type type) {
  if (consume(p, "WARP_SZ")) return PTX_WARP_SIZE;
  bool negative = consume(p, "-");
  struct token word = advance(p);
  int prefix = word.length > 2 && word.text[0] == '0' ? word.text[1] | 32 : 0;
  struct type written = {FLOAT, prefix == 'f' ? 32 : 64};
  uint64_t bits;
  if (prefix == 'f' || prefix == 'd') {
    bits = parse_digits(p, word, 2, 16);
  } else if (memchr(word.text, '.', word.length)) {
    bits = f64_bits(parse_decimal(p, word));
  } else {
    bits = parse_digits(p, word, 0, 0);
    if (type.kind == PREDICATE) return bits ? UINT64_MAX : 0;
    return negative ? -bits : bits;
  }
  if (negative) bits ^= sign_bit(written);
  if (!is_float(type) || type.bits == written.bits) return bits;
  return encode_float(type, decode_float(written, bits), NEAREST);
}

uint64_t parse_integer(struct parser *p) {
  return parse_literal(p, (struct type){UNSIGNED, 64});
}
