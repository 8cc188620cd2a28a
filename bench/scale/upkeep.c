/* What an executable costs beside its launches: rebinding, its arena, and standing idle. */
#include "bench/host.h"
#include "bench/report.h"
#include "bench/scale/scale.h"

#include <unistd.h>

enum { ROUNDS = 15 };

/* Chains from the input "x", interleaved. The output ends the last of them. `length_of` may be
 * NULL. */
static stitch_executable *chains(uint32_t count, uint32_t calls, int64_t (*length_of)(uint32_t),
                                 const float *input, float *output) {
  stitch_program *program = new_program(scale_plugin);
  MUST(stitch_program_add_input(program, "x", "f32[1]", 0, &failure));
  for (uint32_t i = 0; i < calls - 1; i++) {
    value_name operand = name_of(i - count);
    add_sum(program, STITCH_NAMES(i < count ? "x" : operand.text), i, length_of ? length_of(i) : 1);
  }
  value_name last = name_of(calls - 2);
  add_sum(program, STITCH_NAMES(last.text), calls - 1, 1);
  MUST(stitch_program_add_output(program, name_of(calls - 1).text, &failure));
  stitch_executable *executable = compile(program, 0);
  MUST(stitch_executable_bind_input(executable, 0, FLOATS(input, 1), &failure));
  MUST(stitch_executable_bind_output(executable, 0, FLOATS(output, 1), &failure));
  MUST(stitch_executable_launch(executable, NULL, &failure));
  return executable;
}

void measure_rebinding(void) {
  enum { REBINDS = 20000 };
  static const char *const work = "Rebinding one input", *names[] = {"100 calls", "100,000 calls"};
  static const uint32_t calls[] = {100, 100000};
  _Alignas(64) float inputs[3][16] = {{0}}, outputs[2];
  stitch_executable *executables[2];
  for (int size = 0; size < 2; size++)
    executables[size] = chains(1, calls[size], NULL, inputs[0], &outputs[size]);
  for (int turn = 0; turn < 2 * ROUNDS; turn++) {
    int size = turn % 2, which = 0, rebinds = REBINDS + turn / 2; /* to end on each input in turn */
    double start_ns = now_ns();
    for (int i = 0; i < rebinds; i++) {
      which = i % 3;
      MUST(stitch_executable_bind_input(executables[size], 0, FLOATS(inputs[which], 1), &failure));
      MUST(stitch_executable_prepare(executables[size], &failure));
    }
    report_sample(work, names[size], (now_ns() - start_ns) / rebinds, "ns");
    inputs[which][0] = (float)turn + 1;
    MUST(stitch_executable_launch(executables[size], NULL, &failure));
    expect(outputs[size], calls[size] + turn + 1, work);
  }
  report_target(work, names[1], names[0], "< 2");
  for (int size = 0; size < 2; size++)
    stitch_executable_release(executables[size]);
}

static int64_t scattered_length(uint32_t index) {
  return 1 + index * 2654435761U % 50000;
}

void measure_arena(void) {
  enum { CALLS = 10000 };
  static const char *const work = "Arena of a chain of 10,000 values of mixed sizes";
  float input = 0, output;
  stitch_executable *executable = chains(1, CALLS, scattered_length, &input, &output);
  expect(output, CALLS, work);
  int64_t peak = 0;
  for (uint32_t i = 1; i < CALLS - 1; i++) {
    int64_t live = scattered_length(i - 1) + scattered_length(i);
    peak = live > peak ? live : peak;
  }
  size_t bytes;
  MUST(stitch_executable_arena_bytes(executable, &bytes, &failure));
  report_sample(work, "Stitch", (double)bytes / 1e3, "kB");
  report_sample(work, "peak of live bytes", (double)peak * sizeof(float) / 1e3, "kB");
  report_target(work, "Stitch", "peak of live bytes", "<= 1.1");
  stitch_executable_release(executable);
}

static double cpu_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double helpers_cpu_ns(void) {
  return cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A first launch of two long chains is shared, so it leaves a helper behind. */
void measure_idleness(void) {
  static const char *const work = "An idle executable",
                           *idle = "helper's CPU time from 10 to 110 ms";
  for (int round = 0; round < 5; round++) {
    float input = 0, output;
    double before_ns = helpers_cpu_ns();
    stitch_executable *executable = chains(2, 10001, NULL, &input, &output);
    expect(output, 5001, work);
    usleep(10000);
    double start_ns = helpers_cpu_ns();
    usleep(100000);
    report_sample(work, "helper's CPU time until 10 ms", (start_ns - before_ns) / 1e6, "ms");
    double used_us = (helpers_cpu_ns() - start_ns) / 1e3;
    report_sample(work, idle, used_us < 0 ? 0 : used_us, "µs");
    stitch_executable_release(executable);
  }
  report_target(work, idle, "-", "< 10"); /* not 0, since the two clocks are not read at once */
}
