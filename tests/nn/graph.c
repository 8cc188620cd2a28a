/* All handlers in one program, whose results lie on their operands where they may. */
#include "harness.h"

enum { IDS, POSITIONS, SEQUENCES, TABLE, GAIN, WEIGHT, KEYS, VALUES, INPUTS };
enum { OUTPUTS = 4 };

typedef struct sizes {
  int64_t bound, heads, size;
} sizes;

static stitch_program *build(fixture *f, sizes n) {
  static const char *const inputs[] = {"ids",  "positions", "sequences", "table",
                                       "gain", "weight",    "keys",      "values"};
  char types[INPUTS][48] = {"i32[rows]", "i32[rows]", "i32[rows]"};
  snprintf(types[TABLE], sizeof *types, "f16[9,%d]", (int)n.size);
  snprintf(types[GAIN], sizeof *types, "f32[%d]", (int)n.size);
  snprintf(types[WEIGHT], sizeof *types, "bf16[%d,%d]", (int)(n.heads * n.size), (int)n.size);
  for (int i = KEYS; i <= VALUES; i++)
    snprintf(types[i], sizeof *types, "f32[2,%d,9,%d]", (int)n.heads, (int)n.size);
  char shape[48];
  snprintf(shape, sizeof shape, "[rows,%d,%d]", (int)n.heads, (int)n.size);

  stitch_program *program;
  OK(stitch_program_create(f->registry, &program, &last_error));
  OK(stitch_program_add_dim(program, "rows", n.bound, &last_error));
  for (int i = 0; i < INPUTS; i++)
    OK(stitch_program_add_input(program, inputs[i], types[i], i >= KEYS ? STITCH_MUTATED : 0,
                                &last_error));
#define N STITCH_NAMES
  const stitch_call_spec *const calls[] = {
      STITCH_CALL("nn.embedding", N("ids", "table"), N("x")),
      STITCH_CALL("nn.linear", N("x", "weight"), N("flat")),
      STITCH_CALL("nn.linear_grad", N("x", "weight", "", "flat", "flat"), N("dx", "dweight")),
      STITCH_CALL("nn.rms_norm", N("heads", "gain"), N("normed")),
      STITCH_CALL("nn.rope", N("normed", "positions"), N("turned")),
      STITCH_CALL("nn.softmax", N("turned"), N("soft"), STITCH_VALUES(STITCH_INT("axis", 1))),
      STITCH_CALL("nn.attention",
                  N("soft", "soft", "soft", "keys", "values", "positions", "sequences"),
                  N("mixed")),
      STITCH_CALL("nn.softmax_grad", N("soft", "soft", "mixed"), N("dsoft")),
      STITCH_CALL("nn.rms_norm_grad", N("soft", "gain", "soft", "dsoft"), N("dnormed", "dgain")),
      STITCH_CALL("nn.softmax", N("dnormed"), N("last")),
      STITCH_CALL("nn.rms_norm", N("last", "gain"), N("y")),
  };
  for (size_t i = 0; i < COUNT(calls); i++) {
    OK(stitch_program_add_call(program, calls[i], &last_error));
    if (i == 1) OK(stitch_program_add_reshape(program, "heads", "flat", shape, &last_error));
  }
  const char *const outputs[OUTPUTS] = {"y", "dx", "dweight", "dgain"};
  for (int i = 0; i < OUTPUTS; i++)
    OK(stitch_program_add_output(program, outputs[i], &last_error));
  return program;
}

static void launch(fixture *f, stitch_executable *executable, array *const *inputs,
                   array **out_outputs) {
  for (size_t i = 0; i < INPUTS; i++)
    OK(stitch_executable_bind_input(executable, i, array_upload(f, inputs[i], 0), &last_error));
  DLTensor *tensors[OUTPUTS];
  for (size_t i = 0; i < OUTPUTS; i++) {
    stitch_type type;
    OK(stitch_executable_output_type(executable, i, &type, &last_error));
    out_outputs[i] = array_zeros(type.dtype, type.rank, type.shape);
    tensors[i] = tensor_new_at(f, &type, NULL, 0);
    OK(stitch_executable_bind_output(executable, i, tensors[i], &last_error));
  }
  OK(stitch_executable_launch(executable, NULL, &last_error));
  OK(stitch_executable_wait(executable, &last_error));
  for (size_t i = 0; i < OUTPUTS; i++)
    array_download(f, tensors[i], out_outputs[i]);
}

TEST_ON_EACH(graph, every_size_runs_on_one_graph_and_equals_the_eager_run) {
  /* On the CPU, large enough for many tiles and all threads. */
  const sizes n = f->is_cuda ? (sizes){9, 2, 10} : (sizes){150, 12, 70};
  stitch_program *program = build(f, n);
  stitch_executable *graph, *eager;
  OK(stitch_executable_create(program, f->device, NULL, &graph, &last_error));
  OK(stitch_executable_create(program, f->device,
                              STITCH_STRUCT(stitch_executable_options, .flags = STITCH_EAGER),
                              &eager, &last_error));
  const int64_t row_counts[] = {0, 1, n.bound, 0, 5};
  for (size_t i = 0; i < COUNT(row_counts); i++) {
    array *inputs[INPUTS] = {array_indices(STITCH_I32, 9, 1, row_counts + i),
                             array_indices(STITCH_I32, 9, 1, row_counts + i),
                             array_indices(STITCH_I32, 2, 1, row_counts + i),
                             array_random(STITCH_F16, SHAPE(9, n.size)),
                             array_random(STITCH_F32, SHAPE(n.size)),
                             array_random(STITCH_BF16, SHAPE(n.heads * n.size, n.size)),
                             array_random(STITCH_F32, SHAPE(2, n.heads, 9, n.size)),
                             array_random(STITCH_F32, SHAPE(2, n.heads, 9, n.size))};
    array *got[OUTPUTS], *expected[OUTPUTS];
    launch(f, graph, inputs, got);
    launch(f, eager, inputs, expected);
    for (size_t output = 0; output < OUTPUTS; output++) {
      expect_equal(got[output], expected[output]);
      cr_assert(!isnan(got[output]->at[0]));
    }
  }
  stitch_stats stats = {sizeof stats};
  OK(stitch_executable_stats(graph, &stats, &last_error));
  cr_assert_eq(stats.rebuilds, 0, "%s", stats.rebuild_reason);
  stitch_executable_release(graph);
  stitch_executable_release(eager);
  stitch_program_release(program);
}
