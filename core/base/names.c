#include "base/names.h"
#include "base/status.h"
#include "base/text.h"

struct stitch__name {
  const char *name;
  uint32_t hash, index;
};

/* FNV-1a, with the high bits folded into the low ones that pick the slot. */
static uint32_t hash_of(const char *name) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (; *name; name++)
    hash = (hash ^ (unsigned char)*name) * 0x100000001b3U;
  return (uint32_t)((hash * 0x9e3779b97f4a7c15U) >> 32);
}

static struct stitch__name *slot_of(const stitch__names *names, const char *name, uint32_t hash) {
  for (size_t i = hash;; i++) {
    struct stitch__name *slot = &names->slots[i & (names->capacity - 1)];
    if (!slot->name || (slot->hash == hash && !strcmp(slot->name, name))) return slot;
  }
}

uint32_t stitch__names_find(const stitch__names *names, const char *name) {
  if (!names->count) return STITCH__NONE;
  const struct stitch__name *slot = slot_of(names, name, hash_of(name));
  return slot->name ? slot->index : STITCH__NONE;
}

bool stitch__names_reserve(stitch__names *names, const stitch_allocator *allocator, size_t more) {
  stitch__names grown = {.count = names->count, .capacity = names->capacity};
  while (grown.capacity / 4 * 3 < names->count + more)
    grown.capacity = grown.capacity ? grown.capacity * 2 : 16;
  if (grown.capacity == names->capacity) return true;
  grown.slots = STITCH__NEW(allocator, struct stitch__name, grown.capacity);
  if (!grown.slots) return false;
  for (size_t i = 0; i < names->capacity; i++) {
    const struct stitch__name *old = &names->slots[i];
    if (old->name) *slot_of(&grown, old->name, old->hash) = *old;
  }
  stitch__free(allocator, names->slots);
  *names = grown;
  return true;
}

void stitch__names_set(stitch__names *names, const char *name, uint32_t index) {
  uint32_t hash = hash_of(name);
  struct stitch__name *slot = slot_of(names, name, hash);
  names->count += !slot->name;
  *slot = (struct stitch__name){name, hash, index};
}

bool stitch__names_add(stitch__names *names, const stitch_allocator *allocator, const char *name,
                       uint32_t index) {
  if (!stitch__names_reserve(names, allocator, 1)) return false;
  stitch__names_set(names, name, index);
  return true;
}

void stitch__names_truncate(stitch__names *names, size_t count) {
  if (!names->count) return;
  /* Going round from a free slot, each name is put back after all that its search could pass. */
  size_t start = 0;
  while (names->slots[start].name)
    start++;
  for (size_t i = 1; i < names->capacity; i++) {
    struct stitch__name *slot = &names->slots[(start + i) & (names->capacity - 1)], old = *slot;
    if (!old.name) continue;
    slot->name = NULL;
    if (old.index < count)
      *slot_of(names, old.name, old.hash) = old;
    else
      names->count--;
  }
}

void stitch__names_free(stitch__names *names, const stitch_allocator *allocator) {
  stitch__free(allocator, names->slots);
  *names = (stitch__names){0};
}

stitch_status stitch__names_lookup(const stitch__names *names, const char *kind, const char *name,
                                   uint32_t *out_index, stitch_error *error) {
  *out_index = stitch__names_find(names, name);
  if (*out_index != STITCH__NONE) return STITCH_OK;
  stitch__suggestion suggestion = {.wanted = name};
  for (size_t i = 0; error && i < names->capacity; i++)
    if (names->slots[i].name) stitch__suggest(&suggestion, names->slots[i].name);
  stitch__set_message(error, "no %s is named \"%s\"", kind, name);
  stitch__append_suggestion(error, &suggestion);
  return STITCH_NOT_FOUND;
}
