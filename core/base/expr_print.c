/* From a tree to its text, with no spaces and no more brackets than it needs. */
#include "base/expr.h"

#include <stdlib.h>

/* As with snprintf, `length` goes on counting past the capacity. */
typedef struct printer {
  char *text;
  size_t capacity, length;
} printer;

static void put_char(printer *p, char c) {
  if (p->length < p->capacity) p->text[p->length] = c;
  p->length++;
}

static void put(printer *p, const char *text) {
  while (*text)
    put_char(p, *text++);
}

static void put_number(printer *p, int64_t number) {
  if (number < 0) put_char(p, '-');
  if (number / 10) put_number(p, llabs(number / 10));
  put_char(p, (char)('0' + llabs(number % 10)));
}

static void put_axis(printer *p, const stitch__expr *axis) {
  const char *quote = axis->text[stitch__identifier_length(axis->text)] || !*axis->text ? "'" : "";
  put(p, "size(");
  put(p, quote);
  for (const char *at = axis->text; *at; at++) {
    if (*at == '\'') put_char(p, '\'');
    put_char(p, *at);
  }
  put(p, quote);
  put_char(p, ',');
  put_number(p, axis->number);
  put_char(p, ')');
}

static void print(printer *p, const stitch__expr *expr, stitch__precedence least);

static void put_list(printer *p, const stitch__expr *list, const char *brackets) {
  put_char(p, brackets[0]);
  for (size_t i = 0; i < list->count; i++) {
    if (i) put_char(p, ',');
    print(p, list->items[i], STITCH__SUM);
  }
  put_char(p, brackets[1]);
}

static void put_range(printer *p, const stitch__expr *range) {
  for (size_t i = 0; i < range->count; i++) {
    bool is_given = range->items[i]->kind != STITCH_TERM_NONE;
    if (i == 1 || (i == 2 && is_given)) put_char(p, ':');
    if (is_given) print(p, range->items[i], STITCH__SUM);
  }
}

static bool is_zero(const stitch__expr *expr) {
  return expr->kind == STITCH_TERM_INT && !expr->number;
}

static void put_strided(printer *p, const stitch__expr *strided) {
  put_list(p, strided->items[0], "[]");
  put_char(p, ':');
  put_list(p, strided->items[1], "[]");
  if (is_zero(strided->items[2])) return;
  put_char(p, '+');
  print(p, strided->items[2], STITCH__SUM);
}

static void put_operation(printer *p, const stitch__expr *expr, stitch__precedence least) {
  struct stitch__spelling spelling = stitch__spellings[expr->kind];
  const stitch__expr *left = expr->items[0], *right = expr->items[1];
  if (spelling.precedence == STITCH__FUNCTION) {
    put(p, spelling.symbol);
    put_list(p, expr, "()");
  } else if (expr->kind == STITCH__SUBTRACT && is_zero(left) && !right->count &&
             right->has & STITCH__HAS_NAME) {
    put_char(p, '-');
    print(p, right, least);
  } else {
    if (spelling.precedence < least) put_char(p, '(');
    print(p, left, spelling.precedence);
    put(p, spelling.symbol);
    print(p, right, spelling.precedence + 1);
    if (spelling.precedence < least) put_char(p, ')');
  }
}

/* An operation that binds more loosely than `least` gets brackets. */
static void print(printer *p, const stitch__expr *expr, stitch__precedence least) {
  switch (expr->kind) {
  case STITCH_TERM_INT: put_number(p, expr->number); break;
  case STITCH_TERM_FLOAT:
  case STITCH_TERM_NAME: put(p, expr->text); break;
  case STITCH_TERM_AXIS: put_axis(p, expr); break;
  case STITCH_TERM_LIST:
    put(p, expr->text);
    put_list(p, expr, "[]");
    break;
  case STITCH_TERM_RANGE: put_range(p, expr); break;
  case STITCH_TERM_NONE: put(p, "None"); break;
  case STITCH_TERM_ELLIPSIS: put(p, "..."); break;
  case STITCH_TERM_STRIDED: put_strided(p, expr); break;
  default: put_operation(p, expr, least);
  }
}

/* The bytes that the text needs, with its terminator. */
static size_t print_into(char *text, size_t capacity, const stitch__expr *expr) {
  printer p = {.capacity = capacity};
  p.text = text;
  print(&p, expr, STITCH__COMPARISON);
  put_char(&p, '\0');
  return p.length;
}

const char *stitch__expr_print(stitch__region *region, const stitch__expr *expr) {
  if (!expr) return NULL;
  stitch__text usual;
  size_t bytes = print_into(usual.text, sizeof usual.text, expr);
  if (bytes <= sizeof usual.text) return stitch__region_string(region, usual.text);
  char *text = STITCH__REGION_NEW(region, char, bytes);
  if (text) print_into(text, bytes, expr);
  return text;
}

stitch__text stitch__expr_text(const stitch__expr *expr) {
  stitch__text text;
  if (print_into(text.text, sizeof text.text, expr) > sizeof text.text)
    memcpy(text.text + sizeof text.text - sizeof "...", "...", sizeof "...");
  return text;
}
