/* What the tensors of a sample hold, in host memory: one compact array for each, or NULL. */
#ifndef TOOLS_CHECK_CONTENTS_H
#define TOOLS_CHECK_CONTENTS_H

#include "exec/compare.h"
#include "tools/check/sample.h"

typedef char **contents;

contents contents_random(checker *c, const sample *s); /* of the operands */
char *tensor_random(checker *c, const stitch_type *type, double low, double high);

/* `dtype` is not complex. Narrow floats round toward zero. */
void write_number(stitch_dtype dtype, void *numbers, size_t index, double value);

/* Fails with "result y FAULT: at [0], 1 instead of 2" unless all that the call writes is near. */
void expect_same(checker *c, const sample *s, contents got, contents expected, const char *fault);
/* Skips the rule for a handler whose runs need not agree. */
void need_repeatable(checker *c);

#endif
