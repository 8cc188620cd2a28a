/* A treap, ordered by start, in which each node knows the highest end below it. */
#include "exec/ranges.h"

/* Nodes lie in one array, so a hash of the address serves as the random rank. */
static uint64_t rank_of(const stitch__range *range) {
  uint64_t mixed = (uintptr_t)range * 0x9e3779b97f4a7c15U;
  return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
}

static bool precedes(const stitch__range *a, const stitch__range *b) {
  return a->start != b->start ? a->start < b->start : a < b;
}

static stitch__range *refresh(stitch__range *node) {
  node->highest_end = node->end;
  if (node->left) node->highest_end = STITCH__MAX(node->highest_end, node->left->highest_end);
  if (node->right) node->highest_end = STITCH__MAX(node->highest_end, node->right->highest_end);
  return node;
}

static void split(stitch__range *node, const stitch__range *at, stitch__range **out_before,
                  stitch__range **out_after) {
  if (!node) {
    *out_before = *out_after = NULL;
  } else if (precedes(node, at)) {
    split(node->right, at, &node->right, out_after);
    *out_before = refresh(node);
  } else {
    split(node->left, at, out_before, &node->left);
    *out_after = refresh(node);
  }
}

static stitch__range *join(stitch__range *before, stitch__range *after) {
  if (!before || !after) return before ? before : after;
  if (rank_of(before) > rank_of(after)) {
    before->right = join(before->right, after);
    return refresh(before);
  }
  after->left = join(before, after->left);
  return refresh(after);
}

void stitch__ranges_insert(stitch__range **set, stitch__range *range) {
  while (*set && rank_of(*set) > rank_of(range)) {
    (*set)->highest_end = STITCH__MAX((*set)->highest_end, range->end);
    set = precedes(range, *set) ? &(*set)->left : &(*set)->right;
  }
  split(*set, range, &range->left, &range->right);
  *set = refresh(range);
}

void stitch__ranges_remove(stitch__range **set, const stitch__range *range) {
  if (*set == range) {
    *set = join(range->left, range->right);
    return;
  }
  stitch__ranges_remove(precedes(range, *set) ? &(*set)->left : &(*set)->right, range);
  refresh(*set);
}

stitch__range *stitch__ranges_find(stitch__range *set, uintptr_t start, uintptr_t end) {
  while (set && (set->start >= end || set->end <= start))
    set = set->left && set->left->highest_end > start ? set->left : set->right;
  return set;
}
