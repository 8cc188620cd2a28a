#include <stdlib.h>

#include "harness.h"

enum { Q, K, V, KEYS, VALUES, POSITIONS, SEQUENCES, OPERANDS };

typedef struct sizes {
  int64_t rows, heads, kv_heads, size, sequences, capacity;
} sizes;

typedef struct problem {
  sizes n;
  array *operands[OPERANDS + 1];
  double scale;
} problem;

static problem problem_new(sizes n, bool with_sequences) {
  return (problem){
      n,
      {array_random(STITCH_F32, SHAPE(n.rows, n.heads, n.size)),
       array_random(STITCH_F32, SHAPE(n.rows, n.kv_heads, n.size)),
       array_random(STITCH_F32, SHAPE(n.rows, n.kv_heads, n.size)),
       array_random(STITCH_F32, SHAPE(n.sequences, n.kv_heads, n.capacity, n.size)),
       array_random(STITCH_F32, SHAPE(n.sequences, n.kv_heads, n.capacity, n.size)),
       array_indices(with_sequences ? STITCH_I64 : STITCH_I32, n.capacity, SHAPE(n.rows)),
       with_sequences ? array_indices(STITCH_I32, n.sequences, SHAPE(n.rows)) : &absent}};
}

static int64_t cache_offset(const problem *p, int64_t row, int64_t kv_head, int64_t position) {
  int64_t sequence = p->operands[SEQUENCES]->count ? (int64_t)p->operands[SEQUENCES]->at[row] : row;
  return ((sequence * p->n.kv_heads + kv_head) * p->n.capacity + position) * p->n.size;
}

static array *reference_store(const problem *p, const array *old_cache, const array *rows) {
  array *cache = array_copy(old_cache);
  for (int64_t i = 0; i < rows->count; i++) {
    int64_t head = i / p->n.size, row = head / p->n.kv_heads;
    int64_t at =
        cache_offset(p, row, head % p->n.kv_heads, (int64_t)p->operands[POSITIONS]->at[row]);
    cache->at[at + i % p->n.size] = rows->at[i];
  }
  return cache;
}

static array *reference_attend(const problem *p, const array *keys, const array *values) {
  const sizes n = p->n;
  const double scale = p->scale != 0 ? p->scale : 1 / sqrt((double)n.size);
  array *y = array_like(p->operands[Q]), *scores = array_zeros(STITCH_F32, SHAPE(n.capacity));
  for (int64_t query = 0; query * n.size < y->count; query++) {
    const int64_t row = query / n.heads, length = (int64_t)p->operands[POSITIONS]->at[row] + 1;
    const int64_t start = cache_offset(p, row, query % n.heads / (n.heads / n.kv_heads), 0);
    double peak = -INFINITY, sum = 0;
    for (int64_t t = 0; t < length; t++) {
      double score = 0;
      for (int64_t i = 0; i < n.size; i++)
        score += p->operands[Q]->at[query * n.size + i] * keys->at[start + t * n.size + i];
      peak = fmax(peak, scores->at[t] = score * scale);
    }
    for (int64_t t = 0; t < length; t++)
      sum += scores->at[t] = exp(scores->at[t] - peak);
    for (int64_t t = 0; t < length; t++)
      for (int64_t i = 0; i < n.size; i++)
        y->at[query * n.size + i] += scores->at[t] / sum * values->at[start + t * n.size + i];
  }
  return y;
}

static void check(fixture *f, problem p) {
  array *keys = reference_store(&p, p.operands[KEYS], p.operands[K]);
  array *values = reference_store(&p, p.operands[VALUES], p.operands[V]);
  array *y = array_like(p.operands[Q]);
  const stitch_attr *attrs = STITCH_VALUES(STITCH_FLOAT("scale", p.scale));
  run(f, "nn.attention", p.operands, ARRAYS(y), p.scale != 0 ? attrs : NULL);
  expect_equal(p.operands[KEYS], keys);
  expect_equal(p.operands[VALUES], values);
  expect_close(y, reference_attend(&p, keys, values), 1);
}

TEST_ON_EACH(attention, matches_the_reference) {
  const sizes cases[] = {{0, 2, 1, 4, 2, 3},  {0, 2, 1, 4, 0, 0},   {2, 0, 0, 4, 2, 3},
                         {2, 0, 1, 4, 2, 3},  {2, 2, 1, 0, 2, 3},   {1, 1, 1, 1, 1, 1},
                         {3, 8, 4, 8, 3, 70}, {2, 9, 3, 19, 4, 37}, {2, 7, 1, 64, 2, 21},
                         {2, 4, 1, 4, 2, 40}, {1, 2, 2, 131, 1, 11}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    check(f, problem_new(cases[i], false));
    problem p = problem_new(cases[i], true);
    p.scale = -0.25;
    check(f, p);
  }
}

TEST_ON_EACH(attention, long_contexts) {
  for (int64_t size = 8; size <= 24; size += 16) {
    problem p = problem_new((sizes){3, 2, 1, size, 3, 5000}, false);
    p.operands[POSITIONS]->at[0] = (double)p.n.capacity - 1;
    p.operands[POSITIONS]->at[1] = 256;
    check(f, p);
  }
}

TEST_ON_EACH(attention, a_prompt_sees_its_earlier_rows_and_nothing_later) {
  problem p = problem_new((sizes){35, 4, 2, 8, 2, 40}, true);
  for (int64_t row = 0; row < p.n.rows; row++) {
    p.operands[POSITIONS]->at[row] = (double)(p.n.rows - 1 - row);
    p.operands[SEQUENCES]->at[row] = 1;
  }
  with_specials(p.operands[KEYS], 1);
  with_specials(p.operands[VALUES], 1);
  check(f, p);
}

TEST_ON_EACH(attention, the_last_row_for_a_place_stays) {
  check(f, problem_new((sizes){70, 2, 2, 5, 2, 3}, true));
}

TEST_ON_EACH(attention, infinities_and_nans) {
  for (int operand = Q; operand <= VALUES; operand++) {
    problem p = problem_new((sizes){4, 4, 2, 6, 4, 9}, false);
    with_specials(p.operands[operand], operand < KEYS ? 11 : 61);
    check(f, p);
  }
  /* All scores but the last are -inf. */
  problem p = problem_new((sizes){1, 1, 1, 1, 1, 300}, false);
  p.operands[Q]->at[0] = 1;
  p.operands[POSITIONS]->at[0] = 299;
  for (int64_t i = 0; i < 300; i++)
    p.operands[KEYS]->at[i] = -INFINITY;
  check(f, p);
}

TEST_ON_EACH(attention, a_place_outside_the_caches_is_named) {
  const struct {
    int operand;
    const char *index, *limit, *word;
  } cases[] = {{POSITIONS, "23", "23", "position"},
               {POSITIONS, "-1", "23", "position"},
               {POSITIONS, "4294967296", "23", "position"},
               {SEQUENCES, "11", "11", "sequence"},
               {SEQUENCES, "-2147483648", "11", "sequence"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    problem p = problem_new((sizes){3, 2, 1, 4, 11, 23}, true);
    p.operands[cases[i].operand]->at[1] = strtod(cases[i].index, NULL);
    array *y = array_like(p.operands[Q]);
    FAILS(invoke(f, "nn.attention", p.operands, ARRAYS(y), NULL), STITCH_OUT_OF_RANGE,
          "nn.attention", cases[i].index, cases[i].limit, cases[i].word);
    if (f->is_cuda) expect_nan_in_just_row(y, 1);
  }
}
