/* The one grammar of types, views, attributes and checks, as trees. stitch.h has the syntax. */
#ifndef STITCH_BASE_EXPR_H
#define STITCH_BASE_EXPR_H

#include "base/region.h"
#include "base/types.h"

/* Of one text. They bound every recursion over a tree. */
#define STITCH__MAX_TERMS 1024
#define STITCH__MAX_NESTING 32

/* A tree's `kind` is one of these, or a stitch_term_kind other than STITCH_TERM_OPERATOR. */
typedef enum stitch__operator {
  STITCH__EQUAL = STITCH_TERM_STRIDED + 1,
  STITCH__NOT_EQUAL,
  STITCH__AT_MOST,
  STITCH__AT_LEAST,
  STITCH__LESS,
  STITCH__GREATER,
  STITCH__ADD,
  STITCH__SUBTRACT,
  STITCH__MULTIPLY,
  STITCH__FLOOR_DIVIDE,
  STITCH__DIVIDE,
  STITCH__REMAINDER,
  STITCH__MINIMUM,
  STITCH__MAXIMUM,
  STITCH__CEILING_DIVIDE,
  STITCH__POWER,
  STITCH__OPERATORS_END
} stitch__operator;

typedef enum stitch__precedence {
  STITCH__COMPARISON = 1,
  STITCH__SUM,
  STITCH__PRODUCT,
  STITCH__FUNCTION
} stitch__precedence;

/* Indexed by operator. */
extern const struct stitch__spelling {
  const char *symbol;
  stitch__precedence precedence;
} stitch__spellings[STITCH__OPERATORS_END];

/* What a tree has anywhere in it. */
enum {
  STITCH__HAS_FLOAT = 1 << 0,
  STITCH__HAS_NAME = 1 << 1,    /* or an axis, so its value is not constant */
  STITCH__HAS_FOLDED = 1 << 2,  /* a number that was written as arithmetic */
  STITCH__HAS_UNTYPED = 1 << 3, /* an axis whose size cannot be had, so it cannot be evaluated */
};

typedef struct stitch__expr {
  uint8_t kind, has;
  uint16_t count; /* of items */
  uint32_t index; /* a name or an axis: what it stands for, in the terms of whoever parsed it */
  union {
    int64_t number; /* an integer, which axis, or a list's dtype */
    double real;
  };
  const char *text;    /* a name, the name of an axis's value, a float's digits, a list's dtype */
  const char *printed; /* the whole tree, where a program keeps that for queries */
  const struct stitch__expr *items[];
} stitch__expr;

/* These return NULL if memory ran out, or if an item is NULL for that reason. */
stitch__expr *stitch__expr_new(stitch__region *region, int kind, const stitch__expr *const *items,
                               size_t count);
stitch__expr *stitch__expr_number(stitch__region *region, int64_t number);
stitch__expr *stitch__expr_pair(stitch__region *region, int kind, const stitch__expr *left,
                                const stitch__expr *right);
/* A name or an axis. It keeps `name`. */
stitch__expr *stitch__expr_leaf(stitch__region *region, stitch_term_kind kind, const char *name,
                                uint32_t index, int64_t axis);

/* A copy in which each name and axis is what `replace` gives. With no `replace` they stay, and
 * keep their names. */
typedef const stitch__expr *stitch__replace_fn(void *user, const stitch__expr *leaf);
const stitch__expr *stitch__expr_copy(stitch__region *region, const stitch__expr *expr,
                                      stitch__replace_fn *replace, void *user);

/* Calls back for each name and axis. `expr` may be NULL. */
void stitch__expr_leaves(const stitch__expr *expr,
                         void (*callback)(void *, const stitch__expr *leaf), void *user);
/* Of integer expressions. */
bool stitch__expr_equal(const stitch__expr *a, const stitch__expr *b);

/* factor*name+offset */
typedef struct stitch__linear {
  const stitch__expr *name;
  int64_t factor, offset;
} stitch__linear;

/* True if the expression has that form, with a factor that is not 0. */
bool stitch__expr_linear(const stitch__expr *expr, stitch__linear *out_linear);
/* The value of the name for which it comes to `size`, if there is one. */
bool stitch__linear_solve(const stitch__linear *linear, int64_t size, int64_t *out_name);

/* ---- expr_parse.c ---------------------------------------------------------------------------- */

typedef enum stitch__form {
  STITCH__SIZE_FORM,      /* n+1 */
  STITCH__TYPE_FORM,      /* f32[n,4] */
  STITCH__DECLARED_FORM,  /* T[...,k] */
  STITCH__SHAPE_FORM,     /* [n,4] */
  STITCH__RANGE_FORM,     /* 1:n */
  STITCH__INDEX_FORM,     /* [0,None,::2,...] */
  STITCH__STRIDED_FORM,   /* [n,4]:[8,1]+2 */
  STITCH__CONDITION_FORM, /* n<=4 */
  STITCH__ATTRIBUTE_FORM, /* 1/n, or a list */
  STITCH__ANY_FORM
} stitch__form;

/* Looks up a name or an axis, and sets its `index`. */
typedef stitch_status stitch__bind_fn(void *user, stitch__expr *leaf, stitch_error *error);

/* `text` and `bind` may be NULL. A failure's message quotes the text. */
stitch_status stitch__expr_parse(stitch__region *region, stitch__form form, const char *text,
                                 stitch__bind_fn *bind, void *user, const stitch__expr **out_expr,
                                 stitch_error *error);
/* Puts `type "TEXT"` before the message. */
void stitch__blame_text(stitch__form form, const char *text, stitch_error *error);

/* The length of the name that `text` starts with, or 0. */
size_t stitch__identifier_length(const char *text);

/* ---- expr_print.c: the canonical text, which parses to an equal tree --------------------------
 */

/* NULL if memory ran out, or if `expr` is NULL for that reason. */
const char *stitch__expr_print(stitch__region *region, const stitch__expr *expr);
stitch__text stitch__expr_text(const stitch__expr *expr);

/* ---- expr_evaluate.c ------------------------------------------------------------------------- */

/* Gives each name and axis its present value. */
typedef struct stitch__env {
  int64_t (*value_of)(const void *user, const stitch__expr *leaf);
  const void *user;
} stitch__env;

/* NULL, or what went wrong: "overflows" or "divides by zero". A comparison gives 0 or 1. */
const char *stitch__apply(int kind, int64_t a, int64_t b, int64_t *out_result);

/* A failure's message has the part at fault, and the sizes in it. */
stitch_status stitch__evaluate(const stitch__expr *expr, const stitch__env *env, int64_t *out_value,
                               stitch_error *error);
stitch_status stitch__evaluate_float(const stitch__expr *expr, const stitch__env *env,
                                     double *out_value, stitch_error *error);
/* Refuses a negative value. */
stitch_status stitch__evaluate_size(const stitch__expr *expr, const stitch__env *env,
                                    int64_t *out_size, stitch_error *error);
/* Appends ", with n = 3, size(x,0) = 4" if the expression has names. */
void stitch__append_sizes(const stitch__expr *expr, const stitch__env *env, stitch_error *error);

#endif
