/* Stitch, through its public API. The variants are "", "serial" and "execute". */
#include "bench/graphs/contender.h"
#include "bench/host.h"
#include "bench/report.h"

#include <string.h>

extern const stitch_plugin *const stitch_plugin_entry;

/* When the latest program was complete, on CLOCK_MONOTONIC. */
__attribute__((visibility("default"))) double program_written_ns;

static void add_calls(stitch_program *program, const workload *work, const char *handler,
                      bool *is_read) {
  for (uint32_t index = 0; index < work->count; index++) {
    const uint32_t *predecessors = work->predecessors + (size_t)index * MOST_OPERANDS;
    value_name names[MOST_OPERANDS], result = name_of(index);
    const char *args[MOST_OPERANDS + 1] = {"input"};
    for (int i = 0; i < MOST_OPERANDS && predecessors[i] != UINT32_MAX; i++) {
      names[i] = name_of(predecessors[i]);
      args[i] = names[i].text;
      is_read[predecessors[i]] = true;
    }
    MUST(stitch_program_add_call(
        program,
        STITCH_CALL(handler, .args = args, .results = STITCH_NAMES(result.text),
                    .attrs = STITCH_VALUES(STITCH_INT("steps_address", (intptr_t)work->steps))),
        &failure));
  }
}

void *contender_create(const workload *work, const char *variant) {
  bool *is_read = calloc(work->count, sizeof *is_read);
  if (!is_read) return NULL;
  const char *handler = work->is_add_one ? "bench.add_one" : "bench.mix";
  stitch_program *program = new_program(stitch_plugin_entry);
  MUST(stitch_program_add_input(program, "input", "f32[16]", 0, &failure));
  add_calls(program, work, strcmp(variant, "execute") ? handler : "bench.execute_add_one", is_read);
  for (uint32_t index = 0; index < work->count; index++)
    if (!is_read[index]) MUST(stitch_program_add_output(program, name_of(index).text, &failure));

  program_written_ns = now_ns();
  stitch_executable *executable = compile(program, strcmp(variant, "serial") ? 0 : STITCH_SERIAL);
  MUST(stitch_executable_bind_input(executable, 0, FLOATS(work->input, 16), &failure));
  for (uint32_t index = 0, output = 0; index < work->count; index++)
    if (!is_read[index])
      MUST(stitch_executable_bind_output(
          executable, output++, FLOATS(&work->results[work->places[index]], 16), &failure));
  MUST(stitch_executable_prepare(executable, &failure));
  free(is_read);
  return executable;
}

int contender_launch(void *graph, uint32_t times) {
  while (times--)
    MUST(stitch_executable_launch(graph, NULL, &failure));
  return 0;
}

void contender_destroy(void *graph) {
  stitch_executable_release(graph);
}
