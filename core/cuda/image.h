/* What can be told of a code image from its address alone. */
#ifndef STITCH_CUDA_IMAGE_H
#define STITCH_CUDA_IMAGE_H

#include "base/base.h"

typedef struct stitch__image {
  const void *bytes;
  size_t size;
} stitch__image;

/* The extent of a fatbin, a cubin or a PTX string. */
stitch__image stitch__image_at(const void *address);

/* Whether it lies in a read-only segment of the program or of a library. What lies there stays the
 * same for as long as the count of unloaded libraries does. */
bool stitch__image_is_embedded(const void *address);
uint64_t stitch__unloaded_libraries(void);

#endif
