/* Changing bytes seldom leaves a text valid. So half of the mutations put one word or line of the
 * input in the place of another, which reaches the code behind the parser. */
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t most);

typedef struct span {
  size_t start, end;
} span;

static bool is_in_word(int c) {
  return isalnum(c) || (c && strchr("._-", c));
}

static bool is_in_line(int c) {
  return c != '\n';
}

/* The run of such bytes at a random place, or the next after it. It may be empty. */
static span pick(const uint8_t *bytes, size_t length, bool (*is_in)(int), unsigned *seed) {
  size_t at = (size_t)rand_r(seed) % length;
  while (at < length && !is_in(bytes[at]))
    at++;
  span found = {at, at};
  while (found.start && is_in(bytes[found.start - 1]))
    found.start--;
  while (found.end < length && is_in(bytes[found.end]))
    found.end++;
  return found;
}

/* A key keeps its place, and a word gives way to one that has the same neighbour to its left. */
static bool are_alike(const uint8_t *bytes, size_t length, span a, span b) {
  bool is_key = (a.end + 1 < length && !memcmp(bytes + a.end, "\":", 2)) ||
                (b.end + 1 < length && !memcmp(bytes + b.end, "\":", 2));
  return !is_key && a.start && b.start && bytes[a.start - 1] == bytes[b.start - 1];
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed) {
  enum { ATTEMPTS = 20, LONGEST = 256 };
  int choice = rand_r(&seed) % 8;
  bool (*is_in)(int) = choice ? is_in_word : is_in_line;
  for (int attempt = 0; length && choice < 4 && attempt < ATTEMPTS; attempt++) {
    span to = pick(bytes, length, is_in, &seed), from = pick(bytes, length, is_in, &seed);
    size_t taken = from.end - from.start, result = length - (to.end - to.start) + taken;
    if (taken > LONGEST || result > most || (choice && !are_alike(bytes, length, to, from)))
      continue;
    uint8_t copy[LONGEST];
    memcpy(copy, bytes + from.start, taken);
    memmove(bytes + to.start + taken, bytes + to.end, length - to.end);
    memcpy(bytes + to.start, copy, taken);
    return result;
  }
  return LLVMFuzzerMutate(bytes, length, most);
}
