/* Compares a gradient with central differences, along random directions of one operand at a time.
 */
#include "tools/check/rules.h"

#include <math.h>

enum { DIRECTIONS = 5, MAJORITY = 3 };
static const double allowed_share = 0.02;

static bool is_differentiable(const sample *s, size_t operand) {
  return sample_declared(s, operand)->flags & STITCH_DIFFERENTIABLE;
}

/* A sample may leave out optional operands at its end, which the gradient's call must count. */
static size_t padded_operand_count(const sample *s) {
  size_t declared = s->handler->operand_count;
  if (declared && s->handler->descriptor.operands[declared - 1]->flags & STITCH_VARIADIC)
    declared--;
  return STITCH__MAX(s->operand_count, declared);
}

sample *gradient_sample(checker *c, const sample *s) {
  const char *name = s->handler->descriptor.gradient;
  const stitch__handler *handler = stitch__registry_handler(c->registry, name);
  if (!handler) return NULL;
  size_t operands = padded_operand_count(s), results = s->count - s->operand_count;
  sample *g = sample_new(c, handler, operands + 2 * results, s->operand_count, s->attrs);
  memcpy(g->types, s->types, s->operand_count * sizeof *s->types);
  for (size_t i = 0; i < 2 * results; i++)
    g->types[operands + i] = s->types[s->operand_count + i % results];
  g->count = g->operand_count;
  for (size_t i = 0; i < s->operand_count; i++)
    if (is_differentiable(s, i)) g->types[g->count++] = s->types[i];
  const sample *expected = sample_copy(c, g);
  if (!sample_infer(c, g))
    fail(c, "its gradient refuses the operands, results and cotangents: %s", c->error.message);
  FOR_RESULTS(i, g) {
    if (!stitch__type_equal(&g->types[i], &expected->types[i]))
      fail(c, "%s of its gradient is %s, expected %s", sample_label(c, g, i),
           stitch__type_text(&g->types[i]).text, stitch__type_text(&expected->types[i]).text);
  }
  return g;
}

typedef struct experiment {
  const sample *sample;
  rig *forward;
  contents operands;
  contents cotangents; /* at the indices of the results */
} experiment;

/* The change of the sum of results times cotangents: as it was measured, and as the gradient has
 * it. */
typedef struct estimate {
  double measured, predicted;
  double size, noise; /* of the terms of those sums, and of their rounding */
  double step;
} estimate;

static double relative_spacing(stitch_dtype dtype) {
  switch (dtype) {
  case STITCH_F64: return 0x1p-52;
  case STITCH_F32: return 0x1p-23;
  case STITCH_F16: return 0x1p-10;
  case STITCH_BF16: return 0x1p-7;
  default: return 0x1p-2;
  }
}

static void add_measured(const experiment *x, contents ahead, contents behind, estimate *e) {
  const sample *s = x->sample;
  double squares = 0;
  FOR_RESULTS(i, s) {
    stitch_dtype dtype = s->types[i].dtype;
    for (size_t j = 0; dtype & STITCH__REAL_DTYPES && j < element_count(&s->types[i]); j++) {
      double weight = stitch__read_number(dtype, x->cotangents[i], j);
      double a = stitch__read_number(dtype, ahead[i], j),
             b = stitch__read_number(dtype, behind[i], j);
      e->measured += weight * (a - b);
      if (a != b) squares += pow(weight * a * relative_spacing(dtype), 2);
    }
  }
  e->noise = 2 * sqrt(squares);
}

static estimate measure(checker *c, const experiment *x, size_t operand, const char *gradient,
                        const double *direction, double step) {
  const stitch_type *type = &x->sample->types[operand];
  size_t count = element_count(type);
  contents after[2], moved[2];
  for (int side = 0; side < 2; side++) {
    moved[side] =
        memcpy(NEW(c, char *, x->sample->count), x->operands, x->sample->count * sizeof(char *));
    moved[side][operand] = NEW(c, char, stitch__type_bytes(type));
    for (size_t i = 0; i < count; i++)
      write_number(type->dtype, moved[side][operand], i,
                   stitch__read_number(type->dtype, x->operands[operand], i) +
                       (side ? -step : step) * direction[i]);
    after[side] = rig_try(x->forward, x->sample, moved[side]);
    if (!after[side]) return (estimate){NAN};
  }
  estimate e = {.step = step};
  for (size_t i = 0; i < count; i++) {
    double term = stitch__read_number(type->dtype, gradient, i) *
                  (stitch__read_number(type->dtype, moved[0][operand], i) -
                   stitch__read_number(type->dtype, moved[1][operand], i));
    e.predicted += term;
    e.size += term * term;
  }
  add_measured(x, after[0], after[1], &e);
  e.size = fmax(sqrt(e.size), fabs(e.measured));
  return e;
}

/* Across a pole or a jump, two steps measure unlike slopes, and neither is the gradient. */
static bool have_one_slope(const estimate *a, const estimate *b, double share) {
  double slope = a->measured / a->step;
  return fabs(slope - b->measured / b->step) <=
         share * fabs(slope) + a->noise / a->step + b->noise / b->step;
}

/* A long step suffers from kinks and curvature and a short one from rounding, so one step that
 * agrees is enough. It fails if two steps in a row agree with each other instead. */
static outcome try_direction(checker *c, const experiment *x, size_t operand, const char *gradient,
                             estimate *out_wrong) {
  static const double steps[] = {0x1p-14, 0x1p-11, 0x1p-8, 0x1p-5, 0x1p-3};
  const sample *s = x->sample;
  const stitch_type *type = &s->types[operand];
  stitch_type flat = {STITCH_F64, 1, {(int64_t)element_count(type)}};
  const double *direction = (const double *)tensor_random(c, &flat, -1, 1);
  double scale = s->high > s->low ? s->high - s->low : 4;
  double share = allowed_share + 2 * relative_spacing(type->dtype);
  estimate last = {NAN};
  outcome found = SKIPPED;
  for (size_t i = 0; i < STITCH__COUNT(steps); i++) {
    if (steps[i] < 2 * relative_spacing(type->dtype)) continue;
    estimate e = measure(c, x, operand, gradient, direction, steps[i] * scale);
    if (!isfinite(e.measured) || e.noise > e.size / 4) continue;
    if (fabs(e.measured - e.predicted) <= share * e.size + e.noise) return PASSED;
    if (last.step && have_one_slope(&last, &e, share)) {
      found = FAILED;
      *out_wrong = e;
    }
    last = e;
  }
  return found;
}

/* The directions vote, since one may hit or miss by chance. False if they cannot tell. */
static bool check_operand(checker *c, const experiment *x, size_t operand, const char *gradient) {
  int votes[FAILED + 1] = {0};
  estimate wrong = {0};
  for (int turn = 0; turn < DIRECTIONS && votes[PASSED] < MAJORITY; turn++)
    votes[try_direction(c, x, operand, gradient, &wrong)]++;
  if (votes[FAILED] < MAJORITY) return votes[PASSED] >= MAJORITY;
  fail(c, "for a small step in %s, %s predicts a change of %.4g, but it is %.4g",
       sample_label(c, x->sample, operand), x->sample->handler->descriptor.gradient,
       wrong.predicted, wrong.measured);
}

/* Draws the cotangents, and gives what the gradient handler makes of them. */
static contents run_gradient(checker *c, const sample *g, experiment *x) {
  const sample *s = x->sample;
  contents after = rig_run(x->forward, s, x->operands), given = NEW(c, char *, g->count);
  size_t shift = padded_operand_count(s) - s->operand_count;
  FOR_OPERANDS(i, s) given[i] = x->operands[i];
  FOR_RESULTS(i, s) {
    given[shift + i] = after[i];
    given[shift + i + s->count - s->operand_count] = x->cotangents[i] =
        tensor_random(c, &s->types[i], 0, 0);
  }
  return eager_run(c, g, given);
}

bool check_gradient(checker *c, const sample *s) {
  const char *name = c->handler->descriptor.gradient;
  if (!name) return false;
  need_repeatable(c);
  const sample *g = gradient_sample(c, s);
  if (!g) skip(c, "%s is not at hand: name its directory with --plugins", name);
  if (!on_cuda(c) && !g->handler->descriptor.cpu) skip(c, "%s has no CPU implementation", name);
  FOR_ALL(i, s) {
    if (s->types[i].dtype & STITCH__COMPLEX_DTYPES) skip(c, "complex gradients are not checked");
  }
  experiment x = {s, rig_open(c, c->device, s, EAGER, 0), contents_random(c, s),
                  NEW(c, char *, s->count)};
  contents gradients = run_gradient(c, g, &x) + g->operand_count;
  bool is_claimed = false, is_proven = true;
  for (size_t i = 0; i < s->operand_count; i++) {
    if (!is_differentiable(s, i)) continue;
    const char *gradient = *gradients++;
    if (!(s->types[i].dtype & STITCH__REAL_DTYPES)) continue;
    is_claimed = true;
    is_proven &= check_operand(c, &x, i, gradient);
  }
  if (!is_claimed) skip(c, "no sample has a real operand that is differentiable");
  if (!is_proven)
    skip(c, "it needs `samples` with a range in which its results are finite and smooth");
  return true;
}
