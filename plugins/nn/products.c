#include "products.h"

#ifndef PREFETCH_BYTES
#define PREFETCH_BYTES 8192
#endif

#define ISA_BODY "plugins/nn/products_loops.h"
#include "plugins/common/each_isa.h"

const struct products *nn_products(enum isa isa, int64_t dtype) {
  static const struct products *const by_isa[ISA_COUNT] = ISA_VARIANTS(products);
  return &by_isa[isa][dtype == STITCH_F32 ? 0 : dtype == STITCH_F16 ? 1 : 2];
}
