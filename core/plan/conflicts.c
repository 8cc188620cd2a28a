/* A buffer is cut into segments whose bytes have the same history, kept in a splay tree.
 *
 * Many writers of slices and many readers of the whole need a quadratic number of edges. A large
 * program that runs out of credit therefore lets one call stand in for those that it follows. That
 * adds an edge which the bytes do not ask for, and never loses one. */
#include "plan/conflicts.h"

enum { FIRST_CREDIT = 1 << 18, CREDIT_PER_ACCESS = 8 };

typedef struct stitch__byte_run {
  uint64_t start, end;
  uint32_t child[2]; /* lower and higher bytes */
  uint32_t writer;
  uint32_t readers; /* a list */
} segment;

typedef struct stitch__history {
  uint32_t root;       /* STITCH__NONE if nothing writes the buffer */
  uint32_t last_write; /* the call */
} history;

/* Gives each buffer that is written one segment, which spans all of its accesses. */
static bool span_accesses(stitch__conflicts *conflicts, bool writes) {
  const stitch__problem *problem = conflicts->problem;
  for (uint32_t call = 0; call < problem->call_count; call++) {
    for (uint32_t i = problem->access_start[call]; i < problem->access_start[call + 1]; i++) {
      const stitch__access *access = &problem->accesses[i];
      history *past = &conflicts->histories[access->buffer];
      if (access->writes != writes || access->start >= access->end) continue;
      if (writes) past->last_write = call;
      if (past->root != STITCH__NONE) {
        segment *all = &conflicts->segments.items[past->root];
        all->start = STITCH__MIN(all->start, access->start);
        all->end = STITCH__MAX(all->end, access->end);
      } else if (writes) {
        segment all = {
            access->start, access->end, {STITCH__NONE, STITCH__NONE}, STITCH__NONE, STITCH__NONE};
        past->root = (uint32_t)conflicts->segments.count;
        if (!STITCH__PUSH(conflicts->order->allocator, &conflicts->segments, all)) return false;
      }
    }
  }
  return true;
}

bool stitch__conflicts_init(stitch__conflicts *conflicts, const stitch__problem *problem,
                            stitch__order *order) {
  *conflicts = (stitch__conflicts){
      .problem = problem,
      .order = order,
      .histories = STITCH__NEW(order->allocator, history, problem->buffer_count),
      .credit = problem->call_count <= STITCH__EXACT_CALLS ? INT64_MAX / 2 : FIRST_CREDIT};
  if (!conflicts->histories) return false;
  for (uint32_t buffer = 0; buffer < problem->buffer_count; buffer++)
    conflicts->histories[buffer].root = STITCH__NONE;
  return STITCH__RESERVE(order->allocator, &conflicts->segments, problem->buffer_count) &&
         span_accesses(conflicts, true) && span_accesses(conflicts, false);
}

void stitch__conflicts_free(stitch__conflicts *conflicts) {
  if (!conflicts->order) return;
  stitch__free(conflicts->order->allocator, conflicts->histories);
  stitch__free(conflicts->order->allocator, conflicts->segments.items);
  stitch__free(conflicts->order->allocator, conflicts->readers.items);
}

/* Brings the segment that holds `byte` to the root, or if there is none the nearest. */
static segment *splay(segment *segments, uint32_t *root, uint64_t byte) {
  uint32_t aside[2] = {STITCH__NONE, STITCH__NONE}, *hooks[2] = {&aside[0], &aside[1]};
  uint32_t at = *root;
  while (byte < segments[at].start || byte >= segments[at].end) {
    int side = byte >= segments[at].end;
    uint32_t next = segments[at].child[side];
    if (next == STITCH__NONE) break;
    if (side ? byte >= segments[next].end : byte < segments[next].start) {
      segments[at].child[side] = segments[next].child[!side];
      segments[next].child[!side] = at;
      at = next;
      next = segments[at].child[side];
      if (next == STITCH__NONE) break;
    }
    *hooks[!side] = at;
    hooks[!side] = &segments[at].child[side];
    at = next;
  }
  if (at != *root) {
    for (int side = 0; side < 2; side++) {
      *hooks[side] = segments[at].child[side];
      segments[at].child[side] = aside[side];
    }
    *root = at;
  }
  return &segments[at];
}

/* Makes `byte` a boundary between segments. There must be room for another. */
static void cut(stitch__conflicts *conflicts, uint32_t *root, uint64_t byte) {
  segment *low = splay(conflicts->segments.items, root, byte);
  if (byte <= low->start || byte >= low->end) return;
  segment *high = &conflicts->segments.items[conflicts->segments.count];
  *high = *low;
  high->start = low->end = byte;
  high->child[0] = STITCH__NONE;
  low->child[1] = (uint32_t)conflicts->segments.count++;
}

static bool follow_readers(stitch__conflicts *conflicts, uint32_t list) {
  while (list != STITCH__NONE) {
    stitch__link *reader = &conflicts->readers.items[list];
    if (!stitch__order_add(conflicts->order, reader->call)) return false;
    list = reader->next;
    if (--conflicts->credit < 0) *reader = (stitch__link){conflicts->order->call, STITCH__NONE};
  }
  return true;
}

/* Orders the present call after the writers of a range, and if asked after its readers. */
static bool follow_range(stitch__conflicts *conflicts, uint32_t *root, const stitch__access *access,
                         bool readers_too, size_t *out_segments) {
  *out_segments = 0;
  for (uint64_t byte = access->start; byte < access->end; ++*out_segments) {
    const segment *part = splay(conflicts->segments.items, root, byte);
    if (!stitch__order_add(conflicts->order, part->writer)) return false;
    if (readers_too && !follow_readers(conflicts, part->readers)) return false;
    byte = part->end;
  }
  return true;
}

static bool add_write(stitch__conflicts *conflicts, uint32_t *root, const stitch__access *access) {
  size_t count;
  if (!follow_range(conflicts, root, access, true, &count)) return false;
  segment *segments = conflicts->segments.items, *first = splay(segments, root, access->start);
  if (count > 1) { /* the first segment swallows the others */
    const segment *last = splay(segments, &first->child[1], access->end - 1);
    first->child[1] = last->child[1];
    first->end = access->end;
  }
  first->writer = conflicts->order->call;
  first->readers = STITCH__NONE;
  return true;
}

static bool add_read(stitch__conflicts *conflicts, history *past, const stitch__access *access) {
  size_t count;
  if (!follow_range(conflicts, &past->root, access, false, &count)) return false;
  conflicts->credit -= (int64_t)count;
  if (conflicts->credit < 0 && count > CREDIT_PER_ACCESS)
    return add_write(conflicts, &past->root, access);
  if (conflicts->order->call >= past->last_write) return true; /* no writer will ask */
  for (uint64_t byte = access->start; byte < access->end;) {
    segment *part = splay(conflicts->segments.items, &past->root, byte);
    if (!stitch__order_enlist(conflicts->order, &conflicts->readers, &part->readers)) return false;
    byte = part->end;
  }
  return true;
}

static bool add_access(stitch__conflicts *conflicts, const stitch__access *access) {
  history *past = &conflicts->histories[access->buffer];
  if (access->start >= access->end || past->root == STITCH__NONE) return true;
  conflicts->credit += CREDIT_PER_ACCESS;
  const segment *root = &conflicts->segments.items[past->root];
  /* Most reads lie within one segment of a buffer that is never written again. */
  if (conflicts->order->call > past->last_write && root->start <= access->start &&
      access->end <= root->end)
    return stitch__order_add(conflicts->order, root->writer);
  if (root->start != access->start || root->end != access->end) {
    if (conflicts->segments.count >= STITCH__NONE - 2 ||
        !STITCH__RESERVE(conflicts->order->allocator, &conflicts->segments, 2))
      return false;
    cut(conflicts, &past->root, access->end);
    cut(conflicts, &past->root, access->start);
  }
  return access->writes ? add_write(conflicts, &past->root, access)
                        : add_read(conflicts, past, access);
}

bool stitch__conflicts_visit(stitch__conflicts *conflicts) {
  const stitch__problem *problem = conflicts->problem;
  uint32_t call = conflicts->order->call;
  for (uint32_t i = problem->access_start[call]; i < problem->access_start[call + 1]; i++)
    if (!add_access(conflicts, &problem->accesses[i])) return false;
  return true;
}
