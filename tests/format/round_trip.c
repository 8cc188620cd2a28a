/* Random programs come back from their text with every part, to the bit. */
#include "base/attr.h"
#include "program/program.h"
#include "tests/format/support.h"

enum { PROGRAMS = 300, MOST_STEPS = 20 };

typedef struct maker {
  uint64_t seed;
  stitch__region region;
  stitch_program *program;
  const char *last_named_call;
  unsigned serial;
} maker;

static uint32_t below(maker *m, uint32_t limit) {
  return random_below(&m->seed, limit);
}

#define PICK(m, ...)                                                                               \
  (STITCH_NAMES(__VA_ARGS__)[below(m, STITCH__COUNT(STITCH_NAMES(__VA_ARGS__)) - 1)])

static const char *random_text(maker *m, bool has_controls) {
  const char *text = "";
  for (uint32_t n = below(m, 5); n; n--) {
    const char *piece =
        PICK(m, "a", " ", "\"", "\\", "\\u0041", "/", "é", "\u00a0", "日", "😀", "},", "%s");
    if (has_controls && !below(m, 3))
      piece = PICK(m, "\n", "\r", "\t", "\x01", "\x1b[0m", "\x7f", "\xc2\x85");
    text = stitch__region_format(&m->region, "%s%s", text, piece);
  }
  return text;
}

static const char *new_name(maker *m) {
  return stitch__region_format(&m->region, "%s.%u", random_text(m, false), m->serial++);
}

/* The keys are few, so that scopes and views override and remove them. */
static const stitch_pair *random_pairs(maker *m) {
  static const char *const keys[] = {"a", "b \"\n", "ü", "stitch.lane"};
  stitch_pair *pairs = STITCH__REGION_NEW(&m->region, stitch_pair, 5), *pair = pairs;
  for (size_t i = 0; i < STITCH__COUNT(keys); i++)
    if (!below(m, 4)) *pair++ = (stitch_pair){keys[i], below(m, 4) ? random_text(m, true) : NULL};
  return pairs;
}

/* As a float, these are often zeros, subnormals, infinities, NaNs or short decimals. */
static int64_t random_bits(maker *m) {
  uint64_t bits = random_next(&m->seed), sign = 1ULL << 63, exponent = 0x7ffULL << 52;
  double decimal = (double)below(m, 2000) / 100;
  switch (below(m, 8)) {
  case 0: return (int64_t)(bits & sign);
  case 1: return (int64_t)(bits & ~exponent);
  case 2: return (int64_t)((bits & sign) | exponent);
  case 3: return (int64_t)(bits | exponent);
  case 4: memcpy(&bits, &decimal, sizeof bits); return (int64_t)bits;
  default: return (int64_t)bits;
  }
}

static stitch_attr random_attr(maker *m, const char *name, stitch_attr_type type, int depth) {
  stitch_attr attr = {name, type, .as.i = random_bits(m)};
  if (type == STITCH_ATTR_BOOL) attr.as.i = below(m, 2);
  if (type == STITCH_ATTR_STRING) attr.as.s = random_text(m, true);
  if (type < STITCH_ATTR_BYTES) return attr;
  attr.count = below(m, depth < 3 ? 5 : 1);
  int64_t *numbers = STITCH__REGION_NEW(&m->region, int64_t, attr.count);
  stitch_attr *items = STITCH__REGION_NEW(&m->region, stitch_attr, attr.count);
  for (size_t i = 0; i < attr.count; i++) {
    numbers[i] = random_bits(m);
    if (type == STITCH_ATTR_DICT)
      items[i] = random_attr(m, new_name(m), 1 + below(m, STITCH_ATTR_DICT), depth + 1);
  }
  attr.as.bytes = type == STITCH_ATTR_DICT ? (void *)items : numbers;
  return attr;
}

/* Some of those of t.all. Parameter i has the type of attribute i. */
static const stitch_attr *random_attrs(maker *m) {
  const stitch_attr_spec *const *specs = test_plugin->handlers[0]->attrs;
  stitch_attr *attrs = STITCH__REGION_NEW(&m->region, stitch_attr, STITCH__LENGTH(specs) + 1);
  for (size_t i = 0, count = 0; specs[i]; i++) {
    const stitch_attr *declared = &specs[i]->value;
    if (i < m->program->params.count && !below(m, 3))
      attrs[count++] = (stitch_attr)STITCH_PARAM(declared->name, m->program->params.items[i].name);
    else if (below(m, 2))
      attrs[count++] = random_attr(m, declared->name, declared->type, 0);
  }
  return attrs;
}

static const char *random_type(maker *m) {
  const char *dim = m->program->dims.count ? m->program->dims.items[0].name : "3";
  return stitch__region_format(&m->region, "%s[%s%s]",
                               PICK(m, "f32", "bfloat16", "u8", "bool", "c128"),
                               PICK(m, dim, "4", "1"), PICK(m, "", ",2", ", 2, 3"));
}

static const char *any_value(maker *m) {
  return m->program->values.items[below(m, (uint32_t)m->program->values.count)].name;
}

static void add_input(maker *m) {
  OK(stitch_program_add_input(m->program, new_name(m), random_type(m),
                              below(m, 2) ? STITCH_MUTATED : 0, &last_error));
}

static void add_view(maker *m) {
  const char *name = new_name(m), *base = any_value(m);
  OK(below(m, 2) ? stitch_program_add_reshape(m->program, name, base, PICK(m, "[-1]", "[1,-1]"),
                                              &last_error)
                 : stitch_program_add_slice(m->program, name, base, 0,
                                            PICK(m, ":", "-1:", "0:1", ":9"), &last_error));
}

static void add_call(maker *m) {
  const char *args[] = {any_value(m), below(m, 2) ? any_value(m) : "", NULL};
  const char *results[] = {new_name(m), below(m, 2) ? new_name(m) : "", NULL};
  const char *types[] = {random_type(m), "", NULL};
  const char *after[] = {below(m, 2) ? m->last_named_call : NULL, NULL};
  stitch_call_spec call = {sizeof call,
                           "t.all",
                           args,
                           results,
                           random_attrs(m),
                           .metadata = random_pairs(m),
                           .name = below(m, 2) ? new_name(m) : NULL,
                           .after = after};
  if (call.name) m->last_named_call = call.name;
  uint32_t kind = below(m, 4);
  if (kind == 0) {
    call.handler = PICK(m, "missing.one", "missing.two");
    call.result_types = below(m, 2) ? types : NULL;
    if (below(m, 2)) args[0] = "";
    OK(stitch__program_add_foreign_call(m->program, &call, 1 + below(m, 9), &last_error));
    return;
  }
  if (kind == 1) {
    call.handler = "t.stated";
    call.attrs = NULL;
    call.result_types = types;
    args[1] = results[1] = types[1] = NULL;
  }
  OK(stitch_program_add_call(m->program, &call, &last_error));
}

static void edit(maker *m) {
  stitch_program *program = m->program;
  switch (below(m, 9)) {
  case 0: add_input(m); break;
  case 1: add_view(m); break;
  case 2: OK(stitch_program_push_scope(program, random_pairs(m), &last_error)); break;
  case 3:
    if (program->scopes.count) OK(stitch_program_pop_scope(program, &last_error));
    break;
  case 4:
    OK(stitch_program_set_metadata(program, any_value(m), random_pairs(m), &last_error));
    break;
  default: add_call(m); break;
  }
}

static stitch_program *random_program(uint64_t seed) {
  maker m = {seed, {&(stitch_allocator){0}}};
  OK(stitch_program_create(with_plugin, &m.program, &last_error));
  OK(stitch_program_set_metadata(m.program, NULL, random_pairs(&m), &last_error));
  for (uint32_t i = below(&m, 3); i; i--)
    OK(stitch_program_add_dim(m.program, format("größe%u", i), 1 + below(&m, 99), &last_error));
  for (uint32_t type = STITCH_ATTR_BOOL, last = below(&m, 4); type <= last; type++) {
    stitch_attr param = random_attr(&m, format("p%u", 9 - type), type, 0);
    OK(stitch_program_add_param(m.program, &param, &last_error));
  }
  add_input(&m);
  for (uint32_t i = below(&m, MOST_STEPS); i; i--)
    edit(&m);
  for (size_t i = m.program->values.count; i--;)
    if (!below(&m, 3))
      OK(stitch_program_add_output(m.program, m.program->values.items[i].name, &last_error));
  stitch__region_free(&m.region);
  return m.program;
}

/* ---- Comparing, without the writer's help ---------------------------------------------------- */

#define SAME(condition)                                                                            \
  do {                                                                                             \
    if (!(condition)) cr_assert_fail("not the same: %s", #condition);                              \
  } while (0)

static bool same_text(const char *a, const char *b) {
  return a && b ? !strcmp(a, b) : a == b;
}

static void compare_pairs(const stitch_pair *a, const stitch_pair *b) {
  for (; a->key || b->key; a++, b++)
    SAME(same_text(a->key, b->key) && same_text(a->value, b->value));
}

static void compare_attrs(const stitch_attr *a, const stitch_attr *b, size_t count) {
  for (; count--; a++, b++) {
    SAME(same_text(a->name, b->name) && a->type == b->type && a->count == b->count);
    if (stitch__attr_type_is_scalar(a->type))
      SAME(a->as.i == b->as.i);
    else if (a->type == STITCH_ATTR_DICT)
      compare_attrs(a->as.items, b->as.items, a->count);
    else
      SAME(!memcmp(a->as.bytes, b->as.bytes,
                   a->count *
                       (a->type == STITCH_ATTR_INTS || a->type == STITCH_ATTR_FLOATS ? 8 : 1)));
  }
}

/* Inputs that were added late come first in a file, so values are matched by name. */
static const char *name_at(const stitch_program *program, const uint32_t *values, size_t count,
                           size_t index) {
  return index < count && values[index] != STITCH__NONE ? program->values.items[values[index]].name
                                                        : NULL;
}

static void compare_lists(const stitch_program *a, const uint32_t *in_a, size_t a_count,
                          const stitch_program *b, const uint32_t *in_b, size_t b_count) {
  for (size_t i = 0; i < a_count || i < b_count; i++)
    SAME(same_text(name_at(a, in_a, a_count, i), name_at(b, in_b, b_count, i)));
}

static void compare_value(const stitch_program *a, const stitch__value *x,
                          const stitch_program *b) {
  uint32_t index = stitch__names_find(&b->value_names, x->name);
  SAME(index != STITCH__NONE);
  const stitch__value *y = &b->values.items[index];
  SAME(x->kind == y->kind && x->dtype == y->dtype && x->rank == y->rank && x->axis == y->axis);
  SAME(x->mutated == y->mutated && x->dynamic == y->dynamic && x->offset == y->offset);
  SAME(same_text(x->text, y->text));
  SAME(!x->dtype || !memcmp(x->shape, y->shape, x->rank * sizeof *x->shape));
  if (x->kind >= STITCH_KIND_RESHAPE) compare_lists(a, &x->source, 1, b, &y->source, 1);
  compare_pairs(x->metadata, y->metadata);
}

static void compare_call(const stitch_program *a, const stitch_program *b, size_t index) {
  const stitch__call *x = &a->calls.items[index], *y = &b->calls.items[index];
  SAME(x->handler == y->handler && same_text(x->handler_name, y->handler_name));
  SAME(x->version == y->version && same_text(x->name, y->name));
  SAME(x->attr_count == y->attr_count && x->after_count == y->after_count);
  SAME(!x->after_count || x->after[0] == y->after[0]);
  compare_attrs(x->attrs, y->attrs, x->attr_count);
  compare_pairs(x->metadata, y->metadata);
  compare_lists(a, x->values, x->operand_count, b, y->values, y->operand_count);
  compare_lists(a, x->values + x->operand_count, x->result_count, b, y->values + y->operand_count,
                y->result_count);
}

static void compare_programs(const stitch_program *a, const stitch_program *b) {
  SAME(a->dims.count == b->dims.count && a->params.count == b->params.count);
  SAME(a->values.count == b->values.count && a->calls.count == b->calls.count);
  compare_pairs(a->metadata, b->metadata);
  for (size_t i = 0; i < a->dims.count; i++)
    SAME(same_text(a->dims.items[i].name, b->dims.items[i].name) &&
         a->dims.items[i].bound == b->dims.items[i].bound);
  compare_attrs(a->params.items, b->params.items, a->params.count);
  for (size_t i = 0; i < a->values.count; i++)
    compare_value(a, &a->values.items[i], b);
  for (size_t i = 0; i < a->calls.count; i++)
    compare_call(a, b, i);
  compare_lists(a, a->inputs.items, a->inputs.count, b, b->inputs.items, b->inputs.count);
  compare_lists(a, a->outputs.items, a->outputs.count, b, b->outputs.items, b->outputs.count);
}

Test(round_trip, random_programs_lose_nothing_and_save_the_same_bytes, .init = open_registries,
     .fini = close_registries) {
  for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
    stitch_program *made = random_program(seed);
    const char *text = text_of(made);
    const stitch_program *loaded = program_of(with_plugin, text);
    cr_assert_str_eq(text_of(loaded), text, "seed %d: %s", (int)seed, text);
    cr_assert_str_eq(text_of(program_of(without_plugin, text)), text, "seed %d", (int)seed);
    compare_programs(made, loaded);
    stitch_program_release(made);
  }
}
