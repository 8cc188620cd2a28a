#include "plan/order.h"
#include "plan/sort.h"

enum {
  /* A row ends with the word that holds its own call's bit. */
  ROW_WORDS = STITCH__EXACT_CALLS / 64 + 1,
  ROWS = ROW_WORDS * 64,
};

static uint64_t *row_of(const stitch__order *order, uint32_t call) {
  return order->rows + (size_t)(call % ROWS) * ROW_WORDS;
}

/* How many words before the end of the present row the bit of `call` lies. */
static uint32_t words_back(const stitch__order *order, uint32_t call) {
  return order->call / 64 - call / 64;
}

static bool row_has(const stitch__order *order, uint32_t call) {
  uint32_t back = words_back(order, call);
  return back < ROW_WORDS && (order->row[ROW_WORDS - 1 - back] >> (call % 64) & 1);
}

bool stitch__order_init(stitch__order *order, const stitch_allocator *allocator,
                        uint32_t call_count) {
  *order = (stitch__order){
      .allocator = allocator,
      .edge_start = STITCH__NEW(allocator, uint32_t, (size_t)call_count + 1),
      .chain_of = STITCH__NEW(allocator, uint32_t, call_count),
      .chains = STITCH__NEW(allocator, stitch__chain, call_count),
      .rows = STITCH__NEW(allocator, uint64_t, STITCH__MIN(call_count, (size_t)ROWS) * ROW_WORDS)};
  return order->edge_start && order->chain_of && order->chains && order->rows &&
         STITCH__RESERVE(allocator, &order->edges, (size_t)call_count + 1);
}

void stitch__order_free(stitch__order *order) {
  stitch__free(order->allocator, order->edge_start);
  stitch__free(order->allocator, order->edges.items);
  stitch__free(order->allocator, order->chain_of);
  stitch__free(order->allocator, order->chains);
  stitch__free(order->allocator, order->rows);
}

void stitch__order_begin(stitch__order *order, uint32_t call) {
  order->call = call;
  order->row = row_of(order, call);
  memset(order->row, 0, ROW_WORDS * sizeof *order->row);
}

bool stitch__order_follows(const stitch__order *order, uint32_t call) {
  if (call == order->call || row_has(order, call)) return true;
  const stitch__chain *chain = &order->chains[order->chain_of[call]];
  return chain->asker == order->call && chain->latest >= call;
}

bool stitch__order_add(stitch__order *order, uint32_t earlier) {
  if (earlier == STITCH__NONE || stitch__order_follows(order, earlier)) return true;
  if (order->edges.count == UINT32_MAX || !STITCH__PUSH(order->allocator, &order->edges, earlier))
    return false;
  stitch__chain *chain = &order->chains[order->chain_of[earlier]];
  chain->asker = order->call;
  chain->latest = earlier;
  const uint64_t *ancestors = row_of(order, earlier);
  uint64_t *row = order->row;
  for (size_t word = words_back(order, earlier); word < ROW_WORDS; word++)
    *row++ |= ancestors[word];
  return true;
}

/* Extends the oldest chain that ends at a predecessor, so that a program's spine stays one chain.
 */
static void join_chain(stitch__order *order, const uint32_t *predecessors, size_t count) {
  uint32_t oldest = order->call;
  for (size_t i = 0; i < count; i++) {
    uint32_t chain = order->chain_of[predecessors[i]];
    if (chain < oldest && order->chains[chain].tail == predecessors[i]) oldest = chain;
  }
  order->chain_of[order->call] = oldest;
  order->chains[oldest].tail = order->call;
}

void stitch__order_end(stitch__order *order) {
  uint32_t first = order->edge_start[order->call], kept = 0;
  uint32_t *edges = order->edges.items + first;
  for (size_t i = 0; i < order->edges.count - first; i++) {
    uint32_t call = edges[i], back = words_back(order, call);
    if (!row_has(order, call) && order->chains[order->chain_of[call]].latest == call)
      edges[kept++] = call;
    if (back < ROW_WORDS) order->row[ROW_WORDS - 1 - back] |= (uint64_t)1 << (call % 64);
  }
  stitch__sort_indices(edges, kept, NULL);
  join_chain(order, edges, kept);
  order->edges.count = order->edge_start[order->call + 1] = first + kept;
}

bool stitch__order_enlist(const stitch__order *order, stitch__links *links, uint32_t *list) {
  enum { MOST_DROPPED = 8 }; /* a shared tail would otherwise be walked again and again */
  uint32_t rest = *list;
  for (int dropped = 0; dropped < MOST_DROPPED && rest != STITCH__NONE; dropped++) {
    if (!stitch__order_follows(order, links->items[rest].call)) break;
    rest = links->items[rest].next;
  }
  *list = (uint32_t)links->count;
  return links->count < STITCH__NONE &&
         STITCH__PUSH(order->allocator, links, (stitch__link){order->call, rest});
}
