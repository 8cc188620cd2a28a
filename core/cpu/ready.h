/* A set of ranks that any thread may change without a lock, and that gives its lowest quickly. */
#ifndef STITCH_CPU_READY_H
#define STITCH_CPU_READY_H

#include "base/base.h"

typedef struct stitch__ready {
  _Atomic uint64_t *bits;
  _Atomic uint64_t *summary; /* a bit for each word of `bits` that may not be 0 */
  size_t summary_words;
} stitch__ready;

/* The words that a set of ranks below `capacity` needs. */
size_t stitch__ready_words(size_t capacity);
/* Makes an empty set in `words`, which no other thread may be using. */
void stitch__ready_init(stitch__ready *ready, _Atomic uint64_t *words, size_t capacity);

void stitch__ready_add(stitch__ready *ready, uint32_t rank);
/* True for the one thread that took it out. */
bool stitch__ready_remove(stitch__ready *ready, uint32_t rank);
/* The lowest rank, or STITCH__NONE. */
uint32_t stitch__ready_first(stitch__ready *ready);
/* The number of ranks, counted only until it reaches `enough`. */
size_t stitch__ready_count(stitch__ready *ready, size_t enough);

#endif
