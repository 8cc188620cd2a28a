/* What DLPack 1.0 added, under names of our own, because older headers lack it. */
#ifndef STITCH_PYTHON_DLPACK_VERSIONED_H
#define STITCH_PYTHON_DLPACK_VERSIONED_H

#include <dlpack/dlpack.h>

#define LEGACY_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"

enum { VERSIONED_READ_ONLY = 1, VERSIONED_IS_COPY = 2 };

typedef struct versioned_tensor {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(struct versioned_tensor *self);
  uint64_t flags;
  DLTensor tensor;
} versioned_tensor;

#endif
