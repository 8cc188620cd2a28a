#include "cpu/levels.h"

/* ---- Edges ----------------------------------------------------------------------------------- */

static bool link_to(stitch__levels *levels, const stitch__nodes *nodes, uint32_t predecessor) {
  return levels->predecessors.count < STITCH__NONE &&
         STITCH__PUSH(nodes->work->allocator, &levels->predecessors, predecessor);
}

static bool link_node(stitch__levels *levels, const stitch__nodes *nodes, uint32_t index) {
  const stitch__node *node = &nodes->items[index];
  const stitch__plan *plan = nodes->work->plan;
  uint32_t site = node->site, start = nodes->site_start[site];
  bool linked = true;
  if (index == start) {
    for (uint32_t i = plan->predecessor_start[site]; i < plan->predecessor_start[site + 1]; i++)
      linked &= link_to(levels, nodes, nodes->site_start[plan->predecessors[i] + 1] - 1);
  } else if (node->command == STITCH__NONE) { /* the end of the site */
    for (uint32_t command = start + 1; command < index; command++)
      linked &= link_to(levels, nodes, command);
  } else {
    const stitch__command *command = &nodes->work->sites[site].commands[node->command];
    if (!command->after) return link_to(levels, nodes, index - 1);
    if (!command->after_count) return link_to(levels, nodes, start);
    for (uint32_t i = 0; i < command->after_count; i++)
      linked &= link_to(levels, nodes, start + 1 + command->after[i]);
  }
  return linked;
}

/* ---- Order ----------------------------------------------------------------------------------- */

typedef struct place {
  uint32_t successors;
  uint32_t head;  /* the first node of its strand */
  uint32_t level; /* this and the next are kept at the head */
  uint32_t next;  /* the strand's length, then the place in `order` of its next node */
} place;

/* Gives the number of levels, and adds the size of each to the start of the next. */
static uint32_t find_strands(const stitch__levels *levels, uint32_t count, place *places,
                             uint32_t *level_start) {
  const uint32_t *start = levels->predecessor_start, *predecessors = levels->predecessors.items;
  uint32_t level_count = 0;
  for (size_t i = 0; i < levels->predecessors.count; i++)
    places[predecessors[i]].successors++;
  for (uint32_t node = 0; node < count; node++) {
    place *own = &places[node];
    if (start[node + 1] - start[node] == 1 && places[predecessors[start[node]]].successors == 1) {
      own->head = places[predecessors[start[node]]].head;
    } else {
      own->head = node;
      for (uint32_t i = start[node]; i < start[node + 1]; i++)
        own->level = STITCH__MAX(own->level, places[places[predecessors[i]].head].level + 1);
      level_count = STITCH__MAX(level_count, own->level + 1);
    }
    places[own->head].next++;
    level_start[places[own->head].level + 1]++;
  }
  return level_count;
}

/* A counting sort. */
static void sort_nodes(stitch__levels *levels, uint32_t count, place *places,
                       uint32_t *level_start) {
  uint32_t level_count = find_strands(levels, count, places, level_start);
  levels->seams[0] = STITCH__NEW_LEVEL;
  for (uint32_t level = 1; level <= level_count; level++) {
    level_start[level] += level_start[level - 1];
    levels->seams[level_start[level]] = STITCH__NEW_LEVEL;
  }
  for (uint32_t node = 0; node < count; node++) {
    place *head = &places[places[node].head];
    if (places[node].head == node) {
      uint32_t length = head->next;
      head->next = level_start[head->level];
      level_start[head->level] += length;
      if (levels->seams[head->next] != STITCH__NEW_LEVEL) {
        levels->seams[head->next] = STITCH__NEW_STRAND;
        levels->branches = true;
      }
    }
    levels->order[head->next++] = node;
  }
}

bool stitch__levels_init(stitch__levels *levels, const stitch__nodes *nodes) {
  const stitch__work *work = nodes->work;
  const stitch_allocator *allocator = work->allocator;
  size_t count = nodes->count;
  *levels = (stitch__levels){.predecessor_start = STITCH__NEW(allocator, uint32_t, count + 1),
                             .order = STITCH__NEW(allocator, uint32_t, count),
                             .seams = STITCH__NEW(allocator, uint8_t, count + 1)};
  size_t edges = work->plan->predecessor_start[work->site_count] + count - work->site_count;
  if (!levels->predecessor_start || !levels->order || !levels->seams ||
      !STITCH__RESERVE(allocator, &levels->predecessors, edges + 1))
    return false;
  for (uint32_t node = 0; node < count; node++) {
    if (!link_node(levels, nodes, node)) return false;
    levels->predecessor_start[node + 1] = (uint32_t)levels->predecessors.count;
  }
  place *places = STITCH__NEW(allocator, place, count);
  uint32_t *level_start = STITCH__NEW(allocator, uint32_t, count + 1);
  bool allocated = places && level_start;
  if (allocated) sort_nodes(levels, nodes->count, places, level_start);
  stitch__free(allocator, places);
  stitch__free(allocator, level_start);
  return allocated;
}

void stitch__levels_free(stitch__levels *levels, const stitch_allocator *allocator) {
  stitch__free(allocator, levels->predecessor_start);
  stitch__free(allocator, levels->predecessors.items);
  stitch__free(allocator, levels->order);
  stitch__free(allocator, levels->seams);
  *levels = (stitch__levels){0};
}
