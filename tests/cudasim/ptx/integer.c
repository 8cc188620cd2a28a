/* Integer arithmetic, bit operations and moves. */
#include "machine.h"

static uint64_t product(const struct instruction *in, uint64_t a, uint64_t b) {
  struct type type = in->type;
  a = extend(type, a);
  b = extend(type, b);
  if (!(in->flags & HIGH)) return a * b;
  if (type.bits < 64) return a * b >> type.bits;
  if (type.kind == SIGNED) return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> 64);
  return (uint64_t)((unsigned __int128)a * b >> 64);
}

static uint64_t product_of_24_bits(const struct instruction *in, uint64_t a, uint64_t b) {
  struct type narrow = {in->type.kind, 24};
  return extend(narrow, a) * extend(narrow, b) >> (in->flags & HIGH ? 16 : 0);
}

/* PTX leaves the result of a division by zero open. */
static uint64_t quotient(struct type type, uint64_t a, uint64_t b) {
  a = extend(type, a);
  b = extend(type, b);
  if (!b) return UINT64_MAX;
  if (!((a | b) >> 32)) return (uint32_t)a / (uint32_t)b;
  if (type.kind != SIGNED) return a / b;
  return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t saturated(int64_t value) {
  return value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value;
}

static uint64_t shifted_right(struct type type, uint64_t value, uint32_t count) {
  value = extend(type, value);
  if (type.kind == SIGNED) return (int64_t)value >> (count < 64 ? count : 63);
  return count < 64 ? value >> count : 0;
}

static uint64_t funnel(const struct instruction *in, uint32_t low, uint32_t high, uint32_t count) {
  uint64_t both = (uint64_t)high << 32 | low;
  count = !(in->flags & CLAMP) ? count & 31 : count < 32 ? count : 32;
  return in->flags & LEFT ? both << count >> 32 : both >> count;
}

static uint64_t field(struct type type, uint64_t value, uint8_t start, uint8_t length) {
  if (!length) return 0;
  struct type of_field = {type.kind, length < 64 ? length : 64};
  return extend(of_field, shifted_right(type, value, start));
}

static uint64_t inserted(uint64_t bits, uint64_t base, uint8_t start, uint8_t length) {
  if (start >= 64) return base;
  uint64_t mask = low_bits(UINT64_MAX, length) << start;
  return (base & ~mask) | (bits << start & mask);
}

static unsigned bit_length(uint64_t value) {
  return value ? 64 - __builtin_clzll(value) : 0;
}

static uint64_t top_bit(const struct instruction *in, uint64_t value) {
  value = extend(in->type, value);
  unsigned length = bit_length(is_less(in->type, value, 0) ? ~value : value);
  if (!length) return UINT32_MAX;
  return in->flags & SHIFT_AMOUNT ? in->type.bits - length : length - 1;
}

/* The n-th set bit from `start` on, upwards or, for a negative n, downwards. */
static uint64_t nth_set_bit(uint32_t mask, uint32_t start, int32_t n) {
  if (!n) return start < 32 && mask >> start & 1 ? start : UINT32_MAX;
  int32_t step = n > 0 ? 1 : -1;
  for (uint32_t at = start; at < 32; at += step) {
    if (mask >> at & 1) n -= step;
    if (!n) return at;
  }
  return UINT32_MAX;
}

static uint64_t reversed(struct type type, uint64_t value) {
  uint64_t bits = 0;
  for (unsigned i = 0; i < type.bits; i++)
    bits = bits << 1 | (value >> i & 1);
  return bits;
}

static uint64_t permuted(uint32_t low, uint32_t high, uint64_t selectors) {
  uint64_t both = (uint64_t)high << 32 | low, bytes = 0;
  for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = both >> 8 * (selectors & 7) & 0xff;
    if (selectors & 8) byte = byte & 0x80 ? 0xff : 0;
    bytes |= byte << 8 * i;
  }
  return bytes;
}

static uint64_t looked_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t bits = 0;
  for (unsigned i = 0; i < 8; i++)
    if (table >> i & 1) bits |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return bits;
}

static uint64_t dot_of_bytes(const struct instruction *in, uint64_t a, uint64_t b) {
  struct type of_a = {in->type.kind, 8}, of_b = {in->source_type.kind, 8};
  uint64_t total = 0;
  for (unsigned shift = 0; shift < 32; shift += 8)
    total += extend(of_a, a >> shift) * extend(of_b, b >> shift);
  return total;
}

/* Adds or subtracts as one step of a wider operation. After a subtraction the carry means that
 * there was no borrow: the ISA says otherwise, but nvcc's 128-bit division relies on it. */
static uint64_t chained(const struct instruction *in, struct warp *warp, unsigned lane, uint64_t a,
                        uint64_t b, bool subtracts, bool takes_carry) {
  uint64_t *carry = &warp->registers[CARRY_REGISTER].lane[lane];
  unsigned __int128 total = takes_carry ? *carry & 1 : subtracts;
  total += low_bits(a, in->type.bits);
  total += low_bits(subtracts ? ~b : b, in->type.bits);
  if (in->flags & SETS_CARRY) *carry = (uint64_t)(total >> in->type.bits);
  return (uint64_t)total;
}

LANEWISE(move, a)
LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(add_saturating, saturated((int64_t)(extend(type, a) + extend(type, b))))
LANEWISE(subtract_saturating, saturated((int64_t)(extend(type, a) - extend(type, b))))
LANEWISE(multiply_low, (a * b))
LANEWISE(multiply, product(in, a, b))
LANEWISE(multiply_low_add, (a * b) + c)
LANEWISE(multiply_add, product(in, a, b) + c)
LANEWISE(multiply_24, product_of_24_bits(in, a, b))
LANEWISE(multiply_24_add, product_of_24_bits(in, a, b) + c)
LANEWISE(divide, quotient(type, a, b))
LANEWISE(modulo, a - quotient(type, a, b) * b)
LANEWISE(negate, -a)
LANEWISE(absolute, is_less(type, a, 0) ? -a : a)
LANEWISE(minimum, is_less(type, a, b) ? a : b)
LANEWISE(maximum, is_less(type, a, b) ? b : a)
LANEWISE(distance_add, c + (is_less(type, a, b) ? b - a : a - b))
LANEWISE(bit_and, (a & b))
LANEWISE(bit_or, a | b)
LANEWISE(bit_xor, a ^ b)
LANEWISE(bit_not, ~a)
LANEWISE(logical_not, !extend(type, a))
LANEWISE(shift_left, (uint32_t)b < 64 ? a << (uint32_t)b : 0)
LANEWISE(shift_right, shifted_right(type, a, b))
LANEWISE(shift_funnel, funnel(in, a, b, c))
LANEWISE(extract, field(type, a, b, c))
LANEWISE(insert, inserted(a, b, c, d))
LANEWISE(count_ones, __builtin_popcountll(extend(type, a)))
LANEWISE(count_zeros, type.bits - bit_length(extend(type, a)))
LANEWISE(find_top_bit, top_bit(in, a))
LANEWISE(find_nth_bit, nth_set_bit(a, b, c))
LANEWISE(reverse, reversed(type, a))
LANEWISE(permute, permuted(a, b, c))
LANEWISE(look_up, looked_up(a, b, c, d))
LANEWISE(dot_add, dot_of_bytes(in, a, b) + c)
LANEWISE(add_first, chained(in, warp, lane, a, b, false, false))
LANEWISE(add_next, chained(in, warp, lane, a, b, false, true))
LANEWISE(subtract_first, chained(in, warp, lane, a, b, true, false))
LANEWISE(subtract_next, chained(in, warp, lane, a, b, true, true))
LANEWISE(multiply_add_first, chained(in, warp, lane, product(in, a, b), c, false, false))
LANEWISE(multiply_add_next, chained(in, warp, lane, product(in, a, b), c, false, true))
LANEWISE(choose, cs[0] >> lane & 1 ? a : b)

static void pack(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  unsigned parts = in->operand_count - 1, bits = in->type.bits / parts;
  FOR_LANES(lane, lanes) {
    uint64_t whole = 0;
    for (unsigned i = 0; i < parts; i++)
      whole |= low_bits(source(in, warp, 1 + i)[lane], bits) << i * bits;
    result(in, warp, 0)[lane] = whole;
  }
}

static void unpack(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  unsigned parts = in->operand_count - 1, bits = in->type.bits / parts;
  FOR_LANES(lane, lanes) {
    uint64_t whole = source(in, warp, parts)[lane];
    for (unsigned i = 0; i < parts; i++)
      result(in, warp, i)[lane] = whole >> i * bits;
  }
}

const struct opcode integer_opcodes[] = {
    {"mov", pack, FOR_INTEGER, 3, 5, PACKS},
    {"mov", unpack, FOR_INTEGER, 3, 5, UNPACKS},
    {"mov", move, FOR_VALUES, 2, 2},
    {"cvta", move, FOR_INTEGER, 2, 2},
    {"selp", choose, FOR_VALUES, 4, 4},
    {"add", add_first, FOR_INTEGER, 3, 3, SETS_CARRY},
    {"add", add_saturating, FOR_INTEGER, 3, 3, SATURATE},
    {"add", add, FOR_INTEGER, 3, 3},
    {"addc", add_next, FOR_INTEGER, 3, 3},
    {"sub", subtract_first, FOR_INTEGER, 3, 3, SETS_CARRY},
    {"sub", subtract_saturating, FOR_INTEGER, 3, 3, SATURATE},
    {"sub", subtract, FOR_INTEGER, 3, 3},
    {"subc", subtract_next, FOR_INTEGER, 3, 3},
    {"mul", multiply, FOR_INTEGER, 3, 3, HIGH},
    {"mul", multiply, FOR_INTEGER, 3, 3, WIDE},
    {"mul", multiply_low, FOR_INTEGER, 3, 3},
    {"mad", multiply_add_first, FOR_INTEGER, 4, 4, SETS_CARRY},
    {"mad", multiply_add, FOR_INTEGER, 4, 4, HIGH},
    {"mad", multiply_add, FOR_INTEGER, 4, 4, WIDE},
    {"mad", multiply_low_add, FOR_INTEGER, 4, 4},
    {"madc", multiply_add_next, FOR_INTEGER, 4, 4},
    {"mul24", multiply_24, FOR_INTEGER, 3, 3},
    {"mad24", multiply_24_add, FOR_INTEGER, 4, 4},
    {"div", divide, FOR_INTEGER, 3, 3},
    {"rem", modulo, FOR_INTEGER, 3, 3},
    {"neg", negate, FOR_INTEGER, 2, 2},
    {"abs", absolute, FOR_INTEGER, 2, 2},
    {"min", minimum, FOR_INTEGER, 3, 3},
    {"max", maximum, FOR_INTEGER, 3, 3},
    {"sad", distance_add, FOR_INTEGER, 4, 4},
    {"dp4a", dot_add, FOR_INTEGER, 4, 4},
    {"and", bit_and, FOR_INTEGER, 3, 3},
    {"or", bit_or, FOR_INTEGER, 3, 3},
    {"xor", bit_xor, FOR_INTEGER, 3, 3},
    {"not", bit_not, FOR_INTEGER, 2, 2},
    {"cnot", logical_not, FOR_INTEGER, 2, 2},
    {"lop3", look_up, FOR_INTEGER, 5, 5},
    {"shl", shift_left, FOR_INTEGER, 3, 3},
    {"shr", shift_right, FOR_INTEGER, 3, 3},
    {"shf", shift_funnel, FOR_INTEGER, 4, 4},
    {"bfe", extract, FOR_INTEGER, 4, 4},
    {"bfi", insert, FOR_INTEGER, 5, 5},
    {"popc", count_ones, FOR_INTEGER, 2, 2},
    {"clz", count_zeros, FOR_INTEGER, 2, 2},
    {"bfind", find_top_bit, FOR_INTEGER, 2, 2},
    {"fns", find_nth_bit, FOR_INTEGER, 4, 4},
    {"brev", reverse, FOR_INTEGER, 2, 2},
    {"prmt", permute, FOR_INTEGER, 4, 4},
    {NULL},
};
