/* Every pair of dtypes, bit for bit, against rules worked out in long double, which holds them all.
 */
#include <float.h>

#include "harness.h"

_Static_assert(LDBL_MANT_DIG >= 64, "long double must hold every 64-bit integer");

static const struct format {
  stitch_dtype dtype;
  enum { REAL, SIGNED, UNSIGNED, TRUTH } kind;
  int bits, fraction;
} formats[] = {
    {STITCH_F32, REAL, 32, 23}, {STITCH_F64, REAL, 64, 52}, {STITCH_F16, REAL, 16, 10},
    {STITCH_BF16, REAL, 16, 7}, {STITCH_I8, SIGNED, 8},     {STITCH_I16, SIGNED, 16},
    {STITCH_I32, SIGNED, 32},   {STITCH_I64, SIGNED, 64},   {STITCH_U8, UNSIGNED, 8},
    {STITCH_U16, UNSIGNED, 16}, {STITCH_U32, UNSIGNED, 32}, {STITCH_U64, UNSIGNED, 64},
    {STITCH_PRED, TRUTH, 8},
};

static uint64_t ones(int count) {
  return UINT64_MAX >> (64 - count);
}

static int bias(const struct format *format) {
  return (int)ones(format->bits - format->fraction - 2);
}

static long double decode(const struct format *format, uint64_t bits) {
  bool top = bits >> (format->bits - 1);
  if (format->kind == TRUTH) return bits != 0;
  if (format->kind != REAL)
    return bits - (format->kind == SIGNED && top ? ldexpl(1, format->bits) : 0);
  uint64_t fraction = bits & ones(format->fraction);
  int exponent = (int)((bits & ones(format->bits - 1)) >> format->fraction);
  if (exponent > 2 * bias(format)) return fraction ? NAN : top ? -INFINITY : INFINITY;
  if (exponent > 0) fraction += UINT64_C(1) << format->fraction;
  long double size = ldexpl(fraction, exponent + !exponent - bias(format) - format->fraction);
  return top ? -size : size;
}

static uint64_t encode_real(const struct format *format, long double x) {
  uint64_t infinity = (uint64_t)(2 * bias(format) + 1) << format->fraction, bits = infinity;
  if (isnan(x)) return infinity | UINT64_C(1) << (format->fraction - 1);
  int exponent = ilogbl(fmaxl(fabsl(x), ldexpl(1, 1 - bias(format))));
  if (exponent <= bias(format))
    bits = ((uint64_t)(exponent + bias(format) - 1) << format->fraction) +
           (uint64_t)rintl(ldexpl(fabsl(x), format->fraction - exponent));
  return bits | (uint64_t)(signbit(x) != 0) << (format->bits - 1);
}

static uint64_t encode(const struct format *format, long double x, bool saturate) {
  if (format->kind == REAL) return encode_real(format, x);
  if (format->kind == TRUTH) return x != 0;
  long double high = ones(format->bits - (format->kind == SIGNED));
  if (saturate)
    x = isnan(x) ? 0 : fminl(fmaxl(truncl(x), format->kind == SIGNED ? -high - 1 : 0), high);
  return (x < 0 ? 0 - (uint64_t)-x : (uint64_t)x) & ones(format->bits);
}

static uint64_t bits_at(const struct format *format, const void *elements, int64_t at) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)elements + at * format->bits / 8, format->bits / 8);
  return bits;
}

/* The limits of each integer type and the ties of each real one, with their neighbours in `format`.
 */
static DLTensor *hard_cases(fixture *f, const struct format *format) {
  static const long double values[] = {
      0,         0.5,         1.5,       0x1p7,     0x1p8,        0x1p15,         0x1p16,
      0x1p31,    0x1p32,      0x1p63,    0x1p64,    65520,        0x1.002p0,      0x1.006p0,
      0x1.01p0,  0x1.01p30,   0x1.01p60, 0x1.01p63, 0x1.000001p0, 0x1.000001p62,  0x1p-25,
      0x1.8p-24, 0x1.ffcp-15, 0x1p-134,  0x1p-150,  0x1.ffp127,   0x1.ffffffp127, INFINITY,
      NAN};
  char elements[COUNT(values) * 6 * 8];
  int64_t count = 0;
  for (size_t index = 0; index < COUNT(values); index++)
    for (int variant = 0; variant < 6; variant++) {
      uint64_t bits =
          encode(format, variant < 3 ? values[index] : -values[index], true) + variant % 3 - 1;
      memcpy(elements + count++ * format->bits / 8, &bits, format->bits / 8);
    }
  return tensor_of(f, (stitch_type){format->dtype, 1, {count}}, elements);
}

static void check_elements(fixture *f, const struct format *from, DLTensor *x,
                           const struct format *to, DLTensor *y, bool zeros) {
  const void *xs = tensor_read(f, x), *ys = tensor_read(f, y);
  for (int64_t at = 0, count = stitch_elements(x); at < count; at++) {
    long double value = decode(from, bits_at(from, xs, at));
    uint64_t expected = zeros ? 0 : encode(to, value, from->kind == REAL);
    CHECK(bits_at(to, ys, at) == expected, "%s %La as %s is %#lx, expected %#lx",
          stitch_dtype_name(from->dtype), value, stitch_dtype_name(to->dtype), bits_at(to, ys, at),
          expected);
  }
}

static void check_cast(fixture *f, const struct format *from, DLTensor *x,
                       const struct format *to) {
  const stitch_attr *attrs = STITCH_VALUES(STITCH_STRING("dtype", stitch_dtype_name(to->dtype)));
  stitch_type type = stitch_type_of(x);
  type.dtype = to->dtype;
  DLTensor *y = tensor_of(f, type, NULL), *dy = random_bytes(f, type), *dx = blank_like(f, x);
  OK(invoke(f, "cast", "", STITCH_TENSORS(x), STITCH_TENSORS(y), attrs));
  OK(invoke(f, "cast", "_grad", STITCH_TENSORS(x, y, dy), STITCH_TENSORS(dx), attrs));
  check_elements(f, from, x, to, y, false);
  check_elements(f, to, dy, from, dx, from->kind != REAL || to->kind != REAL);
}

TEST_ON_EACH(cast, every_pair_of_dtypes) {
  for (const struct format *from = formats; from < formats + COUNT(formats); from++) {
    DLTensor *hard = hard_cases(f, from),
             *any = random_bytes(f, (stitch_type){from->dtype, 1, {70}});
    for (const struct format *to = formats; to < formats + COUNT(formats); to++) {
      check_cast(f, from, hard, to);
      check_cast(f, from, any, to);
    }
    free_tensors(f);
    skewed = !skewed;
  }
}

TEST_ON_EACH(cast, empty_and_several_tiles) {
  static const char *const types[] = {"f32[0]", "f32[]", "f32[17011]"};
  for (size_t index = 0; index < COUNT(types); index++)
    check_cast(f, &formats[0], random_bytes(f, type_parse(types[index])), &formats[2]);
}
