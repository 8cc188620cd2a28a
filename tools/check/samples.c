/* Where the calls come from: a descriptor's samples, or guesses from the signature. */
#include "program/program.h"
#include "tools/check/sample.h"

enum { MOST_GUESSES = 3, SQUARE_SIZE = 6 };

static stitch_type parse_type(checker *c, size_t number, const char *text) {
  if (!*text) return (stitch_type){0};
  stitch_program *program;
  require(c, stitch_program_create(c->registry, &program, &c->error));
  if (stitch_program_add_input(program, text, text, 0, &c->error) != STITCH_OK)
    fail(c, "sample %zu is no valid call: %s", number, c->error.message);
  stitch_type type = stitch__value_type(&program->values.items[0]);
  stitch_program_release(program);
  return type;
}

static const sample *read_sample(checker *c, size_t number) {
  const stitch_sample *given = c->handler->descriptor.samples[number];
  size_t operands = STITCH__LENGTH(given->operands), stated = STITCH__LENGTH(given->results);
  if (!stated && c->handler->result_count && !c->handler->descriptor.infer)
    fail(c, "sample %zu must state the types of the results, since there is no `infer`", number);
  sample *s =
      sample_new(c, c->handler, operands, stated ? stated : c->handler->result_count, given->attrs);
  for (size_t i = 0; i < operands + stated; i++)
    s->types[i] =
        parse_type(c, number, i < operands ? given->operands[i] : given->results[i - operands]);
  s->low = given->low;
  s->high = given->high;
  if (!sample_infer(c, s)) fail(c, "sample %zu is no valid call: %s", number, c->error.message);
  return s;
}

static const stitch_attr *guess_attrs(checker *c) {
  stitch_attr *attrs = NEW(c, stitch_attr, c->handler->attr_count + 1);
  for (size_t i = 0; i < c->handler->attr_count; i++) {
    const stitch_attr_spec *spec = c->handler->descriptor.attrs[i];
    attrs[i] = spec->value;
    if (!(spec->flags & STITCH_REQUIRED)) continue;
    if (attrs[i].type == STITCH_ATTR_FLOAT) attrs[i].as.f = 0.5;
    if (attrs[i].type == STITCH_ATTR_INT) attrs[i].as.i = !(spec->flags & STITCH_AXIS);
  }
  return attrs;
}

/* The `turn`-th member of a set of bits, going round. */
static unsigned pick(uint32_t set, int turn) {
  for (turn %= __builtin_popcount(set); turn; turn--)
    set &= set - 1;
  return (unsigned)__builtin_ctz(set);
}

typedef struct recipe {
  int rank;
  bool is_square; /* suits products, whose axes must match crosswise */
} recipe;

/* Odd sizes leave a remainder after any vector loop. */
static stitch_type guess_type(const stitch_operand *declared, recipe r, int dtype_turn) {
  static const int64_t from_last[STITCH_MAX_RANK] = {37, 5, 3, 3, 3, 3, 3, 3};
  bool has_rank = !declared->ranks || declared->ranks & STITCH_RANK(r.rank);
  stitch_type type = {
      1U << pick(declared->dtypes ? declared->dtypes : STITCH_F32 | STITCH_I16, dtype_turn),
      has_rank ? r.rank : (int)pick(declared->ranks, 0)};
  for (int axis = 0; axis < type.rank; axis++)
    type.shape[axis] = r.is_square ? SQUARE_SIZE : from_last[type.rank - 1 - axis];
  return type;
}

/* Each turn takes other dtypes, and every second one leaves out the optional operands. */
static sample *guess(checker *c, recipe r, int turn) {
  const stitch__handler *handler = c->handler;
  size_t operands = handler->operand_count;
  if (operands && handler->descriptor.operands[operands - 1]->flags & STITCH_VARIADIC) operands++;
  sample *s = sample_new(c, handler, operands, handler->result_count, guess_attrs(c));
  s->is_guess = true;
  for (size_t i = 0; i < operands; i++)
    if (turn % 2 == 0 || !(sample_declared(s, i)->flags & STITCH_OPTIONAL))
      s->types[i] = guess_type(sample_declared(s, i), r, turn);
  return sample_infer(c, s) ? s : NULL;
}

static bool is_among(const sample *s, const sample *const *others) {
  for (; *others; others++) {
    bool is_same = true;
    for (size_t i = 0; i < s->operand_count; i++)
      is_same &= stitch__type_equal(&s->types[i], &(*others)->types[i]);
    if (is_same) return true;
  }
  return false;
}

static const sample **guess_samples(checker *c) {
  static const recipe recipes[] = {{2}, {1}, {3}, {2, true}, {3, true}, {4, true}, {0}};
  if (c->handler->result_count && !c->handler->descriptor.infer)
    skip(c, "it has neither `infer` nor `samples`, so no call of it is known");
  const sample **samples = NEW(c, const sample *, MOST_GUESSES + 2);
  int count = 0;
  for (size_t i = 0; i < STITCH__COUNT(recipes) && count < MOST_GUESSES; i++) {
    sample *s = guess(c, recipes[i], count);
    if (!s && count) s = guess(c, recipes[i], 0);
    if (s && !is_among(s, samples)) samples[count++] = s;
  }
  if (!count) skip(c, "it needs `samples`, since it refuses each guess: %s", c->error.message);
  const int64_t size = *sample_sizes(c, samples[0]);
  if (size) samples[count] = sample_enlarged(c, samples[0], size, MANY_BLOCKS);
  return samples;
}

const sample **samples_find(checker *c) {
  size_t count = STITCH__LENGTH(c->handler->descriptor.samples);
  if (!count) return guess_samples(c);
  const sample **samples = NEW(c, const sample *, count + 1);
  for (size_t i = 0; i < count; i++)
    samples[i] = read_sample(c, i);
  return samples;
}
