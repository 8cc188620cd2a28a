/* Maps a call over a new leading axis, as its `batching` tells a framework to. */
#include "tools/check/rules.h"

enum { BATCH = 3 };

/* Puts `size` first, and then axes of 1 until `rank` follow it. */
static void prepend(stitch_type *type, int64_t size, int rank) {
  stitch_type had = *type;
  type->rank = rank + 1;
  type->shape[0] = size;
  for (int axis = 0, added = rank - had.rank; axis < rank; axis++)
    type->shape[axis + 1] = axis < added ? 1 : had.shape[axis - added];
}

/* False for a call that stays sequential. */
static bool raise_axes(checker *c, sample *s) {
  for (size_t i = 0; s->attrs[i].name; i++) {
    stitch_attr *attr = &s->attrs[i];
    if (!(s->handler->descriptor.attrs[i]->flags & STITCH_AXIS)) continue;
    if (attr->type == STITCH_ATTR_INT) {
      attr->as.i += attr->as.i >= 0;
      continue;
    }
    if (!attr->count) return false;
    int64_t *axes = NEW(c, int64_t, attr->count);
    for (size_t j = 0; j < attr->count; j++)
      axes[j] = attr->as.ints[j] + (attr->as.ints[j] >= 0);
    attr->as.ints = axes;
  }
  return true;
}

/* The first `mapped` operands get the axis. NULL if a framework could not make that call. */
static sample *batched_sample(checker *c, const sample *s, size_t mapped) {
  stitch_batching batching = s->handler->descriptor.batching;
  sample *batched = sample_copy(c, s);
  int longest = 0;
  FOR_OPERANDS(i, s) longest = STITCH__MAX(longest, s->types[i].rank);
  FOR_ALL(i, s) {
    stitch_type *type = &batched->types[i];
    bool is_operand = i < s->operand_count, is_mapped = i < mapped || !is_operand;
    if (type->rank == STITCH_MAX_RANK || (!is_mapped && sample_writes(s, i))) return NULL;
    if (is_mapped)
      prepend(type, BATCH,
              is_operand && batching == STITCH_BATCH_ELEMENTWISE ? longest : type->rank);
    else if (batching == STITCH_BATCH_EXPAND_DIMS)
      prepend(type, 1, type->rank);
    uint32_t ranks = sample_declared(s, i)->ranks;
    if (ranks && !(ranks & STITCH_RANK(type->rank))) return NULL;
  }
  return raise_axes(c, batched) ? batched : NULL;
}

static void expect_batched_types(checker *c, const sample *batched) {
  sample *inferred = sample_copy(c, batched);
  if (!sample_infer(c, inferred)) fail(c, "it refuses the batched call: %s", c->error.message);
  FOR_RESULTS(i, batched) {
    if (!stitch__type_equal(&inferred->types[i], &batched->types[i]))
      fail(c, "%s is %s, expected %s", sample_label(c, batched, i),
           stitch__type_text(&inferred->types[i]).text, stitch__type_text(&batched->types[i]).text);
  }
}

static bool try_batch(checker *c, const sample *s, size_t mapped) {
  const sample *batched = batched_sample(c, s, mapped);
  if (!batched) return false;
  note_step(c, "with %s mapped over %d elements",
            mapped > 1 ? "every operand" : "the first operand", BATCH);
  expect_batched_types(c, batched);
  contents operands = contents_random(c, batched), expected = NEW(c, char *, s->count);
  FOR_ALL(i, s) expected[i] = NEW(c, char, BATCH *stitch__type_bytes(&s->types[i]));
  for (size_t element = 0; element < BATCH; element++) {
    contents one = NEW(c, char *, s->count);
    FOR_OPERANDS(i, s) {
      one[i] = operands[i] + (i < mapped ? element * stitch__type_bytes(&s->types[i]) : 0);
    }
    contents after = eager_run(c, s, one);
    FOR_ALL(i, s) {
      size_t bytes = stitch__type_bytes(&s->types[i]);
      memcpy(expected[i] + element * bytes, after[i], bytes);
    }
  }
  expect_same(c, batched, rig_run(rig_open(c, c->device, batched, GRAPH, 0), batched, operands),
              expected, "differs from that of a call for each element");
  return true;
}

bool check_batching(checker *c, const sample *s) {
  stitch_batching batching = c->handler->descriptor.batching;
  if (batching == STITCH_BATCH_SEQUENTIAL || !s->operand_count) return false;
  need_repeatable(c);
  bool all = batching != STITCH_BATCH_FIRST_OPERAND || s->operand_count == 1;
  bool first = batching != STITCH_BATCH_BROADCAST_ALL && s->operand_count > 1 && s->types[0].dtype;
  bool was_tried = all && try_batch(c, s, s->operand_count);
  was_tried |= first && try_batch(c, s, 1);
  if (!was_tried) skip(c, "no sample can be batched in one call");
  return true;
}
