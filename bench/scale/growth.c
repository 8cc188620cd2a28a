/* The time and memory from the first call of the builder to a graph that can be launched, each time
 * in a fresh process. */
#include "bench/host.h"
#include "bench/report.h"
#include "bench/scale/scale.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 5, SMALL = 100000, LARGE = 1000000, WIDTH = 100 };

/* Adds `calls` calls that start from the input "x", which is all zero. The last one's result is
 * named for `calls - 1`. Gives that result's value. */
typedef double shape_fn(stitch_program *program, uint32_t calls);

static void add_after(stitch_program *program, uint32_t operand, uint32_t index) {
  value_name name = name_of(operand);
  add_sum(program, STITCH_NAMES(index ? name.text : "x"), index, 1);
}

static double chain(stitch_program *program, uint32_t calls) {
  for (uint32_t i = 0; i < calls; i++)
    add_after(program, i - 1, i);
  return calls;
}

static double fan_out(stitch_program *program, uint32_t calls) {
  for (uint32_t i = 0; i < calls; i++)
    add_after(program, 0, i);
  return 2;
}

static double fan_in(stitch_program *program, uint32_t calls) {
  value_name *names = malloc(calls * sizeof *names);
  const char **args = calloc(calls, sizeof *args);
  if (!names || !args) abort();
  for (uint32_t i = 0; i < calls - 1; i++) {
    add_sum(program, STITCH_NAMES("x"), i, 1);
    names[i] = name_of(i);
    args[i] = names[i].text;
  }
  add_sum(program, args, calls - 1, 1);
  free(names);
  free((void *)args);
  return calls;
}

/* Layers in which each call reads one to three results of the layer before. Such sums soon
 * overflow, so the output is made from the first result alone. */
static double dag(stitch_program *program, uint32_t calls) {
  uint64_t seed = 1;
  for (uint32_t i = 0; i < calls - 1; i++) {
    value_name names[3];
    const char *args[4] = {"x"};
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    for (uint32_t n = 0; i >= WIDTH && n <= (seed >> 62) % 3; n++) {
      names[n] = name_of(i / WIDTH * WIDTH - 1 - (uint32_t)(seed >> (20 + 12 * n)) % WIDTH);
      args[n] = names[n].text;
    }
    add_sum(program, args, i, 1);
  }
  add_after(program, 0, calls - 1);
  return 2;
}

/* Half of the calls each mutate a slice of the input, and the rest each read all of it. */
static double views(stitch_program *program, uint32_t calls) {
  for (uint32_t i = 0; i < calls / 2; i++) {
    char range[32];
    value_name name = name_of(i);
    snprintf(range, sizeof range, "%u:%u", i, i + 1);
    MUST(stitch_program_add_slice(program, name.text, "x", 0, range, &failure));
    MUST(stitch_program_add_call(
        program, STITCH_CALL("scale.bump", .args = STITCH_NAMES(name.text)), &failure));
  }
  for (uint32_t i = calls / 2; i < calls; i++)
    add_sum(program, STITCH_NAMES("x"), i, 1);
  return 2;
}

static double peak_bytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return 1024.0 * (double)usage.ru_maxrss;
}

static void build_once(const char *work, shape_fn *shape, uint32_t calls) {
  static float input[LARGE];
  float output = 0;
  double start_bytes = peak_bytes(), start_ns = now_ns();
  stitch_program *program = new_program(scale_plugin);
  MUST(stitch_program_add_input(program, "x", "f32[1000000]", STITCH_MUTATED, &failure));
  double expected = shape(program, calls);
  MUST(stitch_program_add_output(program, name_of(calls - 1).text, &failure));
  stitch_executable *executable = compile(program, 0);
  MUST(stitch_executable_bind_input(executable, 0, FLOATS(input, LARGE), &failure));
  MUST(stitch_executable_bind_output(executable, 0, FLOATS(&output, 1), &failure));
  MUST(stitch_executable_prepare(executable, &failure));
  report_sample(work, calls == SMALL ? "100,000 calls" : "1,000,000 calls",
                (now_ns() - start_ns) / 1e6, "ms");
  MUST(stitch_executable_launch(executable, NULL, &failure));
  expect(output, expected, work);
  if (calls == LARGE)
    report_sample(work, "peak memory", (peak_bytes() - start_bytes) / calls, "bytes a call");
}

static void build_in_child(const char *work, shape_fn *shape, uint32_t calls) {
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    build_once(work, shape, calls);
    exit(0);
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0) exit(1);
}

void measure_growth(void) {
  static const struct {
    const char *work;
    shape_fn *shape;
  } shapes[] = {{"Build of a chain", chain},
                {"Build of a fan-out", fan_out},
                {"Build of a fan-in", fan_in},
                {"Build of a DAG", dag},
                {"Build of many views of one buffer", views}};
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    for (int round = 0; round < ROUNDS; round++) {
      build_in_child(shapes[i].work, shapes[i].shape, SMALL);
      build_in_child(shapes[i].work, shapes[i].shape, LARGE);
    }
    report_target(shapes[i].work, "1,000,000 calls", "100,000 calls", "<= 15");
    report_target(shapes[i].work, "peak memory", "-", "< 1000");
  }
}
