/* A set of indices that gives up its smallest, at a cost that hardly depends on its capacity. */
#ifndef STITCH_BASE_WORKLIST_H
#define STITCH_BASE_WORKLIST_H

#include "base/region.h"

typedef struct stitch__worklist {
  uint64_t *bits;
  uint64_t *summary; /* one bit for each word of `bits` that is not 0 */
  size_t low;        /* no word of `summary` before this one has a bit */
  size_t count;
} stitch__worklist;

bool stitch__worklist_init(stitch__worklist *list, stitch__region *region, size_t capacity);
void stitch__worklist_add(stitch__worklist *list, uint32_t index);
bool stitch__worklist_has(const stitch__worklist *list, uint32_t index);
/* The smallest index, which stays in the list; STITCH__NONE if there is none. */
uint32_t stitch__worklist_first(stitch__worklist *list);
/* The index must be in the list. */
void stitch__worklist_remove(stitch__worklist *list, uint32_t index);

#endif
