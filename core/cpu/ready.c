#include "cpu/ready.h"
#include "cpu/wait.h"

enum { LINE_WORDS = STITCH__CACHE_LINE / sizeof(uint64_t) };

static uint64_t bit(size_t index) {
  return (uint64_t)1 << (index % 64);
}

/* The summary seldom changes, so it has cache lines of its own. */
static size_t bits_start(size_t capacity) {
  return stitch__align_up(capacity / 64 / 64 + 1, LINE_WORDS);
}

size_t stitch__ready_words(size_t capacity) {
  return bits_start(capacity) + stitch__align_up(capacity / 64 + 1, LINE_WORDS);
}

void stitch__ready_init(stitch__ready *ready, _Atomic uint64_t *words, size_t capacity) {
  for (size_t i = 0; i < stitch__ready_words(capacity); i++)
    atomic_init(&words[i], 0);
  *ready = (stitch__ready){words + bits_start(capacity), words, capacity / 64 / 64 + 1};
}

void stitch__ready_add(stitch__ready *ready, uint32_t rank) {
  size_t word = rank / 64;
  atomic_fetch_or(&ready->bits[word], bit(rank));
  if (!(atomic_load(&ready->summary[word / 64]) & bit(word)))
    atomic_fetch_or(&ready->summary[word / 64], bit(word));
}

bool stitch__ready_remove(stitch__ready *ready, uint32_t rank) {
  return atomic_fetch_and(&ready->bits[rank / 64], ~bit(rank)) & bit(rank);
}

/* Takes a word that was empty out of the summary, unless a rank has just been added to it. */
static uint64_t forget_word(stitch__ready *ready, size_t word) {
  atomic_fetch_and(&ready->summary[word / 64], ~bit(word));
  uint64_t ranks = atomic_load(&ready->bits[word]);
  if (ranks) atomic_fetch_or(&ready->summary[word / 64], bit(word));
  return ranks;
}

uint32_t stitch__ready_first(stitch__ready *ready) {
  for (size_t group = 0; group < ready->summary_words; group++) {
    for (uint64_t words = atomic_load(&ready->summary[group]); words;) {
      size_t word = group * 64 + (size_t)__builtin_ctzll(words);
      uint64_t ranks = atomic_load(&ready->bits[word]);
      words &= words - 1;
      /* The last word stays, so that threads which poll an empty set write nothing. */
      if (!ranks && words) ranks = forget_word(ready, word);
      if (ranks) return (uint32_t)(word * 64 + (size_t)__builtin_ctzll(ranks));
    }
  }
  return STITCH__NONE;
}

size_t stitch__ready_count(stitch__ready *ready, size_t enough) {
  size_t count = 0;
  for (size_t group = 0; group < ready->summary_words; group++) {
    uint64_t words = atomic_load(&ready->summary[group]);
    for (; words && count < enough; words &= words - 1) {
      size_t word = group * 64 + (size_t)__builtin_ctzll(words);
      count += (size_t)__builtin_popcountll(atomic_load(&ready->bits[word]));
    }
  }
  return count;
}
