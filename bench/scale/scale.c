/* Usage: scale [growth | rebinding | arena | idleness] */
#include "bench/scale/scale.h"
#include "bench/host.h"

#include <string.h>

void add_sum(stitch_program *program, const char *const *args, uint32_t index, int64_t length) {
  value_name result = name_of(index);
  MUST(stitch_program_add_call(
      program,
      STITCH_CALL("scale.sum", .args = args, .results = STITCH_NAMES(result.text),
                  .attrs = length == 1 ? NULL : STITCH_VALUES(STITCH_INT("length", length))),
      &failure));
}

void expect(float got, double expected, const char *what) {
  if (got == (float)expected) return;
  fprintf(stderr, "%s gave %g, not %g\n", what, got, expected);
  exit(1);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*measure)(void);
  } parts[] = {{"growth", measure_growth},
               {"rebinding", measure_rebinding},
               {"arena", measure_arena},
               {"idleness", measure_idleness}};
  int ran = 0;
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    if (argc > 1 && strcmp(argv[1], parts[i].name) != 0) continue;
    parts[i].measure();
    ran++;
  }
  if (!ran) fprintf(stderr, "usage: scale [growth | rebinding | arena | idleness]\n");
  return ran ? 0 : 2;
}
