// oneTBB's flow graph, on two threads.
#if __has_include(<oneapi/tbb/flow_graph.h>)
#include "bench/graphs/contender.h"

#include <deque>
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <vector>

namespace {
using tbb::flow::continue_msg;

struct graph {
  tbb::global_control threads{tbb::global_control::max_allowed_parallelism, 2};
  tbb::flow::graph flow;
  std::deque<tbb::flow::continue_node<continue_msg>> nodes;
  std::vector<uint32_t> roots;
};
} // namespace

void *contender_create(const workload *work, const char *) {
  auto *made = new graph;
  for (uint32_t i = 0; i < work->count; i++) {
    made->nodes.emplace_back(made->flow,
                             [run = kernel_of(work), args = task_of(work, i)](continue_msg) {
                               run(&args, 0, 0, nullptr);
                               return continue_msg{};
                             });
    if (work->predecessors[size_t{i} * MOST_OPERANDS] == UINT32_MAX) made->roots.push_back(i);
  }
  for_each_edge(work, [&](uint32_t from, uint32_t to) {
    tbb::flow::make_edge(made->nodes[from], made->nodes[to]);
  });
  return made;
}

int contender_launch(void *handle, uint32_t times) {
  auto *own = static_cast<graph *>(handle);
  while (times--) {
    for (uint32_t root : own->roots)
      own->nodes[root].try_put(continue_msg{});
    own->flow.wait_for_all();
  }
  return 0;
}

void contender_destroy(void *handle) {
  delete static_cast<graph *>(handle);
}
#endif
