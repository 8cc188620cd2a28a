/* One call of a handler, with the type of each tensor, and the calls that follow from it. */
#ifndef TOOLS_CHECK_SAMPLE_H
#define TOOLS_CHECK_SAMPLE_H

#include "base/types.h"
#include "tools/check/checker.h"

typedef struct sample {
  const stitch__handler *handler;
  stitch_type *types; /* operands, then results; the dtype of one that is left out is 0 */
  size_t operand_count, count;
  stitch_attr *attrs; /* ends with a NULL name; once inferred, all of them, in declared order */
  double low, high;
  bool is_guess; /* not the author's, so the handler may well refuse its data */
} sample;

/* The tensors from `first` to before `end` that are present. */
#define FOR_TENSORS(i, s, first, end)                                                              \
  for (size_t i = (first); (i) < (end); (i)++) /* NOLINT(bugprone-macro-parentheses) */            \
    if ((s)->types[i].dtype)
#define FOR_OPERANDS(i, s) FOR_TENSORS(i, s, 0, (s)->operand_count)
#define FOR_RESULTS(i, s) FOR_TENSORS(i, s, (s)->operand_count, (s)->count)
#define FOR_ALL(i, s) FOR_TENSORS(i, s, 0, (s)->count)

static inline size_t element_count(const stitch_type *type) {
  return stitch__type_bytes(type) / stitch__dtype_bytes(type->dtype);
}

/* The descriptor's samples, or if it has none, guesses. NULL-terminated, and never empty. */
const sample **samples_find(checker *c);

/* Its results are all present. `attrs` may be NULL. */
sample *sample_new(checker *c, const stitch__handler *handler, size_t operand_count,
                   size_t result_count, const stitch_attr *attrs);
sample *sample_copy(checker *c, const sample *s);
/* Completes the attributes and the types of the results. If the call is refused, c->error says why.
 */
bool sample_infer(checker *c, sample *s);
/* A program of that one call, where parameters are parameters. Axes of `dynamic_size`, unless it is
 * 0, follow a dimension. */
stitch_status sample_build(checker *c, const sample *s, int64_t dynamic_size,
                           stitch_program **out_program);

const stitch_operand *sample_declared(const sample *s, size_t tensor);
bool sample_writes(const sample *s, size_t tensor);
const char *sample_label(checker *c, const sample *s, size_t tensor); /* "operand x" */
/* Enters the call in the journal. */
void sample_note(checker *c, const sample *s, const char *how);

/* The distinct sizes above 1 among the operands' axes, ending with 0. */
const int64_t *sample_sizes(checker *c, const sample *s);
/* These three give NULL if `infer` refuses the changed call, or there is none. */
sample *sample_resized(checker *c, const sample *s, int64_t from, int64_t to);
/* Until some tensor has that many elements. */
enum { MANY_BLOCKS = 4000, MANY_TILES = 100000 };
sample *sample_enlarged(checker *c, const sample *s, int64_t from, int64_t elements);
/* With another value of a bool, integer or float attribute. */
enum { VARIATIONS = 2 };
sample *sample_varied(checker *c, const sample *s, size_t attr, int variation);

/* By `infer`, or by declaring their types. */
bool infers_results(const stitch__handler *handler);

#endif
