#include "tools/check/contents.h"

#include <math.h>

/* The sizes of floats rise with their bits, so the bits can be found one by one. */
static uint64_t narrow_float(stitch_dtype dtype, double value) {
  size_t width = stitch__dtype_bytes(dtype);
  uint16_t sign = width == 1 ? 0x80 : 0x8000, bits = 0;
  for (uint16_t bit = sign / 2; bit; bit /= 2) {
    uint16_t wide = bits | bit;
    uint8_t narrow = (uint8_t)wide;
    if (stitch__read_number(dtype, width == 1 ? (void *)&narrow : &wide, 0) <= fabs(value))
      bits = wide;
  }
  return value < 0 ? bits | sign : bits;
}

static uint64_t integer_bits(stitch_dtype dtype, double value) {
  bool is_signed = dtype & (STITCH_I8 | STITCH_I16 | STITCH_I32 | STITCH_I64);
  int64_t whole = (int64_t)floor(fmax(fmin(value, 0x1p62), is_signed ? -0x1p62 : 0));
  return (uint64_t)(dtype == STITCH_PRED ? whole & 1 : whole);
}

void write_number(stitch_dtype dtype, void *numbers, size_t index, double value) {
  if (dtype == STITCH_F32) {
    ((float *)numbers)[index] = (float)value;
  } else if (dtype == STITCH_F64) {
    ((double *)numbers)[index] = value;
  } else {
    uint64_t bits =
        dtype & STITCH__REAL_DTYPES ? narrow_float(dtype, value) : integer_bits(dtype, value);
    switch (stitch__dtype_bytes(dtype)) {
    case 1: ((uint8_t *)numbers)[index] = (uint8_t)bits; break;
    case 2: ((uint16_t *)numbers)[index] = (uint16_t)bits; break;
    case 4: ((uint32_t *)numbers)[index] = (uint32_t)bits; break;
    default: ((uint64_t *)numbers)[index] = bits;
    }
  }
}

/* With no range, integers stay small enough to index a guessed shape. */
char *tensor_random(checker *c, const stitch_type *type, double low, double high) {
  stitch_dtype dtype = stitch__number_dtype(type->dtype);
  if (low == 0 && high == 0) {
    low = dtype & STITCH__REAL_DTYPES ? -2 : 0;
    high = dtype & STITCH__REAL_DTYPES ? 2 : 3;
  }
  size_t width = stitch__dtype_bytes(dtype), count = stitch__type_bytes(type) / width;
  char *numbers = allocate(c, count, width);
  for (size_t i = 0; i < count; i++)
    write_number(dtype, numbers, i, random_between(c, low, high));
  return numbers;
}

contents contents_random(checker *c, const sample *s) {
  contents data = NEW(c, char *, s->count);
  FOR_OPERANDS(i, s) data[i] = tensor_random(c, &s->types[i], s->low, s->high);
  return data;
}

void expect_same(checker *c, const sample *s, contents got, contents expected, const char *fault) {
  FOR_ALL(i, s) {
    if (!sample_writes(s, i)) continue;
    stitch__difference found = stitch__compare(&s->types[i], got[i], expected[i],
                                               stitch__tolerance(&s->handler->descriptor));
    if (found.count)
      fail(c, "%s %s: %s", sample_label(c, s, i), fault,
           stitch__difference_text(&s->types[i], &found).text);
  }
}

void need_repeatable(checker *c) {
  if (c->handler->descriptor.flags & STITCH_SIDE_EFFECTS)
    skip(c, "it has side effects, so two runs need not agree");
}
