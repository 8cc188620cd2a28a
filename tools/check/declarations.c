/* Rules for what a handler says of itself. The registry has already checked its structure. */
#include "tools/check/rules.h"

static void check_gradient_signature(checker *c, const sample *s) {
  bool has_differentiable = false;
  for (const stitch_operand *const *at = c->handler->descriptor.operands; *at; at++)
    has_differentiable |= ((*at)->flags & STITCH_DIFFERENTIABLE) != 0;
  if (!has_differentiable) fail(c, "it has a gradient, but no operand is STITCH_DIFFERENTIABLE");
  gradient_sample(c, s);
}

bool check_descriptor(checker *c, const sample *s) {
  const stitch_handler *handler = &c->handler->descriptor;
  if (handler->gradient) check_gradient_signature(c, s);
  const stitch_operand *first = handler->operands[0];
  if (handler->batching != STITCH_BATCH_SEQUENTIAL && first && first->ranks &&
      !(first->ranks & first->ranks << 1))
    fail(c, "it batches in one call, but the ranks of operand %s (%s) leave no room for the axis",
         first->name, stitch__ranks_text(first->ranks).text);
  return true;
}

static void expect_types(checker *c, const sample *got, const sample *expected, const char *when) {
  FOR_RESULTS(i, expected) {
    if (!stitch__type_equal(&got->types[i], &expected->types[i]))
      fail(c, "%s is %s, but %s %s", sample_label(c, got, i),
           stitch__type_text(&expected->types[i]).text, stitch__type_text(&got->types[i]).text,
           when);
  }
}

static void expect_within(checker *c, const sample *smaller, const sample *bound) {
  FOR_RESULTS(i, bound) {
    const stitch_type *has = &smaller->types[i], *planned = &bound->types[i];
    if (has->dtype != planned->dtype || has->rank != planned->rank ||
        stitch__type_bytes(has) > stitch__type_bytes(planned))
      fail(c, "%s is %s, which does not fit the %s that was planned for larger operands",
           sample_label(c, bound, i), stitch__type_text(has).text, stitch__type_text(planned).text);
  }
}

/* A smaller window leaves a larger result, as in a convolution, and the core then plans again. */
static bool may_be_window(checker *c, const sample *s, int64_t size) {
  bool has_larger = false;
  for (const int64_t *other = sample_sizes(c, s); *other; other++)
    has_larger |= *other > size;
  return has_larger && s->operand_count > 1;
}

bool check_infer(checker *c, const sample *s) {
  enum { REPEATS = 3, SMALLEST_SIZES = 40 };
  if (!c->handler->result_count || !infers_results(c->handler)) return false;
  for (int i = 0; i < REPEATS; i++) {
    sample *again = sample_copy(c, s);
    if (!sample_infer(c, again)) fail(c, "it refuses what it took before: %s", c->error.message);
    expect_types(c, again, s, "when it is asked again");
  }
  for (size_t i = 0; s->attrs[i].name; i++) {
    if (!(c->handler->descriptor.attrs[i]->flags & STITCH_PARAMETER)) continue;
    for (int variation = 0; variation < VARIATIONS; variation++) {
      const sample *varied = sample_varied(c, s, i, variation);
      if (varied)
        expect_types(c, varied, s,
                     format_text(c, "with another value of the parameter %s", s->attrs[i].name));
    }
  }
  for (const int64_t *bound = sample_sizes(c, s); *bound; bound++) {
    if (may_be_window(c, s, *bound)) continue;
    for (int64_t size = *bound - 1; size >= 0; size = size > SMALLEST_SIZES ? size / 2 : size - 1) {
      const sample *smaller = sample_resized(c, s, *bound, size);
      if (smaller) expect_within(c, smaller, s);
    }
  }
  return true;
}
