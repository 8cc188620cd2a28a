#include "tools/check/checker.h"

#define FORMAT_INTO(buffer, format)                                                                \
  do {                                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(buffer, sizeof(buffer), format, arguments);                                          \
    va_end(arguments);                                                                             \
  } while (0)

void fail(checker *c, const char *format, ...) {
  FORMAT_INTO(c->verdict.why.message, format);
  c->verdict.outcome = FAILED;
  longjmp(c->way_out, 1);
}

void skip(checker *c, const char *format, ...) {
  FORMAT_INTO(c->verdict.why.message, format);
  c->verdict.outcome = SKIPPED;
  longjmp(c->way_out, 1);
}

void require(checker *c, stitch_status status) {
  if (status != STITCH_OK) fail(c, "%s", c->error.message);
}

void note_step(checker *c, const char *format, ...) {
  FORMAT_INTO(c->journal->step, format);
}

void *allocate(checker *c, size_t count, size_t item_bytes) {
  void *memory = stitch__region_allocate(c->region, count, item_bytes);
  if (!memory) fail(c, "the checker ran out of memory");
  return memory;
}

char *format_text(checker *c, const char *format, ...) {
  stitch_error text;
  FORMAT_INTO(text.message, format);
  size_t bytes = strlen(text.message) + 1;
  return memcpy(NEW(c, char, bytes), text.message, bytes);
}

/* SplitMix64. */
uint64_t random_bits(checker *c) {
  uint64_t bits = c->random += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

double random_between(checker *c, double low, double high) {
  double share = (double)(random_bits(c) >> 11) * 0x1p-53;
  return low * (1 - share) + high * share;
}
