#include "program/metadata.h"
#include "base/attr.h"
#include "base/text.h"
#include "program/builder.h"

#include <stdlib.h>

const stitch_pair stitch__no_metadata[1] = {{0}};

static size_t length_of(const stitch_pair *pairs) {
  size_t count = 0;
  while (pairs && pairs[count].key)
    count++;
  return count;
}

const char *stitch__metadata_get(const stitch_pair *metadata, const char *key) {
  for (; metadata->key; metadata++)
    if (!strcmp(metadata->key, key)) return metadata->value;
  return NULL;
}

static bool parse_priority(const char *text, int32_t *out_priority) {
  char *end;
  long long priority = strtoll(text, &end, 10);
  *out_priority = (int32_t)priority;
  return end != text && !*end && priority > INT32_MIN && priority <= INT32_MAX;
}

int32_t stitch__metadata_priority(const stitch_pair *metadata) {
  const char *text = stitch__metadata_get(metadata, STITCH__PRIORITY_KEY);
  int32_t priority;
  return text && parse_priority(text, &priority) ? priority : 0;
}

static stitch_status check_reserved(const stitch_pair *pair, stitch_error *error) {
  int32_t priority;
  if (!strcmp(pair->key, STITCH__LANE_KEY)) return STITCH_OK;
  if (strcmp(pair->key, STITCH__PRIORITY_KEY) != 0)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                        "the metadata key \"%s\" is reserved; those known are " STITCH__LANE_KEY
                        " and " STITCH__PRIORITY_KEY,
                        pair->key);
  if (!pair->value || parse_priority(pair->value, &priority)) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                      STITCH__PRIORITY_KEY " is \"%s\", expected a 32-bit integer", pair->value);
}

static stitch_status check_pair(const stitch_pair *pair, stitch_error *error) {
  if (!pair->key[0]) return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "a metadata key is empty");
  if (!stitch__is_utf8(pair->key) || (pair->value && !stitch__is_utf8(pair->value)))
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the metadata pair \"%s\" is not UTF-8",
                        pair->key);
  return strncmp(pair->key, "stitch.", strlen("stitch.")) ? STITCH_OK : check_reserved(pair, error);
}

static int compare_keys(const void *a, const void *b) {
  return strcmp(((const stitch_pair *)a)->key, ((const stitch_pair *)b)->key);
}

/* A checked and sorted copy that ends with a NULL key. Its strings are the program's. */
static stitch_status own_changes(stitch_program *program, const stitch_pair *changes, size_t count,
                                 stitch_pair **out_owned, stitch_error *error) {
  stitch_pair *owned = STITCH__REGION_NEW(&program->workspace, stitch_pair, count + 1);
  if (!owned) return STITCH__NO_MEMORY(error);
  for (size_t i = 0; i < count; i++) {
    STITCH__TRY(check_pair(&changes[i], error));
    owned[i].key = stitch__region_string(&program->region, changes[i].key);
    if (changes[i].value)
      owned[i].value = stitch__region_string(&program->region, changes[i].value);
    if (!owned[i].key || !owned[i].value != !changes[i].value) return STITCH__NO_MEMORY(error);
  }
  qsort(owned, count, sizeof *owned, compare_keys);
  for (size_t i = 1; i < count; i++)
    if (!compare_keys(&owned[i - 1], &owned[i]))
      return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the metadata key \"%s\" is repeated",
                          owned[i].key);
  *out_owned = owned;
  return STITCH_OK;
}

stitch_status stitch__metadata_merge(stitch_program *program, const stitch_pair *base,
                                     const stitch_pair *changes, const stitch_pair **out_merged,
                                     stitch_error *error) {
  size_t count = length_of(changes);
  if (!count) {
    *out_merged = base;
    return STITCH_OK;
  }
  stitch_pair *change;
  STITCH__TRY(own_changes(program, changes, count, &change, error));
  stitch_pair *merged =
      STITCH__REGION_NEW(&program->region, stitch_pair, length_of(base) + count + 1);
  if (!merged) return STITCH__NO_MEMORY(error);
  *out_merged = merged;
  while (base->key || change->key) {
    int order = !change->key ? -1 : !base->key ? 1 : compare_keys(base, change);
    const stitch_pair *next = order < 0 ? base : change;
    if (next->value) *merged++ = *next;
    base += order <= 0;
    change += order >= 0;
  }
  return STITCH_OK;
}

const stitch_pair *stitch__scope_metadata(const stitch_program *program) {
  size_t depth = program->scopes.count;
  return depth ? program->scopes.items[depth - 1] : stitch__no_metadata;
}

void stitch__metadata_text(const stitch_pair *metadata, char *text, size_t capacity) {
  size_t used = 0;
  text[0] = '\0';
  for (const stitch_pair *pair = metadata; pair->key && used < capacity; pair++)
    used += (size_t)snprintf(text + used, capacity - used, "%s%.100s=%.100s%s",
                             pair == metadata ? " {" : ", ", pair->key, pair->value,
                             pair[1].key ? "" : "}");
  if (used >= capacity) memcpy(text + capacity - sizeof "...}", "...}", sizeof "...}");
}

stitch_status stitch_program_push_scope(stitch_program *program, const stitch_pair *metadata,
                                        stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  const stitch_pair *merged;
  STITCH__TRY(
      stitch__metadata_merge(program, stitch__scope_metadata(program), metadata, &merged, error));
  return STITCH__PUSH(program->allocator, &program->scopes, merged) ? STITCH_OK
                                                                    : STITCH__NO_MEMORY(error);
}

stitch_status stitch_program_pop_scope(stitch_program *program, stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  if (!program->scopes.count)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "no metadata scope is open");
  program->scopes.count--;
  return STITCH_OK;
}

stitch_status stitch_program_set_metadata(stitch_program *program, const char *value,
                                          const stitch_pair *metadata, stitch_error *error) {
  STITCH__TRY(stitch__begin_edit(program, error));
  const stitch_pair **target = &program->metadata;
  if (value) {
    uint32_t index;
    STITCH__TRY(stitch__names_lookup(&program->value_names, "value", value, &index, error));
    target = &program->values.items[index].metadata;
  }
  return stitch__metadata_merge(program, *target, metadata, target, error);
}

const stitch_pair *stitch_program_metadata(const stitch_program *program, const char *value) {
  if (!program) return NULL;
  if (!value) return program->metadata;
  uint32_t index = stitch__names_find(&program->value_names, value);
  return index == STITCH__NONE ? NULL : program->values.items[index].metadata;
}
