#include "exec/compare.h"

#include <math.h>

stitch_dtype stitch__number_dtype(stitch_dtype dtype) {
  return dtype == STITCH_C64 ? STITCH_F32 : dtype == STITCH_C128 ? STITCH_F64 : dtype;
}

static int fraction_bits(stitch_dtype dtype) {
  switch (dtype) {
  case STITCH_F8E5M2: return 2;
  case STITCH_F8E4M3: return 3;
  case STITCH_BF16: return 7;
  case STITCH_F16: return 10;
  case STITCH_F32: return 23;
  default: return 52;
  }
}

static double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

static double widen(stitch_dtype dtype, unsigned bits, int width) {
  int shift = fraction_bits(dtype);
  unsigned one = 1U << shift, top = (1U << (width - 1 - shift)) - 1;
  unsigned exponent = bits >> shift & top, fraction = bits & (one - 1);
  double size = (exponent ? one + fraction : 2 * fraction) *
                power_of_two((int)exponent - (int)(top / 2) - shift);
  if (exponent == top && dtype != STITCH_F8E4M3) size = fraction ? NAN : INFINITY;
  if (exponent == top && fraction == one - 1) size = NAN; /* e4m3 has no other special value */
  return bits >> (width - 1) ? -size : size;
}

double stitch__read_number(stitch_dtype dtype, const void *numbers, size_t index) {
  switch (dtype) {
  case STITCH_F32: return ((const float *)numbers)[index];
  case STITCH_F64: return ((const double *)numbers)[index];
  case STITCH_F16:
  case STITCH_BF16: return widen(dtype, ((const uint16_t *)numbers)[index], 16);
  case STITCH_F8E4M3:
  case STITCH_F8E5M2: return widen(dtype, ((const uint8_t *)numbers)[index], 8);
  case STITCH_I8: return ((const int8_t *)numbers)[index];
  case STITCH_I16: return ((const int16_t *)numbers)[index];
  case STITCH_I32: return ((const int32_t *)numbers)[index];
  case STITCH_I64: return (double)((const int64_t *)numbers)[index];
  case STITCH_U16: return ((const uint16_t *)numbers)[index];
  case STITCH_U32: return ((const uint32_t *)numbers)[index];
  case STITCH_U64: return (double)((const uint64_t *)numbers)[index];
  default: return ((const uint8_t *)numbers)[index];
  }
}

static size_t count_numbers(const stitch_type *type) {
  return stitch__type_bytes(type) / stitch__dtype_bytes(stitch__number_dtype(type->dtype));
}

static double mean_size(stitch_dtype dtype, const void *numbers, size_t count) {
  double mean = 0;
  for (size_t i = 0; i < count; i++) {
    double number = stitch__read_number(dtype, numbers, i);
    if (isfinite(number)) mean += fabs(number) / (double)count;
  }
  return mean;
}

static bool is_near(double got, double expected, double tolerance, double mean) {
  if (!isfinite(got) || !isfinite(expected)) return isnan(got) && isnan(expected);
  return fabs(got - expected) <= tolerance * fabs(expected) + tolerance * mean;
}

stitch__difference stitch__compare(const stitch_type *type, const void *got, const void *expected,
                                   double tolerance) {
  stitch__difference found = {0};
  stitch_dtype dtype = stitch__number_dtype(type->dtype);
  size_t count = count_numbers(type), width = stitch__dtype_bytes(dtype);
  if (!count || !memcmp(got, expected, count * width)) return found;
  double mean = mean_size(dtype, expected, count);
  tolerance = STITCH__MAX(tolerance, power_of_two(1 - fraction_bits(dtype)));
  for (size_t i = 0; i < count; i++) {
    if (!memcmp((const char *)got + i * width, (const char *)expected + i * width, width)) continue;
    double a = stitch__read_number(dtype, got, i), b = stitch__read_number(dtype, expected, i);
    if (dtype & STITCH__REAL_DTYPES && is_near(a, b, tolerance, mean)) continue;
    if (!found.count) found = (stitch__difference){0, dtype == type->dtype ? i : i / 2, a, b};
    found.count++;
  }
  return found;
}

stitch__text stitch__index_text(const stitch_type *type, size_t element) {
  stitch_type index = *type;
  for (int axis = type->rank - 1; axis >= 0; element /= (size_t)type->shape[axis--])
    index.shape[axis] = (int64_t)(element % (size_t)type->shape[axis]);
  stitch__text text = stitch__type_text(&index);
  const char *brackets = text.text + strlen(stitch_dtype_name(type->dtype));
  memmove(text.text, brackets, strlen(brackets) + 1);
  return text;
}

stitch__text stitch__difference_text(const stitch_type *type,
                                     const stitch__difference *difference) {
  stitch__text text;
  snprintf(text.text, sizeof text.text,
           "at %.80s, %.7g instead of %.7g (%zu of %zu numbers differ)",
           stitch__index_text(type, difference->element).text, difference->got,
           difference->expected, difference->count, count_numbers(type));
  return text;
}
