/* The values of one entry as C values, or a message that blames the right one. */
#ifndef STITCH_BASE_JSON_NODE_H
#define STITCH_BASE_JSON_NODE_H

#include "base/arena.h"
#include "base/json/document.h"

/* What is read from a node lives as long as the entry and the arena. */
typedef struct stitch__node {
  stitch__document *document;
  stitch__arena *arena;
  json_t *json;      /* NULL for a member that is absent */
  const char *key;   /* its own, or that of its list */
  const void *place; /* for stitch__document.culprit */
} stitch__node;

stitch__node stitch__node_member(stitch__node object, const char *key);
stitch__node stitch__node_item(stitch__node list, size_t index);

/* Has the failure's message point at the node, and gives `status`. */
static inline stitch_status stitch__node_blame(stitch__node node, stitch_status status) {
  if (status != STITCH_OK) node.document->culprit = node.place;
  return status;
}

#define STITCH__NODE_FAIL(node, ...)                                                               \
  stitch__node_blame(node,                                                                         \
                     STITCH__FAIL((node).document->error, STITCH_INVALID_ARGUMENT, __VA_ARGS__))

/* Says what was expected, and what the node is. */
void stitch__node_explain(stitch__node node, const char *expected);
#define STITCH__EXPECT(node, condition, expected)                                                  \
  do {                                                                                             \
    if (!(condition)) return stitch__node_explain(node, expected), STITCH_INVALID_ARGUMENT;        \
  } while (0)

/* An object with no keys but these, of which the first `required` are present. */
stitch_status stitch__node_check_keys(stitch__node node, const char *const *keys, size_t required);

/* For an absent node, these leave the result as it is. */
stitch_status stitch__node_string(stitch__node node, const char **out_string);
/* Gives a copy in the arena, which outlives the entry. */
stitch_status stitch__node_keep_string(stitch__node node, const char **out_string);
stitch_status stitch__node_bool(stitch__node node, bool *out_bool);
stitch_status stitch__node_integer(stitch__node node, int64_t least, int64_t most,
                                   int64_t *out_integer);
/* Only changes to inherited pairs may have null, which removes a key. */
stitch_status stitch__node_pairs(stitch__node node, bool are_changes,
                                 const stitch_pair **out_pairs);

#endif
