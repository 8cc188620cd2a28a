/* Clusters: the pieces of a graph that threads hand to one another. Each is a stretch of the order
 * of levels that one thread runs, or one task whose tiles all threads share. */
#ifndef STITCH_CPU_CLUSTERS_H
#define STITCH_CPU_CLUSTERS_H

#include "cpu/levels.h"

/* Its nodes and its successors end where those of the next cluster start. */
typedef struct stitch__cluster {
  uint32_t first_place; /* in the order of levels */
  uint32_t first_successor;
  uint32_t predecessor_count;
  uint32_t rank; /* by priority, then by the length of the path ahead; 0 is the most urgent */
  bool is_split;
} stitch__cluster;

typedef struct stitch__clusters {
  const stitch__nodes *nodes;
  const stitch__levels *levels;
  bool has_priorities;
  uint32_t count;
  uint32_t root_count; /* the roots are the successors of one more cluster, at the end */
  uint32_t sink_count;
  stitch__cluster *items;
  uint32_t *successors;
  uint32_t *by_rank;
  double span_ns;       /* the longest path, hand-offs included, with split tasks shared out */
  uint32_t *cluster_of; /* of each node */
  uint64_t *keys;       /* of each cluster, while ranking */
} stitch__clusters;

/* Memory for `count` items, not zeroed and so not touched: few graphs need a cluster a node. */
void *stitch__allocate_lines(const stitch_allocator *allocator, size_t count, size_t item_bytes);

/* Reserves room for any cut. Fails for lack of memory. Free also then. */
bool stitch__clusters_init(stitch__clusters *clusters, const stitch__nodes *nodes,
                           const stitch__levels *levels, bool has_priorities);
void stitch__clusters_free(stitch__clusters *clusters, const stitch_allocator *allocator);

/* Makes the clusters from the present estimates. */
void stitch__clusters_cut(stitch__clusters *clusters, size_t threads);

#endif
