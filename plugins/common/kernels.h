/* The host's side of CUDA kernels. Without the toolkit this leaves no image and no implementation,
 * so a plugin needs no #ifdef of its own. */
#ifndef PLUGINS_COMMON_KERNELS_H
#define PLUGINS_COMMON_KERNELS_H

#include <stitch/plugin.h>

#include "portable.h"

/* KERNEL_IMAGE(acme_image, "plugins/acme/kernels.fatbin"); and .cuda = CUDA_IMPL(.record = ...) */
#ifdef STITCH_HAVE_CUDA
#define KERNEL_IMAGE(name, file) STITCH_EMBED(name, file)
#define CUDA_IMPL(...) STITCH_IMPL(__VA_ARGS__)
#else
#define KERNEL_IMAGE(name, file) static const unsigned char name[1] /* NOLINT */
#define CUDA_IMPL(...) (1 ? NULL : STITCH_IMPL(__VA_ARGS__))
#endif

/* The grid of a kernel whose blocks stride over `count` items, `per_block` at a time. */
static inline uint32_t grid_for(int64_t count, int64_t per_block) {
  return (uint32_t)min_i64(ceil_div(count, per_block), 1 << 20);
}

#endif
