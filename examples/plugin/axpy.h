/* The arguments of the CPU task and of the kernel. */
#ifndef ACME_AXPY_H
#define ACME_AXPY_H

#include <stdint.h>

typedef struct axpy_args {
  const float *x, *y;
  float *out;
  int64_t count;
  float alpha;
} axpy_args;

#endif
