/* A hash table from names to indices, empty when zeroed. It keeps the names, not copies of them. */
#ifndef STITCH_BASE_NAMES_H
#define STITCH_BASE_NAMES_H

#include "base/memory.h"

typedef struct stitch__names {
  struct stitch__name *slots;
  size_t count, capacity;
} stitch__names;

/* STITCH__NONE if the name is absent. */
uint32_t stitch__names_find(const stitch__names *names, const char *name);
/* Makes room for `more` names, so that adding them cannot fail. */
bool stitch__names_reserve(stitch__names *names, const stitch_allocator *allocator, size_t more);
/* Adds a name, or gives it a new index. There must be room. */
void stitch__names_set(stitch__names *names, const char *name, uint32_t index);
/* Those two together. False if memory is short. */
bool stitch__names_add(stitch__names *names, const stitch_allocator *allocator, const char *name,
                       uint32_t index);
/* Forgets every name whose index is `count` or more. */
void stitch__names_truncate(stitch__names *names, size_t count);
void stitch__names_free(stitch__names *names, const stitch_allocator *allocator);

/* Fails with `no KIND is named "NAME"`, and suggests the nearest name. */
stitch_status stitch__names_lookup(const stitch__names *names, const char *kind, const char *name,
                                   uint32_t *out_index, stitch_error *error);

#endif
