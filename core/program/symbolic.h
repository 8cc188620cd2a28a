/* What is known of a size, whatever the dimensions are. It is simplified just enough to stay short,
 * and to tell that two sizes are the same. No result rests on it: a size that is not known is
 * still computed at each resize. */
#ifndef STITCH_PROGRAM_SYMBOLIC_H
#define STITCH_PROGRAM_SYMBOLIC_H

#include "program/program.h"

/* A fixed number if `expr` is NULL. */
typedef struct stitch__size {
  const stitch__expr *expr;
  int64_t number;
} stitch__size;

extern const stitch__expr stitch__unknown;
#define STITCH__UNKNOWN_SIZE ((stitch__size){&stitch__unknown, 0})
#define STITCH__FIXED_SIZE(number) ((stitch__size){NULL, (number)})

/* Where sizes are worked out. If memory runs out, they are unknown and `failed` is set. */
typedef struct stitch__algebra {
  const stitch_program *program;
  stitch__region *region;
  bool failed;
} stitch__algebra;

static inline bool stitch__size_is(stitch__size size, int64_t number) {
  return !size.expr && size.number == number;
}

/* False if either is unknown. */
bool stitch__sizes_equal(stitch__size a, stitch__size b);
bool stitch__size_at_least(stitch__size size, int64_t least);
bool stitch__size_at_most(stitch__size size, int64_t most);

/* An axis of which nothing is known stands for itself. */
stitch__size stitch__axis_size(stitch__algebra *algebra, uint32_t value, int axis);
/* Of an integer expression whose names are the program's. */
stitch__size stitch__simplify(stitch__algebra *algebra, const stitch__expr *expr);
/* Likewise, with the names that `size_of` knows. */
stitch__size stitch__simplify_with(stitch__algebra *algebra, const stitch__expr *expr,
                                   stitch__size (*size_of)(void *user, const stitch__expr *leaf),
                                   void *user);
stitch__size stitch__combine(stitch__algebra *algebra, int kind, stitch__size a, stitch__size b);
/* The product of the first list over that of the second, if all of the second's factors cancel. */
stitch__size stitch__quotient(stitch__algebra *algebra, const stitch__size *above, int above_count,
                              const stitch__size *below, int below_count);

/* False if it is known to be the same at every size. It may be a float, or a list. */
bool stitch__may_vary(stitch__algebra *algebra, const stitch__expr *expr);

/* Gives a value that has its type the sizes of its axes, and marks it dynamic unless all are fixed.
 * The algebra works in the program's own region. */
stitch_status stitch__set_value_sizes(stitch__algebra *algebra, stitch__value *value,
                                      const stitch__size *sizes, stitch_error *error);
void stitch__set_unknown_sizes(stitch__value *value);

#endif
