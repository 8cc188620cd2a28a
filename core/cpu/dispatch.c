#include "cpu/dispatch.h"

typedef struct stitch__split {
  stitch__tiles tiles;
  atomic_size_t unfinished;
} split;

static uint32_t first_node(const stitch__dispatcher *self, uint32_t cluster) {
  return self->clusters.levels->order[self->clusters.items[cluster].first_place];
}

/* A patch may have left a split task with no tiles. It still has to be claimed once. */
static size_t claimable_tiles(const stitch__dispatcher *self, uint32_t cluster) {
  return STITCH__MAX(self->nodes->items[first_node(self, cluster)].tiles, (size_t)1);
}

/* Tiles open last, since whoever claims the last of them takes the rank out of the set. */
static void publish(stitch__dispatcher *self, uint32_t cluster) {
  const stitch__cluster *item = &self->clusters.items[cluster];
  stitch__ready_add(&self->ready, item->rank);
  if (!item->is_split) return;
  size_t tiles = claimable_tiles(self, cluster);
  atomic_store_explicit(&self->splits[cluster].unfinished, tiles, memory_order_relaxed);
  atomic_store(&self->splits[cluster].tiles.unclaimed, tiles);
}

/* Each thread does this as it starts on a piece, so help arrives for as long as work is left. */
static void call_for_help(stitch__dispatcher *self) {
  if (!stitch__crew_has_sleepers(&self->crew)) return;
  uint32_t rank = stitch__ready_first(&self->ready);
  if (rank == STITCH__NONE) return;
  uint32_t cluster = self->clusters.by_rank[rank];
  size_t pieces = stitch__ready_count(&self->ready, self->crew.threads);
  if (self->clusters.items[cluster].is_split) {
    stitch__tiles *tiles = &self->splits[cluster].tiles;
    pieces += stitch__tiles_pieces(tiles, atomic_load(&tiles->unclaimed));
  }
  stitch__crew_call(&self->crew, pieces);
}

static bool is_last_to_arrive(stitch__dispatcher *self, uint32_t cluster) {
  uint32_t predecessors = self->clusters.items[cluster].predecessor_count;
  if (predecessors == 1) return true;
  if (atomic_fetch_sub_explicit(&self->waiting[cluster], 1, memory_order_acq_rel) != 1)
    return false;
  atomic_store_explicit(&self->waiting[cluster], predecessors, memory_order_relaxed);
  return true;
}

/* Releases a cluster's successors. If the most urgent work is one of them, this thread keeps it,
 * as its operands are in this thread's cache. Gives that one, or STITCH__NONE. */
static uint32_t finish(stitch__dispatcher *self, uint32_t cluster) {
  const stitch__cluster *items = self->clusters.items;
  uint32_t first = items[cluster].first_successor, end = items[cluster + 1].first_successor;
  uint32_t kept = STITCH__NONE;
  if (first == end) stitch__crew_finish(&self->crew, 1);
  for (uint32_t i = first; i < end; i++) {
    uint32_t next = self->clusters.successors[i];
    if (!is_last_to_arrive(self, next)) continue;
    if (items[next].is_split || (kept != STITCH__NONE && items[kept].rank < items[next].rank)) {
      publish(self, next);
    } else {
      if (kept != STITCH__NONE) publish(self, kept);
      kept = next;
    }
  }
  if (kept == STITCH__NONE || stitch__ready_first(&self->ready) > items[kept].rank) return kept;
  publish(self, kept);
  return STITCH__NONE;
}

static void run_from(stitch__dispatcher *self, uint32_t cluster, size_t worker) {
  for (; cluster != STITCH__NONE; cluster = finish(self, cluster)) {
    const stitch__cluster *item = &self->clusters.items[cluster];
    call_for_help(self);
    stitch__nodes_run_list(self->nodes, self->clusters.levels->order + item[0].first_place,
                           item[1].first_place - item[0].first_place, worker);
  }
}

/* False if no tile was left. */
static bool run_share(stitch__dispatcher *self, uint32_t cluster, size_t worker) {
  split *task = &self->splits[cluster];
  stitch__claim claim = stitch__tiles_claim(&task->tiles, self->crew.threads);
  if (!claim.count) return false;
  stitch__crew_join(&self->crew);
  if (!claim.left) stitch__ready_remove(&self->ready, self->clusters.items[cluster].rank);
  call_for_help(self);
  uint32_t node = first_node(self, cluster);
  size_t tiles = self->nodes->items[node].tiles, end = tiles - claim.left;
  if (tiles) stitch__nodes_run_tiles(self->nodes, node, end - claim.count, end, worker);
  if (atomic_fetch_sub_explicit(&task->unfinished, claim.count, memory_order_acq_rel) ==
      claim.count)
    run_from(self, finish(self, cluster), worker);
  return true;
}

static bool has_work(stitch__job *job) {
  return stitch__ready_first(&((stitch__dispatcher *)job)->ready) != STITCH__NONE;
}

static bool help(stitch__job *job, size_t worker) {
  stitch__dispatcher *self = (stitch__dispatcher *)job;
  bool helped = false;
  for (uint32_t rank; (rank = stitch__ready_first(&self->ready)) != STITCH__NONE;) {
    uint32_t cluster = self->clusters.by_rank[rank];
    if (self->clusters.items[cluster].is_split) {
      if (!run_share(self, cluster, worker)) break; /* it is just opening or closing */
      helped = true;
    } else if (stitch__ready_remove(&self->ready, rank)) {
      stitch__crew_join(&self->crew);
      run_from(self, cluster, worker);
      helped = true;
    }
  }
  return helped;
}

static const uint32_t *roots_of(const stitch__clusters *clusters) {
  return clusters->successors + clusters->items[clusters->count].first_successor;
}

void stitch__dispatcher_run(stitch__dispatcher *self) {
  stitch__crew_begin(&self->crew, self->clusters.sink_count);
  for (uint32_t i = 0; i < self->clusters.root_count; i++)
    publish(self, roots_of(&self->clusters)[i]);
  uint32_t ticket = stitch__pool_offer(self->crew.pool, &self->crew.job);
  stitch__crew_lead(&self->crew);
  stitch__pool_withdraw(self->crew.pool, ticket);
}

void stitch__dispatcher_rehearse(stitch__dispatcher *self, uint32_t *out_nodes) {
  const stitch__clusters *clusters = &self->clusters;
  for (uint32_t i = 0; i < clusters->root_count; i++)
    stitch__ready_add(&self->ready, clusters->items[roots_of(clusters)[i]].rank);
  for (uint32_t rank; (rank = stitch__ready_first(&self->ready)) != STITCH__NONE;) {
    const stitch__cluster *item = &clusters->items[clusters->by_rank[rank]];
    stitch__ready_remove(&self->ready, rank);
    for (uint32_t place = item[0].first_place; place < item[1].first_place; place++)
      *out_nodes++ = clusters->levels->order[place];
    for (uint32_t i = item[0].first_successor; i < item[1].first_successor; i++)
      if (is_last_to_arrive(self, clusters->successors[i]))
        stitch__ready_add(&self->ready, clusters->items[clusters->successors[i]].rank);
  }
}

/* ---- Setting up ------------------------------------------------------------------------------ */

bool stitch__dispatcher_init(stitch__dispatcher *self, stitch__pool *pool, stitch__nodes *nodes,
                             const stitch__levels *levels, bool has_priorities) {
  const stitch_allocator *allocator = nodes->work->allocator;
  self->crew.job = (stitch__job){has_work, help};
  self->crew.pool = pool;
  self->crew.threads = (size_t)nodes->work->device->info.threads;
  self->nodes = nodes;
  self->ready_words =
      stitch__allocate_lines(allocator, stitch__ready_words(nodes->count), sizeof(uint64_t));
  self->waiting = stitch__allocate_lines(allocator, nodes->count, sizeof *self->waiting);
  self->splits = stitch__allocate_lines(allocator, nodes->count, sizeof *self->splits);
  return self->ready_words && self->waiting && self->splits &&
         stitch__clusters_init(&self->clusters, nodes, levels, has_priorities);
}

void stitch__dispatcher_free(stitch__dispatcher *self, const stitch_allocator *allocator) {
  if (self->clusters.count) stitch__pool_abandon(self->crew.pool, &self->crew.job);
  stitch__clusters_free(&self->clusters, allocator);
  stitch__free(allocator, (void *)self->ready_words);
  stitch__free(allocator, (void *)self->waiting);
  stitch__free(allocator, self->splits);
  memset(self, 0, sizeof *self);
}

void stitch__dispatcher_prepare(stitch__dispatcher *self) {
  stitch__clusters *clusters = &self->clusters;
  if (clusters->count && self->nodes->revised_ns <= self->nodes->total_ns / 2) return;
  stitch__pool_abandon(self->crew.pool, &self->crew.job);
  stitch__clusters_cut(clusters, self->crew.threads);
  self->nodes->revised_ns = 0;
  stitch__ready_init(&self->ready, self->ready_words, clusters->count);
  for (uint32_t cluster = 0; cluster < clusters->count; cluster++) {
    atomic_init(&self->waiting[cluster], clusters->items[cluster].predecessor_count);
    if (!clusters->items[cluster].is_split) continue;
    stitch__tiles *tiles = &self->splits[cluster].tiles;
    atomic_init(&tiles->unclaimed, 0);
    stitch__tiles_price(tiles, self->nodes->items[first_node(self, cluster)].tile_ns);
  }
}
