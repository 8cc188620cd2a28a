/* The floor: a bare loop of indirect calls into a shared library. */
#include "bench/graphs/contender.h"

#include <stdlib.h>

typedef struct call {
  stitch_task_fn *run;
  task args;
} call;

typedef struct loop {
  uint32_t count;
  call calls[];
} loop;

void *contender_create(const workload *work, const char *variant) {
  (void)variant;
  loop *made = malloc(sizeof *made + work->count * sizeof(call));
  if (!made) return NULL;
  made->count = work->count;
  for (uint32_t i = 0; i < work->count; i++)
    made->calls[i] = (call){kernel_of(work), task_of(work, i)};
  return made;
}

int contender_launch(void *graph, uint32_t times) {
  const loop *own = graph;
  while (times--)
    for (const call *each = own->calls, *end = each + own->count; each < end; each++)
      each->run(&each->args, 0, 0, NULL);
  return 0;
}

void contender_destroy(void *graph) {
  free(graph);
}
