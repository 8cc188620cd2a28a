/* The operands and results of a handler, as a manifest gives them. */
#ifndef STITCH_ADAPTERS_SIGNATURE_H
#define STITCH_ADAPTERS_SIGNATURE_H

#include "json/field.h"

/* Where the type of a result comes from: an operand, `type`, or with neither, the caller. */
typedef struct stitch__result_rule {
  uint32_t operand; /* its index in the descriptor, or STITCH__NONE */
  bool is_alias;    /* the handler expects to find that operand's content in the result */
  stitch_type type; /* with an operand, only a dtype to use in place of its own, or 0 */
} stitch__result_rule;

/* What the handler sees. Its descriptor has the same, without the tokens, which only
 * stand for side effects. */
typedef struct stitch__signature_list {
  const stitch_operand **items; /* NULL for a token */
  size_t count;
} stitch__signature_list;

typedef struct stitch__signature {
  stitch__signature_list operands, results;
  stitch__result_rule *rules; /* for each result of the descriptor */
  size_t rule_count;
  bool has_aliases;
  bool is_open; /* the type of some result is left to the caller */
} stitch__signature;

/* Reads "args" and "results" of a handler into both. The descriptor's `gradient` is set already. */
stitch_status stitch__signature_read(stitch__field handler, stitch__signature *signature,
                                     stitch_handler *descriptor);

/* The type of a result, with a dtype of 0 if it is left to the caller. */
stitch_type stitch__signature_result_type(const stitch__signature *signature,
                                          const stitch_call *call, size_t index);
/* The callers of an open signature state every type, also those that the manifest fixes. */
stitch_status stitch__signature_check_results(const stitch__signature *signature,
                                              const stitch_call *call, stitch_error *error);

#endif
