/* What each contender's library exports, and the kernels that all of them call. */
#ifndef BENCH_GRAPHS_CONTENDER_H
#define BENCH_GRAPHS_CONTENDER_H

#include <stitch/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum { MOST_OPERANDS = 3, VALUE_FLOATS = 16 };

typedef union value {
  float floats[VALUE_FLOATS];
  uint64_t words[VALUE_FLOATS / 2];
} value;

typedef struct task {
  value *result;
  const value *operands[MOST_OPERANDS]; /* the rest are NULL */
  const uint64_t *steps;
} task;

/* Both take a task. The first adds 1 to each float. The second does a fixed amount of arithmetic on
 * its operands, or with no steps returns at once. */
stitch_task_fn add_one, mix;

typedef struct workload {
  uint32_t count;
  uint32_t is_add_one;
  /* MOST_OPERANDS earlier tasks for each task, filled up with UINT32_MAX. */
  const uint32_t *predecessors;
  const value *input;     /* the operand of a task with no predecessor */
  value *results;         /* those of tasks without a successor must end up here */
  const uint32_t *places; /* of each task in `results` */
  const uint64_t *steps;
  const void *model; /* the same in ONNX */
  size_t model_bytes;
} workload;

/* Makes a graph that is ready to launch, or gives NULL. The workload outlives it. */
void *contender_create(const workload *work, const char *variant);
/* Gives 0 on success. */
int contender_launch(void *graph, uint32_t times);
void contender_destroy(void *graph);

#pragma GCC visibility pop

static inline stitch_task_fn *kernel_of(const workload *work) {
  return work->is_add_one ? add_one : mix;
}

static inline task task_of(const workload *work, uint32_t index) {
  const uint32_t *predecessors = work->predecessors + (size_t)index * MOST_OPERANDS;
  task made = {&work->results[work->places[index]], {work->input}, work->steps};
  for (int i = 0; i < MOST_OPERANDS && predecessors[i] != UINT32_MAX; i++)
    made.operands[i] = &work->results[work->places[predecessors[i]]];
  return made;
}

#ifdef __cplusplus
}

/* Calls `link(from, to)` for each edge. */
template <typename Link> void for_each_edge(const workload *work, Link link) {
  for (uint32_t i = 0; i < work->count * MOST_OPERANDS; i++)
    if (work->predecessors[i] != UINT32_MAX) link(work->predecessors[i], i / MOST_OPERANDS);
}
#endif
#endif
