/* Tensor types: their sizes and their text. */
#ifndef STITCH_BASE_TYPES_H
#define STITCH_BASE_TYPES_H

#include "base/base.h"

/* No value is larger, so that sums of sizes cannot overflow. */
#define STITCH__MAX_BYTES ((uint64_t)1 << 46)

/* Takes "f32" or "float32". Returns 0 for an unknown name. */
stitch_dtype stitch__dtype_parse(const char *name, size_t length);
/* 0 unless `dtype` is exactly one known dtype. */
static inline size_t stitch__dtype_bytes(stitch_dtype dtype) {
#define STITCH__WIDTH(constant, bit, name, long_name, code, bits) [bit] = (bits) / 8,
  static const uint8_t widths[32] = {STITCH_DTYPE_LIST(STITCH__WIDTH)};
#undef STITCH__WIDTH
  return (size_t)widths[__builtin_ctz(dtype | 1U << 31)] * !(dtype & (dtype - 1));
}

/* Checks the dtype, the rank, the sizes and their product. */
stitch_status stitch__type_check(const stitch_type *type, stitch_error *error);
/* Of a checked type. */
static inline uint64_t stitch__shape_bytes(stitch_dtype dtype, const int64_t *shape, int rank) {
  uint64_t bytes = stitch__dtype_bytes(dtype);
  for (int axis = 0; axis < rank; axis++)
    bytes *= (uint64_t)shape[axis];
  return bytes;
}

static inline uint64_t stitch__type_bytes(const stitch_type *type) {
  return stitch__shape_bytes(type->dtype, type->shape, type->rank);
}

/* A loop, because memcmp costs more than such short lists do. */
static inline bool stitch__axes_equal(const int64_t *a, const int64_t *b, int rank) {
  for (int axis = 0; axis < rank; axis++)
    if (a[axis] != b[axis]) return false;
  return true;
}

static inline bool stitch__type_equal(const stitch_type *a, const stitch_type *b) {
  return a->dtype == b->dtype && a->rank == b->rank &&
         stitch__axes_equal(a->shape, b->shape, a->rank);
}

/* Short texts for messages, returned by value: printf("%s", stitch__type_text(&type).text). */
typedef struct stitch__text {
  char text[200];
} stitch__text;

stitch__text stitch__type_text(const stitch_type *type); /* "f32[2,3]" */
stitch__text stitch__dtypes_text(stitch_dtype dtypes);   /* "f32|f16", or "any" */
stitch__text stitch__ranks_text(uint32_t ranks);         /* "2", "1|3", "2+", or "any" */

#endif
