#include "cpu/clusters.h"
#include "cpu/crew.h"
#include "plan/sort.h"

/* Merging strands ties each to the others' predecessors, so it stops where hand-offs are cheap. */
#define LONGEST_MERGE_NS 30000.0
#define HAND_OFF_NS 300.0

void *stitch__allocate_lines(const stitch_allocator *allocator, size_t count, size_t item_bytes) {
  return stitch__allocate_aligned(
      allocator, stitch__align_up(count * item_bytes, STITCH__CACHE_LINE), STITCH__CACHE_LINE);
}

bool stitch__clusters_init(stitch__clusters *clusters, const stitch__nodes *nodes,
                           const stitch__levels *levels, bool has_priorities) {
  const stitch_allocator *allocator = nodes->work->allocator;
  size_t most = (size_t)nodes->count + 1, most_edges = levels->predecessors.count + most;
  *clusters = (stitch__clusters){
      .nodes = nodes,
      .levels = levels,
      .has_priorities = has_priorities,
      .items = stitch__allocate_lines(allocator, most, sizeof(stitch__cluster)),
      .successors = stitch__allocate_lines(allocator, most_edges, sizeof(uint32_t)),
      .by_rank = stitch__allocate_lines(allocator, most, sizeof(uint32_t)),
      .cluster_of = stitch__allocate_lines(allocator, most, sizeof(uint32_t)),
      .keys = stitch__allocate_lines(allocator, most, sizeof(uint64_t))};
  return most_edges < STITCH__NONE && clusters->items && clusters->successors &&
         clusters->by_rank && clusters->cluster_of && clusters->keys;
}

void stitch__clusters_free(stitch__clusters *clusters, const stitch_allocator *allocator) {
  stitch__free(allocator, clusters->items);
  stitch__free(allocator, clusters->successors);
  stitch__free(allocator, clusters->by_rank);
  stitch__free(allocator, clusters->cluster_of);
  stitch__free(allocator, clusters->keys);
  *clusters = (stitch__clusters){0};
}

static const stitch__node *node_at(const stitch__clusters *clusters, uint32_t place) {
  return &clusters->nodes->items[clusters->levels->order[place]];
}

static int32_t priority_at(const stitch__clusters *clusters, uint32_t place) {
  if (!clusters->has_priorities) return 0;
  return clusters->nodes->work->sites[node_at(clusters, place)->site].priority;
}

/* ---- Cutting --------------------------------------------------------------------------------- */

typedef struct cutter {
  stitch__clusters *clusters;
  size_t threads;
  bool may_merge;
  bool is_open; /* the latest cluster may take another strand */
} cutter;

/* A strand, or a level. */
typedef struct stretch {
  uint32_t start, end;
  double whole_ns; /* of the nodes that are not split */
  bool has_split;
} stretch;

static bool is_worth_splitting(const cutter *self, const stitch__node *node) {
  return self->threads > 1 && node->tiles > 1 &&
         stitch__node_cost(node) >= 2 * STITCH__SHORTEST_PIECE_NS;
}

static stretch stretch_from(const cutter *self, uint32_t start, stitch__seam kind) {
  stretch found = {start, start, 0, false};
  do {
    const stitch__node *node = node_at(self->clusters, found.end++);
    if (is_worth_splitting(self, node))
      found.has_split = true;
    else
      found.whole_ns += stitch__node_cost(node);
  } while (self->clusters->levels->seams[found.end] < kind);
  return found;
}

/* Adds a strand to the open cluster, or to new ones. */
static void add_strand(cutter *self, stretch strand) {
  stitch__clusters *clusters = self->clusters;
  bool is_alone = strand.has_split || !self->may_merge;
  if (is_alone) self->is_open = false;
  for (uint32_t place = strand.start; place < strand.end; place++) {
    bool is_split = strand.has_split && is_worth_splitting(self, node_at(clusters, place));
    if (!self->is_open || is_split ||
        priority_at(clusters, place) != priority_at(clusters, place - 1))
      clusters->items[clusters->count++] =
          (stitch__cluster){.first_place = place, .is_split = is_split};
    clusters->cluster_of[clusters->levels->order[place]] = clusters->count - 1;
    self->is_open = !is_split;
  }
  if (is_alone) self->is_open = false;
}

/* Cuts a level in rounds of one cluster a thread. Each round takes half of what is left, so that
 * there are few hand-offs and yet all threads end together. */
static void cut_level(cutter *self, stretch level) {
  double done_ns = 0, goal_ns = 0, size_ns = 0;
  size_t left_in_round = 0;
  for (uint32_t place = level.start; place < level.end;) {
    stretch strand = stretch_from(self, place, STITCH__NEW_STRAND);
    if (done_ns + strand.whole_ns / 2 >= goal_ns) {
      if (left_in_round == 0) {
        size_ns = (level.whole_ns - done_ns) / (double)self->threads;
        if (size_ns >= 3 * STITCH__SHORTEST_PIECE_NS) size_ns /= 2;
        size_ns = STITCH__MIN(STITCH__MAX(size_ns, STITCH__SHORTEST_PIECE_NS), LONGEST_MERGE_NS);
        left_in_round = self->threads;
      }
      left_in_round--;
      goal_ns = done_ns + size_ns;
      self->is_open = false;
    }
    add_strand(self, strand);
    done_ns += strand.whole_ns;
    place = strand.end;
  }
  self->is_open = false;
}

static void cut_order(stitch__clusters *clusters, size_t threads) {
  const stitch__nodes *nodes = clusters->nodes;
  bool is_fine = nodes->total_ns < nodes->count * (LONGEST_MERGE_NS / 2);
  cutter self = {clusters, threads, .may_merge = is_fine && !clusters->has_priorities};
  clusters->count = 0;
  for (uint32_t place = 0; place < nodes->count;) {
    stretch level = stretch_from(&self, place, STITCH__NEW_LEVEL);
    if (level.whole_ns >= 2 * STITCH__SHORTEST_PIECE_NS) {
      cut_level(&self, level);
    } else { /* too thin to share, so it runs on with the thin levels around it */
      for (stretch strand = {.end = place}; strand.end < level.end;) {
        strand = stretch_from(&self, strand.end, STITCH__NEW_STRAND);
        add_strand(&self, strand);
      }
    }
    place = level.end;
  }
  clusters->items[clusters->count] = (stitch__cluster){.first_place = nodes->count};
}

/* ---- Edges ----------------------------------------------------------------------------------- */

/* Counts each edge between clusters once, or with `store` files it, going backwards from the end of
 * its list. */
static void visit_edges(stitch__clusters *clusters, bool store) {
  const stitch__levels *levels = clusters->levels;
  stitch__cluster *items = clusters->items;
  uint32_t *last_linked = clusters->by_rank;
  for (uint32_t cluster = 0; cluster < clusters->count; cluster++)
    last_linked[cluster] = cluster;
  for (uint32_t to = clusters->count; to-- > 0;) {
    items[to].predecessor_count = 0;
    last_linked[to] = to;
    for (uint32_t place = items[to].first_place; place < items[to + 1].first_place; place++) {
      const uint32_t *edge = &levels->predecessor_start[levels->order[place]];
      for (uint32_t i = edge[0]; i < edge[1]; i++) {
        uint32_t from = clusters->cluster_of[levels->predecessors.items[i]];
        if (last_linked[from] == to) continue;
        last_linked[from] = to;
        items[to].predecessor_count++;
        if (store)
          clusters->successors[--items[from].first_successor] = to;
        else
          items[from].first_successor++;
      }
    }
  }
}

static void link_clusters(stitch__clusters *clusters) {
  stitch__cluster *items = clusters->items;
  visit_edges(clusters, false);
  uint32_t edges = 0;
  clusters->root_count = clusters->sink_count = 0;
  for (uint32_t cluster = 0; cluster < clusters->count; cluster++) {
    clusters->sink_count += items[cluster].first_successor == 0;
    items[cluster].first_successor = edges += items[cluster].first_successor;
  }
  items[clusters->count].first_successor = edges;
  visit_edges(clusters, true);
  for (uint32_t cluster = 0; cluster < clusters->count; cluster++)
    if (!items[cluster].predecessor_count)
      clusters->successors[edges + clusters->root_count++] = cluster;
}

/* ---- Ranking --------------------------------------------------------------------------------- */

static double duration_of(const stitch__clusters *clusters, const stitch__cluster *cluster,
                          size_t threads) {
  double ns = 0;
  for (uint32_t place = cluster[0].first_place; place < cluster[1].first_place; place++)
    ns += stitch__node_cost(node_at(clusters, place));
  if (cluster->is_split)
    ns /= (double)STITCH__MIN(threads, node_at(clusters, cluster->first_place)->tiles);
  return ns + HAND_OFF_NS;
}

/* Positive floats are in the order of their bits. */
typedef union ordered_float {
  float value;
  uint32_t bits;
} ordered_float;

/* A low key is urgent: the priority is in its upper half, and the path ahead in its lower. */
static void rank_clusters(stitch__clusters *clusters, size_t threads) {
  stitch__cluster *items = clusters->items;
  clusters->span_ns = 0;
  for (uint32_t cluster = clusters->count; cluster-- > 0;) {
    ordered_float ahead = {0};
    for (uint32_t i = items[cluster].first_successor; i < items[cluster + 1].first_successor; i++)
      ahead.bits = STITCH__MAX(ahead.bits, ~(uint32_t)clusters->keys[clusters->successors[i]]);
    ahead.value += (float)duration_of(clusters, &items[cluster], threads);
    clusters->span_ns = STITCH__MAX(clusters->span_ns, (double)ahead.value);
    int64_t lateness = (int64_t)INT32_MAX - priority_at(clusters, items[cluster].first_place);
    clusters->keys[cluster] = (uint64_t)lateness << 32 | ~ahead.bits;
    clusters->by_rank[cluster] = cluster;
  }
  stitch__sort_indices(clusters->by_rank, clusters->count, clusters->keys);
  for (uint32_t rank = 0; rank < clusters->count; rank++)
    items[clusters->by_rank[rank]].rank = rank;
}

void stitch__clusters_cut(stitch__clusters *clusters, size_t threads) {
  cut_order(clusters, threads);
  link_clusters(clusters);
  rank_clusters(clusters, threads);
}
