#include "products.h"

/* Unrolling keeps the sums in registers. Under the sanitizers it only makes the build slow. */
#ifdef __SANITIZE_ADDRESS__
enum { UNROLLED = 1 };
#else
enum { UNROLLED = 4 };
#endif

#define ISA_BODY "plugins/nn/products_loops.h"
#include "plugins/common/each_isa.h"

const struct products *nn_products(enum isa isa, int64_t dtype, int64_t width) {
  static const struct products *const by_isa[ISA_COUNT] = ISA_VARIANTS(products);
  /* Rows that fill half a vector at most are quicker in narrower ones. */
  if (isa == ISA_AVX512 && width <= 8) isa = ISA_AVX2;
  return &by_isa[isa][dtype == STITCH_F32 ? 0 : dtype == STITCH_F16 ? 1 : 2];
}
