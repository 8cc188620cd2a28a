/* The one exact operation of the fixture handlers, for the CPU, the kernels and the tests' model.
 */
#ifndef TESTS_EXEC_MIX_H
#define TESTS_EXEC_MIX_H

#include <stitch/plugin.h>

typedef struct mix_args {
  uint32_t *out;
  const uint32_t *a, *b; /* b repeats, and may be empty */
  uint64_t first, end, b_count;
  uint64_t k;
} mix_args;

#define MIX(m, i) ((m).a[i] + 3 * ((m).b_count ? (m).b[(i) % (m).b_count] : 0) + (uint32_t)(m).k)

typedef struct check_args {
  const uint32_t *values;
  stitch_error_slot *slot;
  uint64_t count, limit;
} check_args;

#endif
