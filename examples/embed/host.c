/* A whole host: it builds y = gain * relu(x) once, then launches it with two batch sizes and gains.
 * The same code runs on a GPU and on the CPU: ./host [cpu|cuda[:N]] */
#include <stitch/stitch.h>

#include <stdlib.h>

static stitch_error error;

static void check(stitch_status status) {
  if (status == STITCH_OK) return;
  fprintf(stderr, "host: %s\n", error.message);
  exit(1);
}

static stitch_program *build(stitch_registry *registry) {
  const stitch_call_spec *relu =
      STITCH_CALL("math.relu", .args = STITCH_NAMES("x"), .results = STITCH_NAMES("h"));
  const stitch_call_spec *scale =
      STITCH_CALL("math.scale", .args = STITCH_NAMES("h"), .results = STITCH_NAMES("y"),
                  .attrs = STITCH_VALUES(STITCH_PARAM("factor", "gain")));
  stitch_program *program;
  check(stitch_program_create(registry, &program, &error));
  check(stitch_program_add_dim(program, "batch", 4, &error));
  check(stitch_program_add_param(program, &(stitch_attr)STITCH_FLOAT("gain", 1), &error));
  check(stitch_program_add_input(program, "x", "f32[batch]", 0, &error));
  check(stitch_program_add_call(program, relu, &error));
  check(stitch_program_add_call(program, scale, &error));
  check(stitch_program_add_output(program, "y", &error));
  return program;
}

int main(int argc, char **argv) {
  stitch_registry *registry;
  stitch_device *device;
  stitch_executable *graph;
  check(stitch_registry_open(NULL, &registry, &error));
  check(stitch_device_open(argc > 1 ? argv[1] : NULL, NULL, &device, &error));
  stitch_program *program = build(registry);
  check(stitch_executable_create(program, device, NULL, &graph, &error));

  /* Both tensors take their size from `batch`. A real host brings buffers of its own. */
  float input[4] = {1, -2, 3, 4}, output[4];
  int64_t batch;
  DLTensor x = {NULL, stitch_device_describe(device)->device, 1, {kDLFloat, 32, 1}, &batch}, y = x;
  check(stitch_device_allocate(device, sizeof input, &x.data, &error));
  check(stitch_device_allocate(device, sizeof output, &y.data, &error));
  check(stitch_device_copy(device, x.data, input, sizeof input, &error));

  for (batch = 2; batch <= 4; batch += 2) {
    check(stitch_executable_bind_input(graph, 0, &x, &error));
    check(stitch_executable_bind_output(graph, 0, &y, &error));
    check(stitch_executable_set_param(graph, 0, &(stitch_attr)STITCH_FLOAT("", 5 * batch), &error));
    check(stitch_executable_launch(graph, NULL, &error)); /* or on a CUstream of your own */
    check(stitch_executable_wait(graph, &error));
    check(stitch_device_copy(device, output, y.data, stitch_bytes(&y), &error));
    for (int i = 0; i < batch; i++)
      printf("%g%c", output[i], i + 1 < batch ? ' ' : '\n');
  }

  stitch_stats stats = {.size = sizeof stats};
  check(stitch_executable_stats(graph, &stats, &error));
  printf("%d launches, %d rebuilds\n", (int)stats.launches, (int)stats.rebuilds);

  stitch_executable_release(graph);
  stitch_device_free(device, x.data);
  stitch_device_free(device, y.data);
  stitch_device_release(device);
  stitch_program_release(program);
  stitch_registry_release(registry);
  return 0;
}
