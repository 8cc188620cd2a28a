/* Making, copying and comparing trees. */
#include "base/expr.h"

const struct stitch__spelling stitch__spellings[STITCH__OPERATORS_END] = {
    [STITCH__EQUAL] = {"==", STITCH__COMPARISON},
    [STITCH__NOT_EQUAL] = {"!=", STITCH__COMPARISON},
    [STITCH__AT_MOST] = {"<=", STITCH__COMPARISON},
    [STITCH__AT_LEAST] = {">=", STITCH__COMPARISON},
    [STITCH__LESS] = {"<", STITCH__COMPARISON},
    [STITCH__GREATER] = {">", STITCH__COMPARISON},
    [STITCH__ADD] = {"+", STITCH__SUM},
    [STITCH__SUBTRACT] = {"-", STITCH__SUM},
    [STITCH__MULTIPLY] = {"*", STITCH__PRODUCT},
    [STITCH__FLOOR_DIVIDE] = {"//", STITCH__PRODUCT},
    [STITCH__DIVIDE] = {"/", STITCH__PRODUCT},
    [STITCH__REMAINDER] = {"%", STITCH__PRODUCT},
    [STITCH__MINIMUM] = {"min", STITCH__FUNCTION},
    [STITCH__MAXIMUM] = {"max", STITCH__FUNCTION},
    [STITCH__CEILING_DIVIDE] = {"cdiv", STITCH__FUNCTION},
    [STITCH__POWER] = {"pow", STITCH__FUNCTION},
};

static stitch__expr *allocate(stitch__region *region, size_t count) {
  return stitch__region_allocate(region, 1, sizeof(stitch__expr) + count * sizeof(stitch__expr *));
}

static bool add_item(stitch__expr *expr, const stitch__expr *item) {
  if (!item) return false;
  expr->items[expr->count++] = item;
  expr->has |= item->has;
  return true;
}

stitch__expr *stitch__expr_new(stitch__region *region, int kind, const stitch__expr *const *items,
                               size_t count) {
  stitch__expr *expr = allocate(region, count);
  if (!expr) return NULL;
  expr->kind = (uint8_t)kind;
  if (kind == STITCH_TERM_FLOAT || kind == STITCH__DIVIDE || kind == STITCH__POWER)
    expr->has = STITCH__HAS_FLOAT;
  for (size_t i = 0; i < count; i++)
    if (!add_item(expr, items[i])) return NULL;
  return expr;
}

stitch__expr *stitch__expr_number(stitch__region *region, int64_t number) {
  stitch__expr *expr = stitch__expr_new(region, STITCH_TERM_INT, NULL, 0);
  if (expr) expr->number = number;
  return expr;
}

stitch__expr *stitch__expr_pair(stitch__region *region, int kind, const stitch__expr *left,
                                const stitch__expr *right) {
  return stitch__expr_new(region, kind, (const stitch__expr *[]){left, right}, 2);
}

stitch__expr *stitch__expr_leaf(stitch__region *region, stitch_term_kind kind, const char *name,
                                uint32_t index, int64_t axis) {
  stitch__expr *leaf = name ? stitch__expr_new(region, kind, NULL, 0) : NULL;
  if (!leaf) return NULL;
  leaf->has = STITCH__HAS_NAME;
  leaf->text = name;
  leaf->index = index;
  leaf->number = axis;
  return leaf;
}

static bool is_named(const stitch__expr *expr) {
  return expr->kind == STITCH_TERM_NAME || expr->kind == STITCH_TERM_AXIS;
}

const stitch__expr *stitch__expr_copy(stitch__region *region, const stitch__expr *expr,
                                      stitch__replace_fn *replace, void *user) {
  if (replace && is_named(expr)) return replace(user, expr);
  stitch__expr *copy = allocate(region, expr->count);
  if (!copy) return NULL;
  *copy = *expr;
  copy->count = 0;
  copy->printed = NULL;
  if (replace) copy->has &= STITCH__HAS_FLOAT;
  if (expr->kind == STITCH_TERM_FLOAT) {
    copy->text = stitch__region_string(region, expr->text);
    if (!copy->text) return NULL;
  }
  for (size_t i = 0; i < expr->count; i++)
    if (!add_item(copy, stitch__expr_copy(region, expr->items[i], replace, user))) return NULL;
  return copy;
}

void stitch__expr_leaves(const stitch__expr *expr,
                         void (*callback)(void *, const stitch__expr *leaf), void *user) {
  if (!expr || !(expr->has & STITCH__HAS_NAME)) return;
  if (is_named(expr)) callback(user, expr);
  for (size_t i = 0; i < expr->count; i++)
    stitch__expr_leaves(expr->items[i], callback, user);
}

bool stitch__expr_equal(const stitch__expr *a, const stitch__expr *b) {
  if (a == b) return true;
  if (a->kind != b->kind || a->index != b->index || a->number != b->number) return false;
  for (size_t i = 0; i < a->count; i++)
    if (!stitch__expr_equal(a->items[i], b->items[i])) return false;
  return true;
}

/* A constant counts too, with no name. */
static bool find_linear(const stitch__expr *expr, stitch__linear *out) {
  if (expr->kind == STITCH_TERM_INT || expr->kind == STITCH_TERM_NAME) {
    *out = expr->kind == STITCH_TERM_INT ? (stitch__linear){NULL, 0, expr->number}
                                         : (stitch__linear){expr, 1, 0};
    return true;
  }
  stitch__linear a, b;
  if (expr->kind < STITCH__ADD || expr->kind > STITCH__MULTIPLY ||
      !find_linear(expr->items[0], &a) || !find_linear(expr->items[1], &b))
    return false;
  if (a.name && b.name && (expr->kind == STITCH__MULTIPLY || a.name->index != b.name->index))
    return false;
  if (expr->kind == STITCH__MULTIPLY) { /* the constant scales the other's factor too */
    stitch__linear *constant = a.name ? &b : &a;
    constant->factor = constant->offset;
  }
  out->name = a.name ? a.name : b.name;
  return !stitch__apply(expr->kind, a.factor, b.factor, &out->factor) &&
         !stitch__apply(expr->kind, a.offset, b.offset, &out->offset);
}

bool stitch__expr_linear(const stitch__expr *expr, stitch__linear *out_linear) {
  return find_linear(expr, out_linear) && out_linear->factor;
}

bool stitch__linear_solve(const stitch__linear *linear, int64_t size, int64_t *out_name) {
  int64_t scaled;
  return !stitch__apply(STITCH__SUBTRACT, size, linear->offset, &scaled) &&
         !stitch__apply(STITCH__FLOOR_DIVIDE, scaled, linear->factor, out_name) &&
         scaled % linear->factor == 0;
}
