/* The types of views and results. The builder asks at the bounds, an executable at each size. */
#ifndef STITCH_PROGRAM_INFER_H
#define STITCH_PROGRAM_INFER_H

#include "program/program.h"

/* A value at some size. */
typedef struct stitch__tensor {
  DLTensor dl;
  uint64_t offset; /* in bytes from the start of its root */
} stitch__tensor;

/* `dl->shape` and `dl->strides` have room for the rank. The strides become compact. */
void stitch__tensor_set_type(DLTensor *dl, const stitch_type *type);
/* With no memory and, if `typed`, the value's type at the bounds. Its sizes go into `arena`. */
bool stitch__tensor_init(stitch__tensor *tensor, const stitch__value *value, bool typed,
                         stitch__arena *arena);

/* Below, `dims` holds the size of each dimension, or is NULL for the bounds. */

/* Of an input, or of a result whose type is stated. */
stitch_type stitch__declared_type(const stitch__value *value, const int64_t *dims);

/* The offset is from the start of the base. */
stitch_status stitch__infer_view(const stitch__value *view, const stitch_type *base,
                                 const int64_t *dims, stitch_type *out_type, uint64_t *out_offset,
                                 stitch_error *error);

/* The part of a stitch_call that `infer` sees. `tensors` holds operands, then results. */
stitch_call stitch__call_describe(const stitch__call *call, const DLTensor *const *tensors,
                                  const stitch_attr *attrs);

/* Checks the operands, which are each a stitch__tensor, and gives the type of each result. */
stitch_status stitch__infer_call(const stitch_program *program, const stitch__call *call,
                                 const stitch_call *described, const int64_t *dims,
                                 stitch_type *out_results, stitch_error *error);

/* Appends ` (operands: x = "h" f32[2,3], ...)`. */
void stitch__append_operands(const stitch_program *program, const stitch__call *call,
                             const DLTensor *const *operands, stitch_error *error);

#endif
