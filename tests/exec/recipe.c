#include "tests/exec/recipe.h"
#include "tests/exec/mix.h"

const char *const input_types[INPUTS] = {"u32[2*n+1]", "u32[n,3]", "u32[24]", "u32[2,3,4]"};

typedef struct text {
  char chars[512];
} text;

__attribute__((format(printf, 2, 3))) static void add(text *to, const char *format, ...) {
  size_t used = strlen(to->chars);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(to->chars + used, sizeof to->chars - used, format, arguments);
  va_end(arguments);
}

static stitch_item value_of(const recipe *r, int value) {
  stitch_item item = {sizeof item};
  OK(stitch_program_item(r->program, STITCH_PART_VALUES, (size_t)value, &item, &last_error));
  return item;
}

static int between(uint64_t *seed, int low, int high) {
  return low + (int)random_below(seed, (uint32_t)(high - low + 1));
}

/* ---- Programs -------------------------------------------------------------------------------- */

static amount add_end(text *to, uint64_t *seed, bool may_vary) {
  if (random_below(seed, 2)) return (amount){false};
  amount end = {true, may_vary && !random_below(seed, 3) ? between(seed, -1, 1) : 0,
                between(seed, -4, 4)};
  if (end.factor) add(to, "%d*n+", end.factor);
  add(to, "%d", end.offset);
  return end;
}

static void add_range(text *to, cut *c, uint64_t *seed, bool has_step) {
  c->start = add_end(to, seed, has_step);
  add(to, ":");
  c->stop = add_end(to, seed, true);
  c->step = has_step ? (int[]){1, 1, 1, -1, -1, 2, -2, 3}[random_below(seed, 8)] : 1;
  if (has_step) add(to, ":%d", c->step);
}

static void add_index(text *to, step *s, const stitch_item *base, uint64_t *seed) {
  add(to, "[");
  for (int axis = 0, rank = base->type.rank; axis < base->type.rank; axis++) {
    cut *c = &s->cuts[axis];
    int length = base->sizes[axis] ? 0 : (int)base->type.shape[axis];
    c->adds_axis = rank < MAX_RANK && !random_below(seed, 8);
    c->is_single = length && !random_below(seed, 4);
    rank += c->adds_axis;
    if (c->adds_axis) add(to, "None,");
    if (c->is_single) c->start = (amount){true, 0, between(seed, -length, length - 1)};
    if (c->is_single)
      add(to, "%d", c->start.offset);
    else
      add_range(to, c, seed, true);
    add(to, ",");
  }
  add(to, "...]");
}

static void add_axes(text *to, step *s, int rank, uint64_t *seed) {
  for (int i = 0; i < rank; i++) {
    int other = between(seed, 0, i);
    s->axes[i] = s->axes[other];
    s->axes[other] = i;
  }
  for (int i = 0; i < rank; i++)
    add(to, "%s%d", i ? "," : "", s->axes[i] - rank * between(seed, 0, 1));
}

static void add_view(recipe *r, step *s, uint64_t *seed) {
  stitch_item base = value_of(r, s->a);
  int rank = base.type.rank;
  text t = {""}, count = {"1"};
  for (int axis = 0; axis < rank; axis++)
    add(&count, "*size(%s,%d)", base.name, axis);
  if (s->kind == SLICE && !rank) s->kind = FLATTEN;
  if (s->kind == SLICE) add_range(&t, &s->cuts[0], seed, false);
  if (s->kind == INDEX) add_index(&t, s, &base, seed);
  if (s->kind == FLATTEN) add(&t, "[-1]");
  if (s->kind == PAIRS) add(&t, "[2,%s//2]:[-1,-2]+%s-1", count.chars, count.chars);
  if (s->kind == TRANSPOSE || s->kind == REVERSE_SHAPE) {
    add(&t, "[");
    if (s->kind == TRANSPOSE) add_axes(&t, s, rank, seed);
    for (int axis = 1; s->kind == REVERSE_SHAPE && axis <= rank; axis++)
      add(&t, "%ssize(%s,%d)", axis > 1 ? "," : "", base.name, -axis);
    add(&t, "]");
  }
  static const stitch_kind kinds[] = {STITCH_KIND_SLICE,     STITCH_KIND_INDEX,
                                      STITCH_KIND_TRANSPOSE, STITCH_KIND_RESHAPE,
                                      STITCH_KIND_RESHAPE,   STITCH_KIND_STRIDED};
  r->varies[s->result] |= strstr(t.chars, "*n") != NULL;
  OK(stitch_program_add_view(r->program, r->names[s->result], base.name, kinds[s->kind], t.chars,
                             &last_error));
}

static stitch_status add_mix(recipe *r, const step *s, const char *way) {
  text handler = {""};
  add(&handler, "t.%s_%s", s->kind == BUMP ? "bump" : "mix", way);
  const stitch_attr attrs[][2] = {
      [K_PARAM] = {STITCH_PARAM("k", "k")}, [K_SIZE] = {STITCH_SIZE("k", "n%5-1")}};
  return stitch_program_add_call(
      r->program,
      STITCH_CALL(handler.chars, STITCH_NAMES(r->names[s->a], s->b < 0 ? "" : r->names[s->b]),
                  STITCH_NAMES(s->kind == BUMP ? NULL : r->names[s->result]), attrs[s->k]),
      &last_error);
}

/* Parts of one value that vary might come to overlap at some size. The builder judges the rest. */
static void add_bump(recipe *r, step *s, const char *way) {
  stitch_item a = value_of(r, s->a), b = value_of(r, s->b < 0 ? s->a : s->b);
  bool is_safe = a.root != b.root || (!r->varies[s->a] && !r->varies[b.index]);
  if (is_safe && add_mix(r, s, way) == STITCH_OK) return;
  s->b = -1;
  OK(add_mix(r, s, way));
}

static void add_step(recipe *r, step *s, uint64_t *seed, uint32_t way_count) {
  static const char *const ways[] = {MIX_WAYS};
  int known = r->value_count;
  *s = (step){.a = random_below(seed, 2) ? between(seed, 0, known - 1) : known - 1,
              .b = random_below(seed, 2) ? between(seed, -1, known - 1)
                                         : between(seed, known - 3, known - 1),
              .k = random_below(seed, 3)};
  s
      ->kind = (int[]){SLICE,         INDEX, INDEX,    INDEX,    TRANSPOSE, FLATTEN,
                       REVERSE_SHAPE, PAIRS, MIX_STEP, MIX_STEP, MIX_STEP,  BUMP,
                       BUMP,          BUMP,  BUMP,     GATHER}[random_below(seed, 16)];
  stitch_item a = value_of(r, s->a);
  if ((s->kind == BUMP && a.root < INPUTS && a.root % 2 == 0) ||
      (s->kind == GATHER && a.type.rank != 1))
    s->kind = MIX_STEP;
  s->result = s->kind == BUMP ? s->a : r->value_count++;
  if (s->kind != BUMP)
    r->varies[s->result] = r->varies[s->a] || (s->kind == MIX_STEP && s->b >= 0 && r->varies[s->b]);
  const char *way = ways[random_below(seed, way_count)];
  if (s->kind == BUMP)
    add_bump(r, s, way);
  else if (s->kind == MIX_STEP)
    OK(add_mix(r, s, way));
  else if (s->kind == GATHER)
    OK(stitch_program_add_call(
        r->program,
        STITCH_CALL("t.gather", STITCH_NAMES(a.name), STITCH_NAMES(r->names[s->result])),
        &last_error));
  else
    add_view(r, s, seed);
}

static void check_known_sizes(recipe *r, int value) {
  stitch_item item = value_of(r, value);
  for (int axis = 0; axis < item.type.rank; axis++) {
    if (item.sizes[axis] && !strcmp(item.sizes[axis], "?")) continue;
    text condition = {""};
    add(&condition, "size(%s,%d)==", item.name, axis);
    if (item.sizes[axis])
      add(&condition, "%s", item.sizes[axis]);
    else
      add(&condition, "%d", (int)item.type.shape[axis]);
    OK(stitch_program_add_check(r->program, condition.chars, NULL, &last_error));
  }
}

void make_recipe(fixture *f, recipe *r, uint64_t *seed) {
  *r = (recipe){new_program(f), .value_count = INPUTS, .varies = {true, true}};
  for (int i = 0; i < MAX_VALUES; i++) {
    snprintf(r->names[i], sizeof r->names[i], "v%d", i);
    if (i < INPUTS) add_input(r->program, r->names[i], input_types[i], i % 2 ? STITCH_MUTATED : 0);
  }
  /* A split hides missing edges, and a rebuild missing patches, so many programs have neither. */
  uint32_t way_count = (uint32_t[]){2, 5, MIX_WAY_COUNT}[random_below(seed, 3)];
  for (step *s = r->steps; s < r->steps + STEPS; s++)
    add_step(r, s, seed, way_count);
  for (int i = 0; i < r->value_count; i++)
    check_known_sizes(r, i);
  for (int i = 0; i < OUTPUTS; i++) {
    r->outputs[i] = r->value_count - 1 - (int)random_below(seed, i ? (uint32_t)r->value_count : 1);
    add_output(r->program, r->names[r->outputs[i]]);
  }
}

/* ---- The model ------------------------------------------------------------------------------- */

static void lay_out(elements *value, uint32_t *memory) {
  value->count = 1;
  for (int axis = 0; axis < value->rank; axis++)
    value->count *= value->shape[axis];
  for (int i = 0; i < value->count; i++)
    value->at[i] = memory + i;
}

static int end_of(amount end, int n, int length, int otherwise) {
  int at = end.factor * n + end.offset;
  return !end.is_given ? otherwise : at < 0 ? at + length : at;
}

/* Lists the positions that a cut takes, as Python does, and gives their number. */
static int positions_of(const cut *c, int n, int length, int *out) {
  int count = 0, direction = c->step < 0 ? -1 : 1, every = c->step ? c->step * direction : 1;
  int start = end_of(c->start, n, length, direction < 0 ? length - 1 : 0);
  int stop = c->is_single ? start + 1 : end_of(c->stop, n, length, direction < 0 ? -1 : length);
  for (int i = 0, seen = 0; i < length; i++) {
    int at = direction < 0 ? length - 1 - i : i;
    if ((at - start) * direction >= 0 && (stop - at) * direction > 0 && seen++ % every == 0)
      out[count++] = at;
  }
  return count;
}

/* Takes the listed positions of each axis, with the axes in the given order. */
static void select_elements(const elements *base, const step *s, int n, elements *out) {
  int positions[MAX_RANK][MAX_ELEMENTS] = {0}, counts[MAX_RANK] = {0};
  *out = (elements){.count = 1};
  for (int i = 0; i < base->rank; i++) {
    int axis = s->kind == TRANSPOSE ? s->axes[i] : i;
    counts[axis] = positions_of(&s->cuts[axis], n, base->shape[axis], positions[axis]);
    out->count *= counts[axis];
    if (s->cuts[axis].adds_axis) out->shape[out->rank++] = 1;
    if (!s->cuts[axis].is_single) out->shape[out->rank++] = counts[axis];
  }
  for (int element = 0; element < out->count; element++) {
    int at[MAX_RANK] = {0}, source = 0;
    for (int i = base->rank - 1, rest = element; i >= 0; i--) {
      int axis = s->kind == TRANSPOSE ? s->axes[i] : i;
      /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a view with elements has no empty axis */
      at[axis] = positions[axis][rest % counts[axis]];
      rest /= counts[axis];
    }
    for (int axis = 0; axis < base->rank; axis++)
      source = source * base->shape[axis] + at[axis];
    out->at[element] = base->at[source];
  }
}

static void run_view(const elements *base, const step *s, int n, elements *out) {
  *out = *base;
  if (s->kind == FLATTEN) {
    out->rank = 1;
    out->shape[0] = base->count;
  } else if (s->kind == REVERSE_SHAPE) {
    for (int axis = 0; axis < base->rank; axis++)
      out->shape[axis] = base->shape[base->rank - 1 - axis];
  } else if (s->kind == PAIRS) {
    int half = base->count / 2;
    *out = (elements){2, {2, half}, 2 * half};
    for (int i = 0; i < 2 * half; i++)
      out->at[i] = base->at[base->count - 1 - i / half - 2 * (i % half)];
  } else {
    select_elements(base, s, n, out);
  }
}

static void run_call(const step *s, model *m) {
  const elements *a = &m->values[s->a];
  const elements *b = s->b < 0 || s->kind == GATHER ? &(elements){0} : &m->values[s->b];
  uint32_t of_a[MAX_ELEMENTS] = {0}, of_b[MAX_ELEMENTS] = {0};
  for (int i = 0; i < a->count; i++)
    of_a[i] = *a->at[i];
  for (int i = 0; i < b->count; i++)
    of_b[i] = *b->at[i];
  elements *result = &m->values[s->result];
  if (s->kind != BUMP) {
    *result = *a;
    lay_out(result, m->memory[s->result]);
  }
  int64_t k = s->kind == GATHER ? 0 : (int64_t[]){1, m->k, m->n % 5 - 1}[s->k];
  mix_args args = {NULL, of_a, of_b, .b_count = (uint64_t)b->count, .k = (uint64_t)k};
  for (size_t i = 0; i < (size_t)a->count; i++)
    *result->at[i] = MIX(args, i);
}

void run_model(const recipe *r, model *m) {
  const elements inputs[INPUTS] = {{1, {2 * m->n + 1}}, {2, {m->n, 3}}, {1, {24}}, {3, {2, 3, 4}}};
  for (int i = 0; i < INPUTS; i++) {
    m->values[i] = inputs[i];
    lay_out(&m->values[i], m->memory[i]);
  }
  for (const step *s = r->steps; s < r->steps + STEPS; s++) {
    if (s->kind >= MIX_STEP)
      run_call(s, m);
    else
      run_view(&m->values[s->a], s, m->n, &m->values[s->result]);
  }
}
