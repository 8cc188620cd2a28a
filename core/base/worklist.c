#include "base/worklist.h"

static uint64_t bit(size_t index) {
  return (uint64_t)1 << index % 64;
}

bool stitch__worklist_init(stitch__worklist *list, stitch__region *region, size_t capacity) {
  size_t words = capacity / 64 + 1;
  uint64_t *memory = STITCH__REGION_NEW(region, uint64_t, words + words / 64 + 1);
  if (memory) *list = (stitch__worklist){.bits = memory, .summary = memory + words};
  return memory != NULL;
}

void stitch__worklist_add(stitch__worklist *list, uint32_t index) {
  size_t word = index / 64;
  if (list->bits[word] & bit(index)) return;
  list->bits[word] |= bit(index);
  list->summary[word / 64] |= bit(word);
  if (!list->count++ || word / 64 < list->low) list->low = word / 64;
}

bool stitch__worklist_has(const stitch__worklist *list, uint32_t index) {
  return list->bits[index / 64] & bit(index);
}

uint32_t stitch__worklist_first(stitch__worklist *list) {
  if (!list->count) return STITCH__NONE;
  while (!list->summary[list->low])
    list->low++;
  size_t word = list->low * 64 + (size_t)__builtin_ctzll(list->summary[list->low]);
  return (uint32_t)(word * 64 + (size_t)__builtin_ctzll(list->bits[word]));
}

void stitch__worklist_remove(stitch__worklist *list, uint32_t index) {
  size_t word = index / 64;
  list->bits[word] &= ~bit(index);
  if (!list->bits[word]) list->summary[word / 64] &= ~bit(word);
  list->count--;
}
