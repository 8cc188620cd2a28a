/* Random programs, with every kind of view, mutation and every way into a graph, and a model of
 * them in plain C that knows nothing of strides. */
#ifndef TESTS_EXEC_RECIPE_H
#define TESTS_EXEC_RECIPE_H

#include "tests/exec/rig.h"

enum { INPUTS = 4, OUTPUTS = 4, STEPS = 24, MAX_VALUES = INPUTS + STEPS };
enum { MAX_N = 64, MAX_RANK = 4, MAX_ELEMENTS = 3 * MAX_N };

/* factor*n+offset, or left out */
typedef struct amount {
  bool is_given;
  int factor, offset;
} amount;

/* What an index does with one axis. */
typedef struct cut {
  bool is_single; /* it takes `start` alone */
  bool adds_axis; /* None comes before it */
  amount start, stop;
  int step;
} cut;

typedef struct step {
  enum { SLICE, INDEX, TRANSPOSE, FLATTEN, REVERSE_SHAPE, PAIRS, MIX_STEP, BUMP, GATHER } kind;
  int a, b, result; /* values; b may be -1 */
  cut cuts[MAX_RANK];
  int axes[MAX_RANK];
  enum { K_DEFAULT, K_PARAM, K_SIZE } k;
} step;

typedef struct recipe {
  stitch_program *program;
  step steps[STEPS];
  int value_count, outputs[OUTPUTS];
  bool varies[MAX_VALUES];
  char names[MAX_VALUES][16];
} recipe;

/* A value, as the list of its elements in row-major order. */
typedef struct elements {
  int rank, shape[MAX_RANK], count;
  uint32_t *at[MAX_ELEMENTS];
} elements;

typedef struct model {
  uint32_t memory[MAX_VALUES][MAX_ELEMENTS];
  elements values[MAX_VALUES];
  int n;
  int64_t k;
} model;

extern const char *const input_types[INPUTS]; /* the odd ones are mutated */

/* The program also checks all that it claims to know of its sizes. */
void make_recipe(fixture *f, recipe *r, uint64_t *seed);
void run_model(const recipe *r, model *m);

#endif
