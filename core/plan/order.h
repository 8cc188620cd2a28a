/* The edges between calls, made one call at a time, and what they imply.
 *
 * Each call has a bit for each of the STITCH__EXACT_CALLS calls before it, which says whether that
 * one is an ancestor. Farther back, only paths along a chain are known. So an answer of "ordered"
 * is always true, and in a program that fits the window so is an answer of "not ordered". */
#ifndef STITCH_PLAN_ORDER_H
#define STITCH_PLAN_ORDER_H

#include "base/memory.h"

#define STITCH__EXACT_CALLS 2048

/* A path of edges, named by its first call. Each call lies on one. */
typedef struct stitch__chain {
  uint32_t tail;
  uint32_t asker;  /* the last call that got an edge from this chain */
  uint32_t latest; /* the latest call of this chain that `asker` got one from */
} stitch__chain;

typedef struct stitch__order {
  const stitch_allocator *allocator;
  uint32_t call;                  /* the present one */
  uint32_t *edge_start;           /* for each call, into `edges` */
  STITCH__VECTOR(uint32_t) edges; /* the present call's may still be implied, and in any order */
  uint32_t *chain_of;
  stitch__chain *chains;
  uint64_t *rows; /* the ancestor bits of the latest calls, in a ring */
  uint64_t *row;  /* the present call's: ancestors of its predecessors */
} stitch__order;

/* Functions that give a bool fail only for lack of memory. Free also after a failed init. */
bool stitch__order_init(stitch__order *order, const stitch_allocator *allocator,
                        uint32_t call_count);
void stitch__order_free(stitch__order *order);

/* Calls come in program order. */
void stitch__order_begin(stitch__order *order, uint32_t call);
/* Makes the present call follow `earlier`, which may be itself or STITCH__NONE. */
bool stitch__order_add(stitch__order *order, uint32_t earlier);
/* Whether `call` is the present call, or is known to finish before it starts. */
bool stitch__order_follows(const stitch__order *order, uint32_t call);
/* Drops the present call's implied edges, and sorts the rest. */
void stitch__order_end(stitch__order *order);

/* Lists of calls that may share their tails. A list is the index of its first link, or
 * STITCH__NONE. */
typedef struct stitch__link {
  uint32_t call, next;
} stitch__link;
typedef STITCH__VECTOR(stitch__link) stitch__links;

/* Puts the present call at the front of a list, and drops the calls there that it follows: whatever
 * waits for it then waits for those too. */
bool stitch__order_enlist(const stitch__order *order, stitch__links *links, uint32_t *list);

#endif
