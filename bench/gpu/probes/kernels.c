/* What a patch of a kernel keeps and changes. */
#include "probe.h"

/* Each takes the arguments of `store`, and perhaps more. */
#define KERNEL(version, target, more_params, get_value)                                            \
  ".version " version "\n.target " target "\n.address_size 64\n"                                   \
  ".visible .entry run(.param .u64 out, .param .u32 value" more_params ") {\n"                     \
  ".reg .b32 %r<1>; .reg .b64 %rd<1>;\n" get_value ";\n"                                           \
  "ld.param.u64 %rd0, [out]; cvta.to.global.u64 %rd0, %rd0; st.global.u32 [%rd0], %r0; ret;\n}\n"

enum { WORDS_BEFORE_TAIL = 3, SHORT_TAIL = 16, LONG_TAIL = 2000 };
static const char cluster_image[] = KERNEL("7.8", "sm_90", "", "mov.u32 %r0, %cluster_nctarank");
static const char short_tail_image[] =
    KERNEL("7.0", "sm_75", ", .param .align 4 .b8 tail[64]", "ld.param.u32 %r0, [tail+60]");
static const char long_tail_image[] =
    KERNEL("8.1", "sm_75", ", .param .align 4 .b8 tail[8000]", "ld.param.u32 %r0, [tail+7996]");

/* The kernel stores the last word of its arguments, which is `value`. */
static CUDA_KERNEL_NODE_PARAMS *tail_params(CUfunction function, size_t tail, int value) {
  static _Alignas(CUdeviceptr) int words[WORDS_BEFORE_TAIL + LONG_TAIL];
  static size_t bytes;
  static void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, words, CU_LAUNCH_PARAM_BUFFER_SIZE,
                          &bytes, CU_LAUNCH_PARAM_END};
  static CUDA_KERNEL_NODE_PARAMS params;
  memcpy(words, &cells, sizeof cells);
  words[WORDS_BEFORE_TAIL + tail - 1] = value;
  bytes = (WORDS_BEFORE_TAIL + tail) * sizeof *words;
  params = (CUDA_KERNEL_NODE_PARAMS){function, 1, 1, 1, 1, 1, 1, .extra = extra};
  return &params;
}

static void other_function(void) {
  CUfunction function = load_kernel(short_tail_image, "run");
  CUgraph graph = new_graph();
  CUgraphNode node = add_store(graph, NULL, 0, 1);
  CUgraphExec exec = instantiate(graph);
  run_and_read(exec, cells);
  expect_change(cu.GraphExecKernelNodeSetParams(exec, node, tail_params(function, SHORT_TAIL, 7)),
                exec, cells, 7);
}

static void long_arguments(void) {
  if (cu.version < 12010) conclude(UNDECIDED, "needs driver 12.1");
  CUfunction function = load_kernel(long_tail_image, "run");
  CUgraph graph = new_graph();
  CUgraphNode node;
  const CUresult result =
      cu.GraphAddKernelNode(&node, graph, NULL, 0, tail_params(function, LONG_TAIL, 1));
  if (result != CUDA_SUCCESS) conclude(DIFFERS, "%s", result_name(result));
  CUgraphExec exec = instantiate(graph);
  expect_change(cu.GraphExecKernelNodeSetParams(exec, node, tail_params(function, LONG_TAIL, 7)),
                exec, cells, 7);
}

/* The kernel stores the size of its cluster. */
static CUDA_KERNEL_NODE_PARAMS *cluster_params(int cell, unsigned blocks) {
  static CUfunction function;
  int has_clusters;
  CUdevice device;
  STEP(cu.CtxGetDevice(&device));
  STEP(cu.DeviceGetAttribute(&has_clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, device));
  if (!has_clusters) conclude(UNDECIDED, "needs sm_90");
  if (!function) function = load_kernel(cluster_image, "run");
  CUDA_KERNEL_NODE_PARAMS *params = store_params(cell, 0);
  params->func = function;
  params->gridDimX = blocks;
  return params;
}

static CUgraph graph_of_clusters(unsigned size, CUgraphNode *out_node) {
  CUgraph graph = new_graph();
  STEP(cu.GraphAddKernelNode(out_node, graph, NULL, 0, cluster_params(0, 4)));
  STEP(cu.GraphKernelNodeSetAttribute(*out_node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                      &(CUkernelNodeAttrValue){.clusterDim = {size, 1, 1}}));
  return graph;
}

static void patch_keeps_cluster(void) {
  CUgraphNode node;
  CUgraphExec exec = instantiate(graph_of_clusters(2, &node));
  expect_change(cu.GraphExecKernelNodeSetParams(exec, node, cluster_params(1, 8)), exec,
                cells + sizeof(int), 2);
}

static void update_misses_cluster(void) {
  require_hardware();
  CUgraph parent = new_graph();
  CUgraphNode inner, child;
  STEP(cu.GraphAddChildGraphNode(&child, parent, NULL, 0, graph_of_clusters(2, &inner)));
  CUgraphExec exec = instantiate(parent);
  const CUresult result =
      cu.GraphExecChildGraphNodeSetParams(exec, child, graph_of_clusters(4, &inner));
  if (result != CUDA_SUCCESS) conclude(DIFFERS, "%s", result_name(result));
  const int size = run_and_read(exec, cells);
  conclude(size == 4 ? DIFFERS : HOLDS, "accepted from 2 blocks to 4, and the kernel saw %d", size);
}

const probe kernel_probes[] = {
    {"A kernel takes a patch to a function of another module with more arguments", other_function,
     true},
    {"A kernel node may have more than 4 KiB of arguments", long_arguments},
    {"A patch of a kernel keeps its cluster", patch_keeps_cluster, true},
    {"An update of a child graph is accepted with another cluster, and misses it",
     update_misses_cluster},
    {NULL},
};
