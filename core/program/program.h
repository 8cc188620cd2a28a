/* A program in memory. Only this folder changes one. */
#ifndef STITCH_PROGRAM_PROGRAM_H
#define STITCH_PROGRAM_PROGRAM_H

#include "base/arena.h"
#include "base/names.h"
#include "registry/registry.h"

#define STITCH__MAX_STEPS (1U << 24)
#define STITCH__MAX_RESULTS 4096U    /* of one call */
#define STITCH__TO_THE_END INT64_MAX /* the stop of a slice that has none */

/* One size in a declaration: a number, or a dimension. */
typedef struct stitch__extent {
  int64_t size;
  uint32_t dim; /* STITCH__NONE for a number */
} stitch__extent;

typedef enum stitch__value_kind {
  STITCH__INPUT,
  STITCH__RESULT,
  STITCH__RESHAPE,
  STITCH__SLICE
} stitch__value_kind;

typedef struct stitch__value {
  const char *name;
  const stitch_pair *metadata;
  /* As the builder takes it, in canonical form: the type of an input, the stated type of a result
   * (or NULL), the shape of a reshape, the range of a slice. */
  const char *declared;
  const stitch__extent *extents; /* the same, parsed: one for each axis, or start and stop */
  const int64_t *shape;          /* at the bounds */
  uint64_t offset;               /* in bytes from the start of the root, at the bounds */
  stitch_dtype dtype;            /* 0 if it depends on a handler that is not at hand */
  uint32_t source;               /* an input's index, a result's call, a view's base */
  uint32_t root;                 /* the input or result whose bytes these are */
  uint32_t output;               /* the output that a result is written to, or STITCH__NONE */
  int32_t axis;                  /* of a slice, as it was given */
  uint8_t rank;
  uint8_t kind;
  bool mutated; /* an input that calls may write */
  bool dynamic; /* its shape or offset may depend on a dimension */
} stitch__value;

typedef struct stitch__call {
  const stitch__handler *handler; /* NULL if it is not at hand */
  const char *handler_name;
  const char *name; /* or NULL */
  const stitch_pair *metadata;
  /* With a handler: in declared order, defaults included. Without: sorted by name. */
  const stitch_attr *attrs;
  const uint32_t *values; /* operands, then results; STITCH__NONE for one that is left out */
  const stitch_pair **value_metadata; /* likewise; brought up to date when the program is frozen */
  const uint32_t *after;              /* earlier calls */
  uint32_t operand_count, result_count, attr_count, after_count;
  uint32_t version;
  uint32_t step;
} stitch__call;

/* Calls and views, in the order of their declaration. */
typedef struct stitch__step {
  bool is_view;
  uint32_t index; /* of the value, or of the call */
} stitch__step;

typedef struct stitch__dim {
  const char *name;
  int64_t bound;
} stitch__dim;

struct stitch_program {
  stitch__refs refs;
  stitch_registry *registry;
  const stitch_allocator *allocator;
  stitch__arena arena;
  const stitch_pair *metadata;
  STITCH__VECTOR(stitch__dim) dims;
  STITCH__VECTOR(stitch_attr) params;
  STITCH__VECTOR(stitch__value) values;
  STITCH__VECTOR(stitch__call) calls;
  STITCH__VECTOR(stitch__step) steps;
  STITCH__VECTOR(uint32_t) inputs, outputs;   /* values */
  STITCH__VECTOR(const stitch_pair *) scopes; /* each merged with those outside it */
  stitch__names dim_names, param_names, value_names, call_names;
  stitch__arena workspace; /* for one builder function at a time */
  stitch__lock freeze_lock;
  uint64_t frozen; /* freezes that were not undone */
};

/* Adds a call whose handler is not at hand, or is not to be consulted. Its operands must exist;
 * its results have their stated types or none. */
stitch_status stitch__program_add_foreign_call(stitch_program *program,
                                               const stitch_call_spec *spec, uint32_t version,
                                               stitch_error *error);

/* Ends editing. Fails, listing them all, if handlers are missing. Any thread may call it. */
stitch_status stitch__program_freeze(stitch_program *program, stitch_error *error);
/* Undoes one freeze, after which nothing was made of the program. */
void stitch__program_thaw(stitch_program *program);

/* Puts `call 3 (nn.linear) {layer=0}` before the message. */
void stitch__blame_call(const stitch_program *program, uint32_t call, stitch_error *error);

static inline size_t stitch__extent_count(const stitch__value *value) {
  return !value->extents ? 0 : value->kind == STITCH__SLICE ? 2 : value->rank;
}

stitch_type stitch__value_type(const stitch__value *value); /* at the bounds */

/* Fails unless the program has such an item. */
stitch_status stitch__check_index(const stitch_program *program, stitch_part part, size_t index,
                                  stitch_error *error);

/* The call's attributes with the first values of parameters: a copy in `arena` if it refers to any,
 * else its own. NULL if memory ran out. */
const stitch_attr *stitch__resolve_attrs(const stitch_program *program, const stitch__call *call,
                                         stitch__arena *arena);

/* What a handler declares of its operand or result at `index`, which may be in a variadic tail. */
const stitch_operand *stitch__declared_operand(const stitch__handler *handler, size_t index);
const stitch_operand *stitch__declared_result(const stitch__handler *handler, size_t index);

#endif
