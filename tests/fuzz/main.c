/* The entry of libFuzzer. STITCH_FUZZ_TARGET names the target. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

static fuzz_target *chosen_target(void) {
  const char *wanted = getenv("STITCH_FUZZ_TARGET");
#define IF_WANTED(name)                                                                            \
  if (wanted && !strcmp(wanted, #name)) return fuzz_##name;
  FUZZ_TARGETS(IF_WANTED)
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  static fuzz_target *target;
  if (!target) target = chosen_target();
  DEMAND(target);
  target(bytes, length);
  return 0;
}
