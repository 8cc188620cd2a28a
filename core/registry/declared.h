/* The types that a handler declares for its operands and results, parsed. */
#ifndef STITCH_REGISTRY_DECLARED_H
#define STITCH_REGISTRY_DECLARED_H

#include "base/expr.h"
#include "registry/registry.h"

/* The `index` of a name is that of a shared size, or one of these. */
enum {
  STITCH__MAX_SHARED_SIZES = 32,
  STITCH__ANY_SIZE = STITCH__MAX_SHARED_SIZES,
  STITCH__FIRST_ATTRIBUTE /* plus the attribute's index */
};

/* One for each declared operand and result, NULL where it has no type. */
typedef struct stitch__declared_types {
  const stitch__expr **operands, **results;
} stitch__declared_types;

/* Sets the handler's `types`, once its operands, results and attributes are checked. */
stitch_status stitch__read_declared_types(stitch__region *region, stitch__handler *handler,
                                          stitch_error *error);

/* The place of `...` among the items of a type, or their number if it has none. */
static inline int stitch__ellipsis_place(const stitch__expr *type) {
  int place = 0;
  while (place < type->count && type->items[place]->kind != STITCH_TERM_ELLIPSIS)
    place++;
  return place;
}

/* True if an operand's axis of this form tells a shared size. */
static inline bool stitch__tells_shared_size(const stitch__expr *axis, stitch__linear *out_linear) {
  *out_linear = (stitch__linear){axis, 1, 0};
  bool is_linear =
      axis->count ? stitch__expr_linear(axis, out_linear) : axis->kind == STITCH_TERM_NAME;
  return is_linear && out_linear->name->index < STITCH__MAX_SHARED_SIZES;
}

/* The letter that stands for its dtype, counted from 0, or -1. */
static inline int stitch__dtype_letter(const stitch__expr *type) {
  return type->number || !*type->text ? -1 : *type->text - 'A';
}

#endif
