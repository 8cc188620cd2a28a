/* f16 and bf16, held as uint16_t, on the CPU and in kernels. Narrowing rounds to the nearest, ties
 * to even, and turns every NaN into the positive quiet one. */
#ifndef PLUGINS_COMMON_HALF_H
#define PLUGINS_COMMON_HALF_H

#include "portable.h"

PORTABLE uint32_t f32_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

PORTABLE float f32_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

PORTABLE float bf16_to_f32(uint16_t x) {
  return f32_from_bits((uint32_t)x << 16);
}

PORTABLE uint16_t f32_to_bf16(float x) {
  uint32_t bits = f32_bits(x);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
  return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

PORTABLE float f16_to_f32(uint16_t x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
#else
  uint32_t sign = (uint32_t)(x & 0x8000) << 16, size = x & 0x7FFF;
  uint32_t subnormal = f32_bits((float)(int32_t)size * 0x1p-24F);
  uint32_t normal = (size << 13) + (size >= 0x7C00 ? 224U << 23 : 112U << 23);
  return f32_from_bits(sign | (size < 0x400 ? subnormal : normal));
#endif
}

PORTABLE uint16_t f32_to_f16(float x) {
  uint32_t sign = f32_bits(x) >> 16 & 0x8000, size = f32_bits(x) & 0x7FFFFFFF;
  /* The last place of 0.5 is worth 2^-24, so this sum rounds as a subnormal f16 does. */
  uint32_t subnormal = f32_bits(f32_from_bits(size) + 0.5F) - f32_bits(0.5F);
  uint32_t normal = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  uint32_t half = size < f32_bits(0x1p-14F) ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
  return (uint16_t)(size > 0x7F800000 ? 0x7E00 : sign | half);
}

#endif
