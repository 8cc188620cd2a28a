/* Comparisons and the logic of predicates. */
#include "formats.h"

#define PREDICATE_LOGIC(name, expression)                                                          \
  static void name(const struct instruction *in, struct warp *warp, uint32_t lanes) {              \
    uint32_t a = *source(in, warp, 1), b = *source(in, warp, 2);                                   \
    (void)b;                                                                                       \
    set_predicate(warp, in->operands[0], lanes, (expression));                                     \
  }

PREDICATE_LOGIC(move, a)
PREDICATE_LOGIC(invert, ~a)
PREDICATE_LOGIC(both, (a & b))
PREDICATE_LOGIC(either, a | b)
PREDICATE_LOGIC(differ, a ^ b)

static enum relation relate_floats(const struct instruction *in, uint64_t a, uint64_t b) {
  struct type type = in->source_type;
  double x = decode_float(type, in->flags & FLUSH ? flush_subnormal(type, a) : a);
  double y = decode_float(type, in->flags & FLUSH ? flush_subnormal(type, b) : b);
  return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
}

/* `shift` picks one of a pair of floats. */
static uint32_t compare(const struct instruction *in, const struct warp *warp, uint32_t lanes,
                        unsigned shift) {
  const uint64_t *a = source(in, warp, 1), *b = source(in, warp, 2);
  struct type type = in->source_type;
  uint32_t holds = 0;
  if (is_float(type)) {
    FOR_LANES(lane, lanes) {
      holds |= (uint32_t) !!(in->accepts & relate_floats(in, a[lane] >> shift, b[lane] >> shift))
               << lane;
    }
    return holds;
  }
  /* Moved to the top and biased, every integer type compares as unsigned. */
  unsigned spare = (64 - type.bits) & 63;
  uint64_t bias = type.kind == SIGNED ? UINT64_C(1) << 63 : 0;
  FOR_LANES(lane, lanes) {
    uint64_t x = a[lane] << spare ^ bias, y = b[lane] << spare ^ bias;
    holds |= (in->accepts >> ((x >= y) + (x > y)) & 1U) << lane;
  }
  return holds;
}

static uint32_t with_third(const struct instruction *in, const struct warp *warp, uint32_t holds) {
  return in->mode ? combine(in, holds, *source(in, warp, 3), 0) : holds;
}

static void set_predicates(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  uint32_t holds = compare(in, warp, lanes, 0), first = with_third(in, warp, holds);
  uint32_t second = with_third(in, warp, in->type.paired ? compare(in, warp, lanes, 16) : ~holds);
  set_predicate(warp, in->second_result, lanes, second);
  set_predicate(warp, in->operands[0], lanes, first);
}

static void set_value(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  uint32_t low = with_third(in, warp, compare(in, warp, lanes, 0));
  uint32_t high = in->source_type.paired ? with_third(in, warp, compare(in, warp, lanes, 16)) : 0;
  uint64_t yes = is_float(in->type) ? encode_float(in->type, 1, NEAREST) : UINT64_MAX;
  if (in->source_type.paired) yes &= 0xffff;
  FOR_LANES(lane, lanes) {
    result(in, warp, 0)[lane] = (low >> lane & 1 ? yes : 0) | (high >> lane & 1 ? yes << 16 : 0);
  }
}

static enum category categorize(struct type type, uint64_t bits) {
  double value = decode_float(type, bits);
  if (!isfinite(value)) return isnan(value) ? IS_NAN : IS_INFINITE;
  return flush_subnormal(type, bits) == bits || value == 0 ? IS_NORMAL : IS_SUBNORMAL;
}

static void test_category(const struct instruction *in, struct warp *warp, uint32_t lanes) {
  uint32_t holds = 0;
  FOR_LANES(lane, lanes) {
    if (in->accepts & categorize(in->type, source(in, warp, 1)[lane])) holds |= 1U << lane;
  }
  set_predicate(warp, in->operands[0], lanes, holds);
}

const struct opcode compare_opcodes[] = {
    {"mov", move, FOR_PREDICATE, 2, 2},
    {"not", invert, FOR_PREDICATE, 2, 2},
    {"and", both, FOR_PREDICATE, 3, 3},
    {"or", either, FOR_PREDICATE, 3, 3},
    {"xor", differ, FOR_PREDICATE, 3, 3},
    {"setp", set_predicates, FOR_VALUES, 3, 4},
    {"set", set_value, FOR_VALUES, 3, 4},
    {"testp", test_category, FOR_FLOAT, 2, 2},
    {NULL},
};
