#include "base/json/document.h"
#include "base/json/node.h"
#include "base/json/plain.h"
#include "base/json/tokens.h"
#include "base/text.h"

#include <locale.h>

/* These bound the memory that Jansson takes for one entry, and the length of a list. */
enum { MAX_ENTRIES = 1000000, MAX_ENTRY_VALUES = 1000000, MAX_ENTRY_MIB = 32, MAX_DEPTH = 100 };

/* A way through the text. With no `saved`, entries are measured and not parsed. */
typedef struct walk {
  stitch__document *document;
  const char *at;
  stitch__thread_state_fn *saved;
  void *user;
} walk;

stitch_status stitch__unknown_key(const char *key, const char *const *known, stitch_error *error) {
  stitch__suggestion suggestion = {.wanted = key};
  for (size_t i = 0; known[i]; i++)
    stitch__suggest(&suggestion, known[i]);
  stitch__set_message(error, "unknown key \"%.80s\"", key);
  stitch__append_suggestion(error, &suggestion);
  for (size_t i = 0; known[i] && !suggestion.best; i++)
    stitch__append(error, "%s\"%s\"", !i ? "; expected " : known[i + 1] ? ", " : " or ", known[i]);
  return STITCH_INVALID_ARGUMENT;
}

static stitch_status unexpected(const walk *w, const char *cause) {
  stitch__explain_token(w->document, w->at, cause);
  return STITCH_INVALID_ARGUMENT;
}

static bool is_next(walk *w, const char *set) {
  w->at = stitch__skip_space(w->document, w->at);
  return w->at < w->document->end && stitch__is_one_of(*w->at, set);
}

static bool accept(walk *w, const char *set) {
  return is_next(w, set) && ++w->at;
}

/* Jansson reads numbers by the thread's locale, and aborts in some. */
static json_t *load(const char *start, const char *end, json_error_t *failure) {
  *failure = (json_error_t){0};
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  locale_t hosts = uselocale(plain);
  json_t *json =
      json_loadb(start, (size_t)(end - start), JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, failure);
  uselocale(hosts);
  freelocale(plain);
  return json;
}

static stitch_status not_loaded(const stitch__document *document, const char *start,
                                const json_error_t *failure) {
  if (!failure->text[0] || json_error_code(failure) == json_error_out_of_memory)
    return STITCH__NO_MEMORY(document->error);
  stitch__explain_json_error(document, start, failure);
  return STITCH_INVALID_ARGUMENT;
}

/* A missing quote or bracket also makes an entry look huge, so a limit is blamed only if the text
 * is sound as far as it was measured. */
static stitch_status past_limit(const walk *w, const char *start, int limit, const char *unit) {
  json_error_t failure;
  const char *end = start + STITCH__MIN(w->at - start, MAX_ENTRY_MIB << 20);
  json_t *json = load(start, end, &failure);
  bool is_sound =
      json || !failure.text[0] || end - (start + failure.position) <= STITCH__MAX_CHARACTER_BYTES;
  json_decref(json);
  if (!is_sound) return not_loaded(w->document, start, &failure);
  return STITCH__FAIL_AT(w->document, start, STITCH_OUT_OF_RANGE,
                         "this entry is past the limit of %d %s", limit, unit);
}

/* Moves past one value, or to the end of the text, by counting brackets. */
static stitch_status skip_value(walk *w) {
  if (is_next(w, "}],:/#") || w->at == w->document->end) return unexpected(w, "expected a value");
  const char *start = w->at;
  int depth = 0, values = 0;
  do {
    w->at = stitch__skip_space(w->document, w->at);
    if (w->at == w->document->end) break;
    char first = *w->at;
    bool closes = first == '}' || first == ']';
    depth += (first == '{' || first == '[') - closes;
    values += !closes && first != ',' && first != ':';
    w->at = stitch__token_end(w->document, w->at);
    if (depth > MAX_DEPTH) return past_limit(w, start, MAX_DEPTH, "levels of nesting");
    if (values > MAX_ENTRY_VALUES) return past_limit(w, start, MAX_ENTRY_VALUES, "keys and values");
    if (w->at - start > MAX_ENTRY_MIB << 20) return past_limit(w, start, MAX_ENTRY_MIB, "MiB");
  } while (depth > 0);
  return STITCH_OK;
}

static stitch_status load_entry(walk *w, const char *start, json_t **out_entry) {
  *out_entry = stitch__load_plain(w->document, &w->at);
  if (*out_entry) return STITCH_OK;
  STITCH__TRY(skip_value(w));
  json_error_t failure;
  *out_entry = load(start, w->at, &failure);
  return *out_entry ? STITCH_OK : not_loaded(w->document, start, &failure);
}

static stitch_status walk_entry(walk *w, const char *section) {
  if (!w->saved) return skip_value(w);
  stitch__document *document = w->document;
  const char *start = stitch__skip_space(document, w->at);
  json_t *entry;
  STITCH__TRY(load_entry(w, start, &entry));
  document->culprit = NULL;
  stitch_status status = w->saved(w->user, section, entry);
  if (status != STITCH_OK)
    stitch__blame_place(document, stitch__locate(document, start, entry, document->culprit));
  json_decref(entry);
  return status;
}

static stitch_status walk_list(walk *w, const char *section) {
  if (accept(w, "]")) return STITCH_OK;
  int count = 0;
  do {
    if (++count > MAX_ENTRIES)
      return STITCH__FAIL_AT(w->document, stitch__skip_space(w->document, w->at),
                             STITCH_OUT_OF_RANGE, "\"%s\" is past the limit of %d entries", section,
                             MAX_ENTRIES);
    STITCH__TRY(walk_entry(w, section));
  } while (accept(w, ","));
  return accept(w, "]") ? STITCH_OK : unexpected(w, "expected ',' or ']'");
}

/* Moves along a list of keys to the one that is visited, or to its end. */
static stitch_status find_key(void *user, const char *section, json_t *key) {
  (void)section;
  const char *const **at = user;
  while (**at && strcmp(**at, json_string_value(key)) != 0)
    ++*at;
  return STITCH_OK;
}

static stitch_status walk_member(walk *w) {
  stitch__document *document = w->document;
  if (!is_next(w, "\"")) return unexpected(w, "expected a key in double quotes");
  const char *key = w->at;
  const char *const *known = document->schema->keys;
  walk key_walk = {document, key, find_key, &known};
  STITCH__TRY(walk_entry(&key_walk, NULL));
  w->at = key_walk.at;
  if (!accept(w, ":")) return unexpected(w, "expected ':'");

  const char *name = *known;
  if (!name) {
    if (!document->unknown_key) document->unknown_key = key;
    return accept(w, "[") ? walk_list(w, "a list") : walk_entry(w, NULL);
  }
  size_t section = (size_t)(known - document->schema->keys);
  if (document->sections[section])
    return STITCH__FAIL_AT(document, key, STITCH_INVALID_ARGUMENT, "the key \"%s\" is repeated",
                           name);
  document->sections[section] = stitch__skip_space(document, w->at);
  return section >= document->schema->first_list && accept(w, "[") ? walk_list(w, name)
                                                                   : walk_entry(w, name);
}

static stitch_status walk_document(stitch__document *document, stitch__thread_state_fn *saved) {
  *document =
      (stitch__document){document->schema, document->text, document->end, .error = document->error};
  walk w = {document, document->text, saved};
  if (!accept(&w, "{")) {
    stitch__explain_start(document, w.at);
    return STITCH_INVALID_ARGUMENT;
  }
  if (!is_next(&w, "}")) {
    do
      STITCH__TRY(walk_member(&w));
    while (accept(&w, ","));
  }
  if (!accept(&w, "}")) return unexpected(&w, "expected ',' or '}'");
  w.at = stitch__skip_space(document, w.at);
  char cause[64];
  snprintf(cause, sizeof cause, "text follows the %s's last '}'", document->schema->noun);
  return w.at == document->end ? STITCH_OK : unexpected(&w, cause);
}

static stitch_status ignore_entry(void *user, const char *section, json_t *entry) {
  (void)user, (void)section, (void)entry;
  return STITCH_OK;
}

stitch_status stitch__document_visit(stitch__document *document, size_t section,
                                     stitch__thread_state_fn *saved, void *user) {
  walk w = {document, document->sections[section], saved, user};
  const char *name = document->schema->keys[section];
  if (!w.at) return STITCH_OK;
  if (section < document->schema->first_list) return walk_entry(&w, name);
  if (accept(&w, "[")) return walk_list(&w, name);
  return STITCH__FAIL_AT(document, w.at, STITCH_INVALID_ARGUMENT, "\"%s\": expected a list", name);
}

static stitch_status check_version(void *user, const char *section, json_t *entry) {
  stitch__document *document = user;
  int64_t version = 0;
  STITCH__TRY(stitch__node_integer((stitch__node){document, NULL, entry, section, entry}, 1,
                                   UINT32_MAX, &version));
  document->version = (uint32_t)version;
  if (version <= document->schema->version) return STITCH_OK;
  return STITCH__FAIL(document->error, STITCH_INCOMPATIBLE,
                      "the file has format version %u, but Stitch %s reads none above version %u",
                      (unsigned)version, stitch_version(), document->schema->version);
}

static stitch_status refuse_key(void *user, const char *section, json_t *key) {
  (void)section;
  const stitch__document *document = user;
  return stitch__unknown_key(json_string_value(key), document->schema->keys, document->error);
}

/* The version comes first, so that a newer file is refused for that and not for its keys. */
static stitch_status check_kind(stitch__document *document) {
  const stitch__schema *schema = document->schema;
  STITCH__TRY(stitch__document_visit(document, 0, check_version, document));
  walk w = {document, document->unknown_key, refuse_key, document};
  stitch_status status = w.at ? walk_entry(&w, NULL) : STITCH_OK;
  if (document->sections[0]) return status;
  char cause[128];
  snprintf(cause, sizeof cause, "this is no %s file, since it lacks \"%s\": 1", schema->noun,
           schema->keys[0]);
  if (!w.at) return STITCH__FAIL(document->error, STITCH_INVALID_ARGUMENT, "%s", cause);
  stitch__prefix(document->error, "%s", cause);
  return status;
}

stitch_status stitch__document_open(stitch__document *document, const stitch__schema *schema,
                                    const char *text, size_t length, stitch_error *error) {
  static const char byte_order_mark[3] = {'\xef', '\xbb', '\xbf'};
  *document = (stitch__document){schema, text, text, .error = error};
  STITCH__TRY(stitch__check_file_size(schema, length, error));
  document->end += length;
  if (length >= 3 && !memcmp(text, byte_order_mark, 3)) document->text += 3;
  stitch_status status = walk_document(document, NULL);
  /* Counting brackets notices a mistake late. Parsing each entry finds where it is. */
  if (status == STITCH_INVALID_ARGUMENT) status = walk_document(document, ignore_entry);
  return status == STITCH_OK ? check_kind(document) : status;
}
