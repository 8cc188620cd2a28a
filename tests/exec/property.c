/* Random programs, with views, mutation and every way into a graph, under random changes. Each
 * launch of each schedule must give the bits of a fresh eager run, and of a model in plain C. */
#include "tests/exec/mix.h"
#include "tests/exec/rig.h"

#include <stdlib.h>

enum {
  INPUTS = 4,
  OUTPUTS = 4,
  STEPS = 24,
  MAX_VALUES = INPUTS + STEPS,
  MAX_SIZE = 64,
  FIXED_SIZE = 24
};
enum { PROGRAMS = 30, LAUNCHES = 8, SCHEDULES = 3 };

typedef struct step {
  enum { SLICE, MIX_STEP, BUMP } kind;
  int a, b, result; /* values; b may be -1 */
  int start, stop;  /* of a slice; a stop of 0 is the end */
  bool by_param;
} step;

typedef struct recipe {
  stitch_program *program;
  step steps[STEPS];
  int value_count, roots[MAX_VALUES], outputs[OUTPUTS];
  char names[MAX_VALUES][16];
} recipe;

typedef struct span {
  uint32_t *data;
  int count;
} span;

typedef struct model {
  uint32_t memory[MAX_VALUES][MAX_SIZE];
  span values[MAX_VALUES];
  int n;
  int64_t k;
} model;

/* Inputs 0 and 1 have the size n, and the odd ones are mutated. */
static int input_size(int input, int n) {
  return input < 2 ? n : FIXED_SIZE;
}

static bool is_writable(const recipe *r, int value) {
  return r->roots[value] >= INPUTS || r->roots[value] % 2;
}

static void add_slice(recipe *r, step *s, uint64_t *seed) {
  s->start = (int)random_below(seed, 24) - 8;
  s->stop = random_below(seed, 2) ? 0 : (int)random_below(seed, 30) - 6;
  char range[32];
  snprintf(range, sizeof range, "%d:%.0d", s->start, s->stop);
  OK(stitch_program_add_slice(r->program, r->names[s->result], r->names[s->a], 0, range,
                              &last_error));
  r->roots[s->result] = r->roots[s->a];
}

static void add_mix(recipe *r, step *s, uint64_t *seed, uint32_t way_count) {
  static const char *const ways[] = {MIX_WAYS};
  char handler[40];
  snprintf(handler, sizeof handler, "t.%s_%s", s->kind == BUMP ? "bump" : "mix",
           ways[random_below(seed, way_count)]);
  if (s->kind == BUMP && s->b >= 0 && r->roots[s->b] == r->roots[s->a]) s->b = -1;
  stitch_attr attrs[] = {STITCH_PARAM("k", "k"), {0}};
  OK(stitch_program_add_call(
      r->program,
      STITCH_CALL(handler, STITCH_NAMES(r->names[s->a], s->b < 0 ? "" : r->names[s->b]),
                  STITCH_NAMES(s->kind == BUMP ? NULL : r->names[s->result]),
                  s->by_param ? attrs : NULL),
      &last_error));
}

static void make_recipe(fixture *f, recipe *r, uint64_t *seed) {
  *r = (recipe){new_program(f), .value_count = INPUTS};
  for (int i = 0; i < MAX_VALUES; i++) {
    snprintf(r->names[i], sizeof r->names[i], "v%d", i);
    r->roots[i] = i;
    if (i < INPUTS)
      add_input(r->program, r->names[i], i < 2 ? "u32[n]" : "u32[24]", i % 2 ? STITCH_MUTATED : 0);
  }
  /* A split hides missing edges, and a rebuild missing patches, so many programs have neither. */
  uint32_t way_count = (uint32_t[]){2, 5, MIX_WAY_COUNT}[random_below(seed, 3)];
  for (step *s = r->steps; s < r->steps + STEPS; s++) {
    uint32_t known = (uint32_t)r->value_count, kind = random_below(seed, 4);
    *s = (step){.a = (int)(random_below(seed, 2) ? random_below(seed, known) : known - 1),
                .b = (int)random_below(seed, known + 1) - 1,
                .by_param = random_below(seed, 2)};
    s->kind = kind == 0 ? SLICE : kind == 1 && is_writable(r, s->a) ? BUMP : MIX_STEP;
    s->result = s->kind == BUMP ? s->a : r->value_count++;
    if (s->kind == SLICE)
      add_slice(r, s, seed);
    else
      add_mix(r, s, seed, way_count);
  }
  for (int i = 0; i < OUTPUTS; i++) {
    r->outputs[i] = r->value_count - 1 - (int)random_below(seed, i ? (uint32_t)r->value_count : 1);
    add_output(r->program, r->names[r->outputs[i]]);
  }
}

static int clamp(int end, int count) {
  end = end < 0 ? end + count : end;
  return end < 0 ? 0 : end > count ? count : end;
}

static void run_model(const recipe *r, model *m) {
  for (int i = 0; i < INPUTS; i++)
    m->values[i] = (span){m->memory[i], input_size(i, m->n)};
  for (const step *s = r->steps; s < r->steps + STEPS; s++) {
    span a = m->values[s->a], b = s->b < 0 ? (span){0} : m->values[s->b],
         *result = &m->values[s->result];
    if (s->kind == SLICE) {
      int start = clamp(s->start, a.count), stop = s->stop ? clamp(s->stop, a.count) : a.count;
      *result = (span){a.data + start, stop > start ? stop - start : 0};
      continue;
    }
    if (s->kind == MIX_STEP) *result = (span){m->memory[s->result], a.count};
    mix_args args = {result->data, a.data, b.data, .b_count = (uint64_t)b.count,
                     .k = s->by_param ? (uint64_t)m->k : 1};
    for (size_t i = 0; i < (size_t)a.count; i++)
      args.out[i] = MIX(args, i);
  }
}

typedef struct subject {
  stitch_executable *executable;
  DLTensor *ports[INPUTS + OUTPUTS];
} subject;

/* Keeps the tensor of a port if its size still fits, most of the time. */
static void refresh_port(fixture *f, subject *s, int port, int64_t size, uint64_t *seed) {
  DLTensor *old = s->ports[port];
  if (old && old->shape[0] == size && random_below(seed, 4)) return;
  DLTensor *made = tensor_new_at(f, &(stitch_type){STITCH_U32, 1, {size}}, NULL,
                                 4 * (size_t)random_below(seed, 2));
  if (old) tensor_free(f, old);
  s->ports[port] = made;
  OK(port < INPUTS
         ? stitch_executable_bind_input(s->executable, (size_t)port, made, &last_error)
         : stitch_executable_bind_output(s->executable, (size_t)port - INPUTS, made, &last_error));
}

static bool matches(fixture *f, subject *s, const recipe *r, const model *before,
                    const model *after, uint64_t *seed) {
  span expected[INPUTS + OUTPUTS];
  for (int port = 0; port < INPUTS + OUTPUTS; port++) {
    expected[port] = after->values[port < INPUTS ? port : r->outputs[port - INPUTS]];
    refresh_port(f, s, port, expected[port].count, seed);
    if (port < INPUTS) tensor_write(f, s->ports[port], before->memory[port]);
  }
  set_k(s->executable, before->k);
  run(s->executable);
  for (int port = 0; port < INPUTS + OUTPUTS; port++)
    if (memcmp(tensor_read(f, s->ports[port]), expected[port].data,
               4 * (size_t)expected[port].count) != 0)
      return false;
  return true;
}

static subject open_subject(fixture *f, const recipe *r, uint64_t flags) {
  subject s = {0};
  OK(stitch_executable_create(r->program, f->device,
                              STITCH_STRUCT(stitch_executable_options, flags), &s.executable,
                              &last_error));
  return s;
}

static void close_subject(fixture *f, subject *s) {
  stitch_executable_release(s->executable);
  for (int port = 0; port < INPUTS + OUTPUTS; port++)
    tensor_free(f, s->ports[port]);
}

static void change(model *m, uint64_t *seed) {
  if (random_below(seed, 2))
    m->n = (int)random_below(seed, random_below(seed, 2) ? 5 : MAX_SIZE + 1);
  if (random_below(seed, 2)) m->k = (int64_t)random_below(seed, 10) - 2;
  for (int i = 0; i < INPUTS * MAX_SIZE; i++)
    m->memory[i / MAX_SIZE][i % MAX_SIZE] = (uint32_t)random_next(seed);
}

static void check_program(fixture *f, uint64_t first_seed) {
  uint64_t seed = first_seed;
  recipe r;
  make_recipe(f, &r, &seed);
  if (stand_in(f)) stand_in(f)->set_seed(first_seed);
  subject subjects[SCHEDULES + 1] = {open_subject(f, &r, 0), open_subject(f, &r, STITCH_SERIAL),
                                     open_subject(f, &r, STITCH_SMALL_ARENA)};
  model before = {.n = MAX_SIZE}, after;
  for (int launch = 0; launch < LAUNCHES; launch++) {
    change(&before, &seed);
    after = before;
    run_model(&r, &after);
    subjects[SCHEDULES] = open_subject(f, &r, STITCH_EAGER);
    for (int i = 0; i <= SCHEDULES; i++)
      cr_assert(matches(f, &subjects[i], &r, &before, &after, &seed),
                "seed %lu, launch %d, schedule %d", (unsigned long)first_seed, launch, i);
    close_subject(f, &subjects[SCHEDULES]);
  }
  for (int i = 0; i < SCHEDULES; i++)
    close_subject(f, &subjects[i]);
  stitch_program_release(r.program);
}

ON_BOTH(property, every_schedule_equals_the_eager_run_under_random_changes) {
  const char *wanted = getenv("STITCH_TEST_PROGRAMS");
  for (uint64_t seed = 1; seed <= (wanted ? strtoull(wanted, NULL, 10) : PROGRAMS); seed++)
    check_program(f, seed);
  cr_assert_eq(handlers_seen.live_states, 0);
  if (stand_in(f)) cr_assert_eq(stand_in(f)->violations(), 0, "%s", stand_in(f)->last_violation());
}
