/* The back end against the rules in the comments of cuda.h that are easy to miss. */
#include "cuda/device.h"
#include "tests/exec/rig.h"

#include <stdlib.h>

#define ON_CUDA(name) ON_DEVICE("cuda", cuda_rules, name)
#define CU(function, ...)                                                                          \
  cr_assert_eq(((stitch__gpu *)f->device)->driver.function(__VA_ARGS__), CUDA_SUCCESS)

/* Its blocks store `value + their index`. */
#define NUMBERING(target, directive)                                                               \
  ".version 7.8\n.target " target "\n.address_size 64\n"                                           \
  ".visible .entry number(.param .u64 out, .param .u32 value) " directive " {\n"                   \
  ".reg .b32 %r<3>; .reg .b64 %rd<3>;\n"                                                           \
  "ld.param.u64 %rd0, [out]; ld.param.u32 %r0, [value]; mov.u32 %r1, %ctaid.x;\n"                  \
  "cvta.to.global.u64 %rd0, %rd0; mul.wide.u32 %rd1, %r1, 4; add.s64 %rd2, %rd0, %rd1;\n"          \
  "add.s32 %r2, %r0, %r1; st.global.u32 [%rd2], %r2; ret;\n}\n"

static const char plain_image[] = NUMBERING("sm_80", "");
static const char clustered_image[] = NUMBERING("sm_90", ".reqnctapercluster 2, 1, 1");

static stitch_kernel next_kernel; /* what own.number records, but for its grid and arguments */

static stitch_status record_number(const stitch_call *call, stitch_recorder *recorder,
                                   stitch_error *error) {
  (void)error;
  const struct {
    void *out;
    uint32_t value;
  } args = {call->operands[0]->data, (uint32_t)call->attrs[0].as.i};
  stitch_kernel kernel = next_kernel;
  kernel.size = sizeof kernel;
  kernel.name = "number";
  kernel.grid[0] = (uint32_t)stitch_elements(call->operands[0]);
  kernel.block[0] = 1;
  kernel.args = &args;
  kernel.args_bytes = sizeof args.out + sizeof args.value;
  return recorder->kernel(recorder, &kernel);
}

/* What own.captured launches. Inside a child graph, as a library that has graphs of its own does.
 */
static struct {
  const stitch__driver *cu;
  CUfunction function;
  unsigned cluster;
  bool in_child;
} next_launch;

static CUresult launch_number(const stitch_call *call) {
  CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {next_launch.cluster, 1, 1}};
  const CUlaunchConfig config = {(unsigned)stitch_elements(call->operands[0]),
                                 1,
                                 1,
                                 1,
                                 1,
                                 1,
                                 0,
                                 call->stream,
                                 &cluster,
                                 next_launch.cluster != 0};
  void *out = call->operands[0]->data;
  uint32_t value = (uint32_t)call->attrs[0].as.i;
  return next_launch.cu->LaunchKernelEx(&config, next_launch.function, (void *[]){&out, &value},
                                        NULL);
}

static CUresult launch_number_in_child(const stitch_call *call) {
  const stitch__driver *cu = next_launch.cu;
  stitch_call inner = *call;
  CUstream side;
  CUstreamCaptureStatus status;
  CUgraph child, parent;
  CUgraphNode node;
  if (cu->StreamCreate(&side, CU_STREAM_NON_BLOCKING)) return CUDA_ERROR_UNKNOWN;
  inner.stream = side;
  return cu->StreamBeginCapture(side, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) ||
                 launch_number(&inner) || cu->StreamEndCapture(side, &child) ||
                 cu->StreamDestroy(side) ||
                 cu->StreamGetCaptureInfo(call->stream, &status, NULL, &parent, NULL, NULL) ||
                 cu->GraphAddChildGraphNode(&node, parent, NULL, 0, child) ||
                 cu->GraphDestroy(child) ||
                 cu->StreamUpdateCaptureDependencies(call->stream, &node, 1,
                                                     CU_STREAM_SET_CAPTURE_DEPENDENCIES)
             ? CUDA_ERROR_UNKNOWN
             : CUDA_SUCCESS;
}

static stitch_status execute_number(const stitch_call *call, stitch_error *error) {
  const CUresult result = (next_launch.in_child ? launch_number_in_child : launch_number)(call);
  return result ? stitch_fail(error, STITCH_DEVICE_ERROR, "error %d", (int)result) : STITCH_OK;
}

#define NUMBER_HANDLER(name, ...)                                                                  \
  STITCH_HANDLER(name, "Numbers the elements.",                                                    \
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .flags = STITCH_MUTATED)),        \
                 .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", 1), STITCH_PARAMETER)),         \
                 .cuda = STITCH_IMPL(__VA_ARGS__))

static const stitch_plugin *const *const own_plugins =
    STITCH_LIST(stitch_plugin,
                STITCH_PLUGIN("own", .handlers = STITCH_HANDLERS(
                                         NUMBER_HANDLER("own.number", .record = record_number),
                                         NUMBER_HANDLER("own.captured", .execute = execute_number,
                                                        .flags = STITCH_CAPTURABLE))));

#define WITH_OWN_KERNEL(name)                                                                      \
  static void name##_body(fixture *f);                                                             \
  Test(cuda_rules, name) {                                                                         \
    fixture_run("cuda", own_plugins, name##_body);                                                 \
  }                                                                                                \
  static void name##_body(fixture *f)

static stitch_executable *compile_own(fixture *f, const char *handler, uint64_t flags) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", STITCH_MUTATED);
  OK(stitch_program_add_call(
      program, STITCH_CALL(handler, STITCH_NAMES("x"), NULL, STITCH_VALUES(STITCH_PARAM("k", "k"))),
      &last_error));
  return compile(f, program, flags);
}

static stitch_executable *compile_number(fixture *f, uint64_t flags) {
  return compile_own(f, "own.number", flags);
}

static void expect_numbered(fixture *f, stitch_executable *exe, int64_t count, uint32_t first) {
  DLTensor *x = counting(f, count, 1000);
  bind_both(exe, x, NULL);
  set_k(exe, first);
  run(exe);
  expect_counting(f, x, first);
}

/* Leaves the fixture's context current, as a host would. */
static CUstream open_stream(fixture *f) {
  CUstream stream;
  CU(CtxPushCurrent, ((stitch__gpu *)f->device)->context);
  CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

WITH_OWN_KERNEL(a_cooperative_kernel_gets_its_arguments_one_by_one) {
  if (stitch_device_describe(f->device)->driver_version < 12040) cr_skip_test("needs driver 12.4");
  next_kernel = (stitch_kernel){.image = plain_image, .flags = STITCH_KERNEL_COOPERATIVE};
  const uint64_t ways[] = {STITCH_STRICT, STITCH_EAGER};
  for (size_t i = 0; i < 2; i++) {
    stitch_executable *exe = compile_number(f, ways[i]);
    expect_numbered(f, exe, 4, 7);
    expect_numbered(f, exe, 3, 20);
    stitch_executable_release(exe);
  }
}

Test(cuda_rules, a_driver_that_hides_parameters_refuses_cooperative_kernels) {
  setenv("CUDASIM_DRIVER_VERSION", "12.2", 1);
  if (!cudasim_find()) cr_skip_test("needs the stand-in driver, to pose as an older one");
  fixture f;
  fixture_open(&f, "cuda", own_plugins);
  next_kernel = (stitch_kernel){.image = plain_image, .flags = STITCH_KERNEL_COOPERATIVE};
  stitch_executable *exe = compile_number(&f, 0);
  bind_both(exe, counting(&f, 4, 0), NULL);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_UNSUPPORTED, "cooperative", "12.4",
        "12.2");
  stitch_executable_release(exe);
  fixture_close(&f);
}

WITH_OWN_KERNEL(a_kernel_compiled_for_clusters_may_start_empty) {
  if (stitch_device_describe(f->device)->compute_capability < 90) cr_skip_test("needs sm_90");
  next_kernel = (stitch_kernel){.image = clustered_image};
  stitch_executable *exe = compile_number(f, STITCH_STRICT);
  expect_numbered(f, exe, 0, 5);
  expect_numbered(f, exe, 4, 5);
  stitch_executable_release(exe);
}

static void expect_rebuilds(fixture *f, stitch_executable *exe, uint64_t count, const char *word) {
  const stitch_stats stats = stats_of(exe);
  cr_assert(stats.rebuilds == count && (!count || strstr(stats.rebuild_reason, word)),
            "%d rebuilds: %s", (int)stats.rebuilds, stats.rebuild_reason);
  if (stand_in(f)) cr_assert_eq(stand_in(f)->violations(), 0, "%s", stand_in(f)->last_violation());
}

WITH_OWN_KERNEL(a_node_is_never_patched_to_a_function_compiled_for_other_clusters) {
  if (stitch_device_describe(f->device)->compute_capability < 90) cr_skip_test("needs sm_90");
  stitch_executable *exe = compile_number(f, 0);
  for (uint32_t round = 0; round < 4; round++) {
    next_kernel = (stitch_kernel){.image = round % 2 ? clustered_image : plain_image};
    expect_numbered(f, exe, 4, round);
  }
  expect_rebuilds(f, exe, 1, "launch attributes");
  bind_both(exe, counting(f, 3, 0), NULL);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT, "cluster 2x1x1",
        "grid 3x1x1");
  next_kernel.cluster[0] = 3;
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT, "3x1x1",
        "compiled for 2x1x1");
  stitch_executable_release(exe);
}

static void follow_clusters(fixture *f, const CUfunction plain_and_clustered[2]) {
  static const struct {
    unsigned function, cluster, rebuilds;
  } rounds[] = {{0, 0, 0}, {0, 0, 0}, {0, 2, 1}, {0, 2, 1},
                {0, 4, 2}, {0, 0, 3}, {1, 0, 4}, {1, 0, 4}};
  stitch_executable *exe = compile_own(f, "own.captured", 0);
  for (uint32_t i = 0; i < STITCH__COUNT(rounds); i++) {
    next_launch.function = plain_and_clustered[rounds[i].function];
    next_launch.cluster = rounds[i].cluster;
    expect_numbered(f, exe, 4 + i % 2 * 4, i);
    expect_rebuilds(f, exe, rounds[i].rebuilds, "clusters");
  }
  if (stand_in(f)) { /* what cannot be read is rebuilt, and so is what replaces it */
    stand_in(f)->fail_call("cuGraphKernelNodeGetParams", 1, CUDA_ERROR_INVALID_VALUE);
    for (uint32_t i = 0; i < 3; i++)
      expect_numbered(f, exe, 4, i);
    expect_rebuilds(f, exe, 6, "clusters");
  }
  stitch_executable_release(exe);
}

WITH_OWN_KERNEL(a_capture_with_other_clusters_is_rebuilt_and_not_patched) {
  if (stitch_device_describe(f->device)->compute_capability < 90) cr_skip_test("needs sm_90");
  CUstream stream = open_stream(f);
  CUmodule modules[2];
  CUfunction functions[2];
  for (int i = 0; i < 2; i++) {
    CU(ModuleLoadData, &modules[i], i ? clustered_image : plain_image);
    CU(ModuleGetFunction, &functions[i], modules[i], "number");
  }
  next_launch.cu = &((stitch__gpu *)f->device)->driver;
  for (int nested = 0; nested < 2; nested++) {
    next_launch.in_child = nested;
    follow_clusters(f, functions);
  }
  for (int i = 0; i < 2; i++)
    CU(ModuleUnload, modules[i]);
  CU(StreamDestroy, stream);
}

WITH_OWN_KERNEL(a_block_that_is_too_deep_is_explained) {
  next_kernel = (stitch_kernel){.image = plain_image, .block = {1, 1, 65}};
  stitch_executable *exe = compile_number(f, 0);
  bind_both(exe, counting(f, 4, 0), NULL);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_OUT_OF_RANGE, "1x1x65", "64");
  stitch_executable_release(exe);
}

/* A function that is loaded again may get its old handle, but starts at the default limit. */
WITH_OWN_KERNEL(nothing_is_remembered_of_a_plugins_own_function) {
  CUstream stream = open_stream(f);
  CUmodule module;
  CUfunction function;
  CU(ModuleLoadData, &module, plain_image);
  CU(ModuleGetFunction, &function, module, "number");
  next_kernel = (stitch_kernel){.function = function, .shared_bytes = 60 << 10};
  for (int round = 0; round < 2; round++) {
    stitch_executable *exe = compile_number(f, 0);
    expect_numbered(f, exe, 4, 5);
    stitch_executable_release(exe);
    CU(FuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 48 << 10);
  }
  CU(ModuleUnload, module);
  CU(StreamDestroy, stream);
}

WITH_OWN_KERNEL(an_image_that_is_refused_late_is_explained) {
  if (!stand_in(f)) cr_skip_test("needs the stand-in driver, to make a call fail");
  next_kernel = (stitch_kernel){.image = plain_image};
  stitch_executable *exe = compile_number(f, 0);
  bind_both(exe, counting(f, 4, 0), NULL);
  const CUresult refusals[] = {CUDA_ERROR_NO_BINARY_FOR_GPU, CUDA_ERROR_INVALID_SOURCE,
                               CUDA_ERROR_JIT_COMPILER_NOT_FOUND};
  for (size_t i = 0; i < 3; i++) {
    stand_in(f)->fail_call("cuModuleGetFunction", 1, (int)refusals[i]);
    FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INCOMPATIBLE, "this card");
  }
  stitch_executable_release(exe);
}

ON_CUDA(a_capture_that_cannot_be_a_child_is_explained) {
  if (!stand_in(f)) cr_skip_test("needs the stand-in driver, to make a call fail");
  stitch_executable *exe = compile_one(f, "t.mix_captured", 0);
  bind_both(exe, counting(f, 4, 0), counting(f, 4, 0));
  stand_in(f)->fail_call("cuGraphAddChildGraphNode", 1, CUDA_ERROR_NOT_SUPPORTED);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_DEVICE_ERROR, "t.mix_captured",
        "may not allocate");
  stitch_executable_release(exe);
}

ON_CUDA(a_wait_covers_earlier_launches_when_the_graph_has_become_empty) {
  CUstream streams[] = {open_stream(f), open_stream(f)};
  stitch_executable *exe = compile_one(f, "t.mix_asking", 0);
  DLTensor *y = counting(f, 3, 50), *none = counting(f, 0, 0);
  bind_both(exe, counting(f, 3, 0), y);
  OK(stitch_executable_launch(exe, streams[0], &last_error));
  bind_both(exe, none, none);
  for (size_t i = 0; i < 2; i++)
    OK(stitch_executable_launch(exe, streams[i], &last_error));
  cr_assert_eq(stats_of(exe).graphs, 0);
  OK(stitch_executable_wait(exe, &last_error));
  expect_counting(f, y, 1);
  stitch_executable_release(exe);
  for (size_t i = 0; i < 2; i++)
    CU(StreamDestroy, streams[i]);
}

ON_CUDA(a_copy_leaves_the_hosts_capture_intact) {
  CUstream stream = open_stream(f);
  stitch_device *on_hosts;
  OK(stitch_device_open("cuda", STITCH_STRUCT(stitch_device_options, .cuda_stream = stream),
                        &on_hosts, &last_error));
  const DLTensor *x = counting(f, 1, 0);
  CUgraph graph;
  CU(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  FAILS(stitch_device_copy(on_hosts, x->data, &(uint32_t){5}, 4, &last_error), STITCH_UNSUPPORTED,
        "capture");
  CU(StreamEndCapture, stream, &graph);
  CU(GraphDestroy, graph);
  stitch_device_release(on_hosts);
  CU(StreamDestroy, stream);
}

#if CUDA_VERSION >= 13000
/* Captures the plain kernel, so that what comes next follows it by a programmatic edge. */
static void capture_programmatic_edge(fixture *f, CUstream stream, CUmodule module, void *out) {
  CUfunction function;
  CU(ModuleGetFunction, &function, module, "number");
  const CUlaunchConfig config = {4, 1, 1, 1, 1, 1, 0, stream};
  CU(LaunchKernelEx, &config, function, (void *[]){&out, &(uint32_t){30}}, NULL);
  CUstreamCaptureStatus status;
  const CUgraphNode *tips;
  size_t count;
  CU(StreamGetCaptureInfo, stream, &status, NULL, NULL, &tips, &count);
  PFN_cuStreamUpdateCaptureDependencies_v12030 update;
  CU(GetProcAddress, "cuStreamUpdateCaptureDependencies", (void **)&update, 12030,
     CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  cr_assert_eq(
      update(stream, &(CUgraphNode){tips[0]}, &edge, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
      CUDA_SUCCESS);
}

ON_CUDA(a_launch_joins_a_capture_behind_a_programmatic_edge) {
  if (stitch_device_describe(f->device)->driver_version < 12030) cr_skip_test("needs driver 12.3");
  CUstream stream = open_stream(f);
  CUmodule module;
  CU(ModuleLoadData, &module, plain_image);
  stitch_executable *exe = compile_one(f, "t.mix_recorded", 0);
  DLTensor *x = counting(f, 4, 0), *y = counting(f, 4, 0);
  bind_both(exe, x, y);
  CUgraph graph;
  CUgraphExec exec;
  CU(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  capture_programmatic_edge(f, stream, module, x->data);
  OK(stitch_executable_launch(exe, stream, &last_error));
  CU(StreamEndCapture, stream, &graph);
  CU(GraphInstantiateWithFlags, &exec, graph, 0);
  CU(GraphLaunch, exec, stream);
  CU(StreamSynchronize, stream);
  expect_counting(f, y, 31);
  CU(GraphExecDestroy, exec);
  CU(GraphDestroy, graph);
  CU(StreamSynchronize, stream);
  stitch_executable_release(exe);
  CU(ModuleUnload, module);
  CU(StreamDestroy, stream);
}
#endif
