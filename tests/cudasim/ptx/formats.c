#include "formats.h"

static int fraction_bits(struct type type) {
  if (type.kind == BFLOAT) return 7;
  return type.bits == 16 ? 10 : type.bits == 32 ? 23 : 52;
}

static uint64_t infinity_bits(struct type type) {
  return sign_bit(type) - (UINT64_C(1) << fraction_bits(type));
}

static double power_of_two(int exponent) {
  return f64_value((uint64_t)(exponent + 1023) << 52);
}

static double decode_half(uint64_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? (1024 + fraction) * power_of_two(exponent - 25)
                                    : fraction * power_of_two(-24);
  return bits & 0x8000 ? -magnitude : magnitude;
}

double decode_float(struct type type, uint64_t bits) {
  if (type.bits == 32) return f32_value(bits);
  if (type.bits == 64) return f64_value(bits);
  return type.kind == BFLOAT ? f32_value(bits << 16) : decode_half(bits);
}

double round_to_integer(double value, enum rounding rounding) {
  switch (rounding) {
  case TOWARD_ZERO: return trunc(value);
  case DOWNWARD: return floor(value);
  case UPWARD: return ceil(value);
  default: return rint(value);
  }
}

uint64_t encode_float(struct type type, double value, enum rounding rounding) {
  if (type.bits == 64) return f64_bits(value);
  if (type.bits == 32 && rounding == NEAREST) return f32_bits((float)value);
  if (isnan(value)) return sign_bit(type) - 1;
  uint64_t sign = signbit(value) ? sign_bit(type) : 0, infinity = infinity_bits(type);
  if (isinf(value)) return sign | infinity;

  int fraction = fraction_bits(type), lowest = 1 - (int)(infinity >> fraction) / 2;
  int exponent = (int)(f64_bits(value) >> 52 & 2047) - 1023;
  if (exponent < lowest) exponent = lowest;
  double units = fabs(round_to_integer(value * power_of_two(fraction - exponent), rounding));
  /* The leading bit of `units`, or its carry, adds to the exponent field. */
  uint64_t magnitude = ((uint64_t)(exponent - lowest) << fraction) + (uint64_t)units;
  if (magnitude < infinity) return sign | magnitude;
  bool outward = rounding == NEAREST || rounding == (sign ? DOWNWARD : UPWARD);
  return sign | (outward ? infinity : infinity - 1);
}

uint64_t flush_subnormal(struct type type, uint64_t bits) {
  return bits & infinity_bits(type) ? bits : bits & sign_bit(type);
}

double round_to_odd(double nearest, double error) {
  if (error == 0 || !isfinite(nearest) || f64_bits(nearest) & 1) return nearest;
  return nextafter(nearest, error > 0 ? INFINITY : -INFINITY);
}
