/* Floating-point formats. Every value of each is exactly a double. */
#ifndef CUDASIM_FORMATS_H
#define CUDASIM_FORMATS_H

#include "machine.h"

#include <math.h>

static inline float f32_value(uint64_t bits) {
  return (union {
           uint32_t bits;
           float value;
         }){.bits = (uint32_t)bits}
      .value;
}

/* The device has one NaN. */
static inline uint64_t f32_bits(float value) {
  return isnan(value) ? 0x7fffffff
                      : (union {
                          float value;
                          uint32_t bits;
                        }){value}
                            .bits;
}

static inline double f64_value(uint64_t bits) {
  return (union {
           uint64_t bits;
           double value;
         }){bits}
      .value;
}

static inline uint64_t f64_bits(double value) {
  return (union {
           double value;
           uint64_t bits;
         }){value}
      .bits;
}

static inline uint64_t sign_bit(struct type type) {
  return UINT64_C(1) << ((type.bits - 1) & 63);
}

double decode_float(struct type type, uint64_t bits);
uint64_t encode_float(struct type type, double value, enum rounding rounding);
uint64_t flush_subnormal(struct type type, uint64_t bits);
double round_to_integer(double value, enum rounding rounding);

/* Stands for the exact number `nearest + error`: any narrower format rounds both alike. */
double round_to_odd(double nearest, double error);

#endif
