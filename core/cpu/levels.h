/* One order of the nodes, that can be cut anywhere into chunks.
 *
 * A strand is a path of nodes with no fork or join inside. A level holds the strands that have the
 * same number of strands on their longest path from a root, so they are independent. */
#ifndef STITCH_CPU_LEVELS_H
#define STITCH_CPU_LEVELS_H

#include "record/graph.h"

typedef enum stitch__seam { STITCH__IN_STRAND, STITCH__NEW_STRAND, STITCH__NEW_LEVEL } stitch__seam;

typedef struct stitch__levels {
  uint32_t *order; /* the nodes, by level and then by strand */
  uint8_t *seams;  /* what starts at each place of `order`; one more, a new level, ends it */
  bool branches;   /* some level has several strands */
} stitch__levels;

/* Fails for lack of memory. Free also then. */
bool stitch__levels_init(stitch__levels *levels, const stitch__graph *graph,
                         const stitch_allocator *allocator);
void stitch__levels_free(stitch__levels *levels, const stitch_allocator *allocator);

#endif
