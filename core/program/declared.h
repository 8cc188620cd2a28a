/* Holding a call to the types that its handler declares: at one size, and at every size. */
#ifndef STITCH_PROGRAM_DECLARED_H
#define STITCH_PROGRAM_DECLARED_H

#include "program/symbolic.h"
#include "registry/declared.h"

/* What the operands of one call make of the names, the letters and `...`. */
typedef struct stitch__match {
  const stitch_attr *attrs;
  uint32_t found, found_letters; /* a bit for each of `sizes`, and of `letters` */
  int64_t sizes[STITCH__MAX_SHARED_SIZES];
  stitch_dtype letters['Z' - 'A' + 1];
  int ellipsis_rank;                 /* -1 until an operand has it */
  int64_t ellipsis[STITCH_MAX_RANK]; /* from the last axis backwards */
} stitch__match;

/* NULL if the handler declares none. */
const stitch__expr *stitch__declared_result_type(const stitch__handler *handler, size_t result);

/* The handler declares types. */
stitch_status stitch__match_operands(const stitch_program *program, const stitch__call *call,
                                     const stitch_call *described, stitch__match *out_match,
                                     stitch_error *error);
/* False in `out_known` if it has none, or one that needs an operand which is left out. */
stitch_status stitch__matched_result(const stitch__match *match, const stitch__handler *handler,
                                     size_t result, stitch_type *out_type, bool *out_known,
                                     stitch_error *error);

/* The sizes of a result of that rank, once its call has been matched at the bounds. */
void stitch__declared_sizes(stitch__algebra *algebra, const stitch__call *call,
                            const stitch__expr *type, int rank, stitch__size *out_sizes);

#endif
