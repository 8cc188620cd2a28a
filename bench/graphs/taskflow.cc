// Taskflow, with two workers.
#if __has_include(<taskflow/taskflow.hpp>)
#include "bench/graphs/contender.h"

#include <taskflow/taskflow.hpp>
#include <vector>

namespace {
struct graph {
  tf::Executor executor{2};
  tf::Taskflow flow;
};
} // namespace

void *contender_create(const workload *work, const char *) {
  auto *made = new graph;
  std::vector<tf::Task> tasks;
  tasks.reserve(work->count);
  for (uint32_t i = 0; i < work->count; i++)
    tasks.push_back(made->flow.emplace(
        [run = kernel_of(work), args = task_of(work, i)] { run(&args, 0, 0, nullptr); }));
  for_each_edge(work, [&](uint32_t from, uint32_t to) { tasks[from].precede(tasks[to]); });
  return made;
}

int contender_launch(void *handle, uint32_t times) {
  auto *own = static_cast<graph *>(handle);
  while (times--)
    own->executor.run(own->flow).wait();
  return 0;
}

void contender_destroy(void *handle) {
  delete static_cast<graph *>(handle);
}
#endif
