/* The handlers in one graph, through changes of size, address and parameter. */
#include "harness.h"

/* With n = 1 nothing is broadcast, and at the bound the sums have several parts. */
static const char program_text[] =
    "{'stitch': 1, 'dims': {'n': 2200}, 'params': {'gain': 1.0},"
    " 'inputs': [{'name': 'x', 'type': 'f32[n,8]'}, {'name': 'w', 'type': 'f32[1,8]'}],"
    " 'calls': ["
    "  {'handler': 'math.mul', 'args': ['x', 'w'], 'results': ['a']},"
    "  {'handler': 'math.scale', 'args': ['a'], 'results': ['b'],"
    "   'attrs': {'factor': {'param': 'gain'}}},"
    "  {'handler': 'math.copy', 'args': ['b'], 'results': ['c']},"
    "  {'handler': 'math.sub', 'args': ['c', 'w'], 'results': ['d']},"
    "  {'handler': 'math.mul_grad', 'args': ['x', 'w', 'd', 'd'], 'results': ['dx', 'dw']},"
    "  {'handler': 'math.transpose', 'args': ['dx'], 'results': ['t']},"
    "  {'handler': 'math.sum', 'args': ['t'], 'results': ['sums'], 'attrs': {'axis': -1}},"
    "  {'handler': 'math.concat', 'args': ['dw', 'x'], 'results': ['joined']},"
    "  {'handler': 'math.argmax', 'args': ['joined'], 'results': ['best'], 'attrs': {'axis': 0}},"
    "  {'handler': 'math.slice', 'args': ['joined'], 'results': ['rest'], 'attrs': {'start': 1}},"
    "  {'handler': 'math.slice_grad', 'args': ['joined', 'rest', 'dx'], 'results': ['padded'],"
    "   'attrs': {'start': 1}},"
    "  {'handler': 'math.cast', 'args': ['padded'], 'results': ['half'], 'attrs': {'dtype': 'f16'}}"
    " ], 'outputs': ['dw', 'sums', 'best', 'half', 't']}";

enum { OUTPUTS = 5 };

static stitch_executable *compile(fixture *f, const char *quoted, uint64_t flags) {
  char *text = strdup(quoted);
  for (char *at = text; (at = strchr(at, '\''));)
    *at = '"';
  stitch_program *program;
  stitch_executable *executable;
  OK(stitch_program_parse(f->registry, text, strlen(text), NULL, &program, &last_error));
  stitch_executable_options options = {sizeof options, flags};
  OK(stitch_executable_create(program, f->device, &options, &executable, &last_error));
  stitch_program_release(program);
  free(text);
  return executable;
}

/* Runs on new outputs. */
static void launch(fixture *f, stitch_executable *executable, const DLTensor *const *inputs,
                   double gain, size_t count, DLTensor **out_outputs) {
  for (size_t index = 0; inputs[index]; index++)
    OK(stitch_executable_bind_input(executable, index, inputs[index], &last_error));
  OK(stitch_executable_set_param(executable, 0, &(stitch_attr)STITCH_FLOAT("", gain), &last_error));
  for (size_t index = 0; index < count; index++) {
    stitch_type type;
    OK(stitch_executable_output_type(executable, index, &type, &last_error));
    out_outputs[index] = tensor_of(f, type, NULL);
    OK(stitch_executable_bind_output(executable, index, out_outputs[index], &last_error));
  }
  OK(stitch_executable_launch(executable, NULL, &last_error));
  OK(stitch_executable_wait(executable, &last_error));
}

static stitch_stats stats_of(stitch_executable *executable) {
  stitch_stats stats = {sizeof stats};
  OK(stitch_executable_stats(executable, &stats, &last_error));
  return stats;
}

static void compare_with_eager(fixture *f, stitch_executable *graph, stitch_executable *eager,
                               int64_t rows, double gain) {
  const DLTensor *const *inputs =
      STITCH_TENSORS(random_floats(f, (stitch_type){STITCH_F32, 2, {rows, 8}}, -1, 1),
                     random_floats(f, type_parse("f32[1,8]"), -1, 1));
  DLTensor *got[OUTPUTS], *expected[OUTPUTS];
  launch(f, graph, inputs, gain, OUTPUTS, got);
  bool was_skewed = skewed;
  skewed = !skewed;
  launch(f, eager, inputs, gain, OUTPUTS, expected);
  skewed = was_skewed;
  for (int index = 0; index < OUTPUTS; index++)
    cr_assert_arr_eq(tensor_read(f, got[index]), tensor_read(f, expected[index]),
                     stitch_bytes(got[index]), "output %d with %ld rows", index, rows);
}

TEST_ON_BOTH(graph, any_size_needs_no_rebuild) {
  static const int64_t sizes[] = {0, 1, 5, 5, 2200, 1, 40, 40, 0, 9};
  stitch_executable *graph = compile(f, program_text, 0),
                    *eager = compile(f, program_text, STITCH_EAGER);
  for (size_t index = 0; index < COUNT(sizes); index++) {
    skewed = index % 3 == 1;
    compare_with_eager(f, graph, eager, sizes[index], 0.5 + (double)index);
  }
  cr_assert_eq(stats_of(graph).rebuilds, 0, "%s", stats_of(graph).rebuild_reason);
  stitch_executable_release(graph);
  stitch_executable_release(eager);
}

TEST_ON_BOTH(graph, addresses_and_factor_change_with_no_recording) {
  stitch_executable *graph = compile(
      f,
      "{'stitch': 1, 'params': {'gain': 1.0}, 'inputs': [{'name': 'x', 'type': 'f32[2,2]'}],"
      " 'calls': [{'handler': 'math.transpose', 'args': ['x'], 'results': ['t']},"
      "  {'handler': 'math.scale', 'args': ['t'], 'results': ['y'],"
      "   'attrs': {'factor': {'param': 'gain'}}}], 'outputs': ['y']}",
      0);
  DLTensor *y;
  launch(f, graph, STITCH_TENSORS(tensor_new(f, "f32[2,2]", NULL)), 1, 1, &y);
  stitch_stats before = stats_of(graph);
  launch(f, graph, STITCH_TENSORS(tensor_new(f, "f32[2,2]", (float[]){1, 2, 3, 4})), 10, 1, &y);
  cr_assert_arr_eq(tensor_read(f, y), ((float[]){10, 30, 20, 40}), stitch_bytes(y));
  cr_assert_eq(stats_of(graph).records, before.records);
  cr_assert_eq(stats_of(graph).updates, before.updates + 2);
  stitch_executable_release(graph);
}
