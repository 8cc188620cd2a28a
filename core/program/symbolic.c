#include "program/symbolic.h"
#include "base/status.h"

#include <math.h>

/* A longer size counts as unknown, so that a chain of steps costs the same at each. */
enum { MOST_TERMS = 32 };

const stitch__expr stitch__unknown = {STITCH_TERM_NONE, .printed = "?"};

static bool is_unknown(stitch__size size) {
  return size.expr == &stitch__unknown;
}

static stitch__size size_of_tree(const stitch__expr *expr) {
  return expr->kind == STITCH_TERM_INT ? STITCH__FIXED_SIZE(expr->number) : (stitch__size){expr};
}

static stitch__size made(stitch__algebra *algebra, const stitch__expr *expr) {
  algebra->failed |= !expr;
  return expr ? (stitch__size){expr} : STITCH__UNKNOWN_SIZE;
}

bool stitch__sizes_equal(stitch__size a, stitch__size b) {
  if (!a.expr || !b.expr) return a.expr == b.expr && a.number == b.number;
  return !is_unknown(a) && stitch__expr_equal(a.expr, b.expr);
}

/* ---- Intervals ------------------------------------------------------------------------------- */

/* Its ends are whole numbers that a double holds exactly, or infinite. */
typedef struct interval {
  double low, high;
} interval;

static interval widened(double low, double high) {
  const double exact = 0x1p52;
  return (interval){low >= -exact ? STITCH__MIN(low, exact) : -INFINITY,
                    high <= exact ? STITCH__MAX(high, -exact) : INFINITY};
}

static interval interval_of(stitch__size size);

static interval interval_of_operation(const stitch__expr *expr) {
  interval a = interval_of(size_of_tree(expr->items[0]));
  interval b = interval_of(size_of_tree(expr->items[1]));
  switch (expr->kind) {
  case STITCH__ADD: return widened(a.low + b.low, a.high + b.high);
  case STITCH__SUBTRACT: return widened(a.low - b.high, a.high - b.low);
  case STITCH__MINIMUM: return widened(STITCH__MIN(a.low, b.low), STITCH__MIN(a.high, b.high));
  case STITCH__MAXIMUM: return widened(STITCH__MAX(a.low, b.low), STITCH__MAX(a.high, b.high));
  }
  if (a.low < 0 || b.low < 0) return (interval){-INFINITY, INFINITY};
  double least_divisor = STITCH__MAX(b.low, 1);
  switch (expr->kind) {
  case STITCH__MULTIPLY: return widened(a.low * b.low, a.high * b.high);
  case STITCH__FLOOR_DIVIDE: return widened(0, floor(a.high / least_divisor));
  case STITCH__CEILING_DIVIDE: return widened(0, ceil(a.high / least_divisor));
  default: return widened(0, STITCH__MAX(b.high - 1, 0));
  }
}

static interval interval_of(stitch__size size) {
  if (!size.expr) return widened((double)size.number, (double)size.number);
  if (size.expr->kind == STITCH_TERM_NAME) return (interval){0, (double)size.expr->number};
  if (size.expr->kind == STITCH_TERM_AXIS) return (interval){0, (double)STITCH__MAX_BYTES};
  return is_unknown(size) ? (interval){-INFINITY, INFINITY} : interval_of_operation(size.expr);
}

bool stitch__size_at_least(stitch__size size, int64_t least) {
  return interval_of(size).low >= (double)least;
}

bool stitch__size_at_most(stitch__size size, int64_t most) {
  return interval_of(size).high <= (double)most;
}

/* ---- Operations ------------------------------------------------------------------------------ */

static int terms_in(const stitch__expr *expr) {
  return expr && expr->count ? 1 + terms_in(expr->items[0]) + terms_in(expr->items[1]) : 1;
}

static const stitch__expr *tree_of(stitch__algebra *algebra, stitch__size size) {
  return size.expr ? size.expr : stitch__expr_number(algebra->region, size.number);
}

/* With no simplification. */
static stitch__size join(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b) {
  if (is_unknown(a) || is_unknown(b) || terms_in(a.expr) + terms_in(b.expr) >= MOST_TERMS)
    return STITCH__UNKNOWN_SIZE;
  int64_t number;
  if (!a.expr && !b.expr)
    return stitch__apply(kind, a.number, b.number, &number) ? STITCH__UNKNOWN_SIZE
                                                            : STITCH__FIXED_SIZE(number);
  return made(algebra,
              stitch__expr_pair(algebra->region, kind, tree_of(algebra, a), tree_of(algebra, b)));
}

/* Takes the constant out of a sum, and gives it. */
static stitch__size take_offset(stitch__size *size) {
  const stitch__expr *expr = size->expr;
  stitch__size offset = STITCH__FIXED_SIZE(expr ? 0 : size->number);
  if (!expr) size->number = 0;
  if (!expr || (expr->kind != STITCH__ADD && expr->kind != STITCH__SUBTRACT) ||
      expr->items[1]->kind != STITCH_TERM_INT || expr->items[1]->number < 0)
    return offset;
  *size = size_of_tree(expr->items[0]);
  return STITCH__FIXED_SIZE(expr->items[1]->number * (expr->kind == STITCH__ADD ? 1 : -1));
}

static stitch__size add(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b) {
  stitch__size offset = join(algebra, kind, take_offset(&a), take_offset(&b));
  if (kind == STITCH__SUBTRACT && stitch__sizes_equal(a, b)) return offset;
  if (kind == STITCH__SUBTRACT && !a.expr) return join(algebra, kind, offset, b);
  stitch__size rest = !b.expr ? a : !a.expr ? b : join(algebra, kind, a, b);
  if (stitch__size_is(offset, 0)) return rest;
  if (offset.number >= 0 || offset.number == INT64_MIN)
    return join(algebra, STITCH__ADD, rest, offset);
  return join(algebra, STITCH__SUBTRACT, rest, STITCH__FIXED_SIZE(-offset.number));
}

/* Takes the constant out of a product, where it stands first, and gives it. */
static stitch__size take_factor(stitch__size *size) {
  const stitch__expr *expr = size->expr;
  stitch__size factor = STITCH__FIXED_SIZE(expr ? 1 : size->number);
  if (!expr) size->number = 1;
  if (!expr || expr->kind != STITCH__MULTIPLY || expr->items[0]->kind != STITCH_TERM_INT)
    return factor;
  *size = size_of_tree(expr->items[1]);
  return size_of_tree(expr->items[0]);
}

static stitch__size multiply(stitch__algebra *algebra, stitch__size a, stitch__size b) {
  stitch__size factor = join(algebra, STITCH__MULTIPLY, take_factor(&a), take_factor(&b));
  stitch__size rest = !b.expr ? a : !a.expr ? b : join(algebra, STITCH__MULTIPLY, a, b);
  return stitch__size_is(factor, 1) ? rest : join(algebra, STITCH__MULTIPLY, factor, rest);
}

static stitch__size divide(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b) {
  stitch__size rest = a, factor = take_factor(&rest);
  if (b.expr || b.number <= 0 || factor.number % b.number) return join(algebra, kind, a, b);
  if (kind == STITCH__REMAINDER) return STITCH__FIXED_SIZE(0);
  return multiply(algebra, STITCH__FIXED_SIZE(factor.number / b.number), rest);
}

static bool never_exceeds(stitch__size a, stitch__size b) {
  if (interval_of(a).high <= interval_of(b).low) return true;
  int64_t a_offset = take_offset(&a).number, b_offset = take_offset(&b).number;
  return stitch__sizes_equal(a, b) && a_offset <= b_offset;
}

static stitch__size choose(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b) {
  if (never_exceeds(a, b)) return kind == STITCH__MINIMUM ? a : b;
  if (never_exceeds(b, a)) return kind == STITCH__MINIMUM ? b : a;
  return join(algebra, kind, a, b);
}

stitch__size stitch__combine(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b) {
  if (is_unknown(a) || is_unknown(b) || (!a.expr && !b.expr)) return join(algebra, kind, a, b);
  stitch__size size;
  switch (kind) {
  case STITCH__ADD:
  case STITCH__SUBTRACT: size = add(algebra, kind, a, b); break;
  case STITCH__MULTIPLY: size = multiply(algebra, a, b); break;
  case STITCH__MINIMUM:
  case STITCH__MAXIMUM: size = choose(algebra, kind, a, b); break;
  default: size = divide(algebra, kind, a, b);
  }
  interval range = interval_of(size);
  return range.low == range.high ? STITCH__FIXED_SIZE((int64_t)range.low) : size;
}

typedef struct product {
  stitch__size constant;
  const stitch__expr *factors[STITCH_MAX_RANK * MOST_TERMS];
  int count;
} product;

static void add_factors(stitch__algebra *algebra, product *p, stitch__size size) {
  if (!size.expr || is_unknown(size)) {
    p->constant = join(algebra, STITCH__MULTIPLY, p->constant, size);
  } else if (size.expr->kind == STITCH__MULTIPLY) {
    add_factors(algebra, p, size_of_tree(size.expr->items[0]));
    add_factors(algebra, p, size_of_tree(size.expr->items[1]));
  } else {
    p->factors[p->count++] = size.expr;
  }
}

static bool cancel(product *p, const stitch__expr *factor) {
  for (int i = 0; i < p->count; i++) {
    if (!p->factors[i] || !stitch__expr_equal(p->factors[i], factor)) continue;
    p->factors[i] = NULL;
    return true;
  }
  return false;
}

stitch__size stitch__quotient(stitch__algebra *algebra, const stitch__size *above, int above_count,
                              const stitch__size *below, int below_count) {
  product top, bottom; /* their lists are long, and set as they grow */
  top.constant = bottom.constant = STITCH__FIXED_SIZE(1);
  top.count = bottom.count = 0;
  for (int i = 0; i < above_count; i++)
    add_factors(algebra, &top, above[i]);
  for (int i = 0; i < below_count; i++)
    add_factors(algebra, &bottom, below[i]);
  for (int i = 0; i < bottom.count; i++)
    if (!cancel(&top, bottom.factors[i])) return STITCH__UNKNOWN_SIZE;
  stitch__size rest = top.constant;
  for (int i = 0; i < top.count; i++)
    if (top.factors[i]) rest = multiply(algebra, rest, size_of_tree(top.factors[i]));
  if (stitch__size_is(bottom.constant, 0)) return STITCH__UNKNOWN_SIZE;
  return stitch__combine(algebra, STITCH__FLOOR_DIVIDE, rest, bottom.constant);
}

/* ---- The sizes of a program ------------------------------------------------------------------ */

stitch__size stitch__axis_size(stitch__algebra *algebra, uint32_t index, int axis) {
  const stitch__value *value = &algebra->program->values.items[index];
  const stitch__expr *known = value->sizes ? value->sizes[axis] : NULL;
  if (!known) return STITCH__FIXED_SIZE(value->shape[axis]);
  if (known != &stitch__unknown) return (stitch__size){known};
  return made(algebra, stitch__expr_leaf(algebra->region, STITCH_TERM_AXIS, value->name, index,
                                         axis - value->rank));
}

static stitch__size size_in_program(void *user, const stitch__expr *leaf) {
  stitch__algebra *algebra = user;
  if (leaf->has & STITCH__HAS_UNTYPED) return STITCH__UNKNOWN_SIZE;
  if (leaf->kind == STITCH_TERM_NAME)
    return (stitch__size){algebra->program->dims.items[leaf->index].expr};
  int rank = algebra->program->values.items[leaf->index].rank;
  return stitch__axis_size(algebra, leaf->index, stitch__axis_from_start(leaf->number, rank));
}

stitch__size stitch__simplify_with(stitch__algebra *algebra, const stitch__expr *expr,
                                   stitch__size (*size_of)(void *user, const stitch__expr *leaf),
                                   void *user) {
  if (expr->kind == STITCH_TERM_INT) return STITCH__FIXED_SIZE(expr->number);
  if (!expr->count) return size_of(user, expr);
  stitch__size a = stitch__simplify_with(algebra, expr->items[0], size_of, user);
  return stitch__combine(algebra, expr->kind, a,
                         stitch__simplify_with(algebra, expr->items[1], size_of, user));
}

stitch__size stitch__simplify(stitch__algebra *algebra, const stitch__expr *expr) {
  return stitch__simplify_with(algebra, expr, size_in_program, algebra);
}

bool stitch__may_vary(stitch__algebra *algebra, const stitch__expr *expr) {
  if (!(expr->has & STITCH__HAS_NAME)) return false;
  if (!expr->count) return size_in_program(algebra, expr).expr;
  bool varies = false;
  for (size_t i = 0; i < expr->count; i++)
    varies |= stitch__may_vary(algebra, expr->items[i]);
  return varies;
}

stitch_status stitch__set_value_sizes(stitch__algebra *algebra, stitch__value *value,
                                      const stitch__size *sizes, stitch_error *error) {
  const stitch__expr *exprs[STITCH_MAX_RANK];
  bool is_fixed = true;
  for (int axis = 0; axis < value->rank; axis++) {
    const stitch__expr *expr = exprs[axis] = sizes[axis].expr;
    is_fixed &= !expr;
    if (!expr || expr->printed) continue;
    ((stitch__expr *)expr)->printed = stitch__expr_print(algebra->region, expr);
    algebra->failed |= !expr->printed;
  }
  if (!is_fixed) {
    value->dynamic = true;
    value->sizes = stitch__region_copy(algebra->region, exprs, value->rank, sizeof *exprs);
    algebra->failed |= !value->sizes;
  }
  return algebra->failed ? STITCH__NO_MEMORY(error) : STITCH_OK;
}

void stitch__set_unknown_sizes(stitch__value *value) {
  static const stitch__expr *const all[STITCH_MAX_RANK] = {
      &stitch__unknown, &stitch__unknown, &stitch__unknown, &stitch__unknown,
      &stitch__unknown, &stitch__unknown, &stitch__unknown, &stitch__unknown};
  value->dynamic = value->rank;
  value->sizes = value->rank ? all : NULL;
}
