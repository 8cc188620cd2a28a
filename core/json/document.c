#include "json/document.h"
#include "base/text.h"
#include "json/diagnostics.h"
#include "json/field.h"
#include "json/parse.h"
#include "json/tokens.h"

/* These bound the memory that Jansson takes for one entry, and the length of a list. */
enum { MAX_ENTRIES = 1000000, MAX_ENTRY_VALUES = 1000000, MAX_ENTRY_MIB = 32, MAX_DEPTH = 100 };

/* A pass over the text. With no `read`, entries are measured and not parsed. */
typedef struct scanner {
  stitch__document *document;
  const char *at;
  stitch__entry_fn *read;
  void *user;
  stitch__region *region;
} scanner;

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

static stitch_status unexpected(const scanner *s, const char *cause) {
  stitch__explain_token(s->document, s->at, cause);
  return STITCH_INVALID_ARGUMENT;
}

static bool is_next(scanner *s, const char *set) {
  s->at = stitch__skip_space(s->document, s->at);
  return s->at < s->document->end && stitch__is_one_of(*s->at, set);
}

static bool accept(scanner *s, const char *set) {
  return is_next(s, set) && ++s->at;
}

/* A missing quote or bracket also makes an entry look huge, so a limit is named only if the text
 * is sound as far as it was measured. */
static stitch_status past_limit(const scanner *s, const char *start, int limit, const char *unit) {
  STITCH__TRY(stitch__check_prefix(s->document, start,
                                   start + STITCH__MIN(s->at - start, MAX_ENTRY_MIB << 20)));
  return STITCH__FAIL_AT(s->document, start, STITCH_OUT_OF_RANGE,
                         "this entry is past the limit of %d %s", limit, unit);
}

/* Moves past one value, or to the end of the text, by counting brackets. */
static stitch_status skip_value(scanner *s) {
  if (is_next(s, "}],:/#") || s->at == s->document->end) return unexpected(s, "expected a value");
  const char *start = s->at;
  int depth = 0, values = 0;
  do {
    s->at = stitch__skip_space(s->document, s->at);
    if (s->at == s->document->end) break;
    char first = *s->at;
    bool closes = first == '}' || first == ']';
    depth += (first == '{' || first == '[') - closes;
    values += !closes && first != ',' && first != ':';
    s->at = stitch__token_end(s->document, s->at);
    if (depth > MAX_DEPTH) return past_limit(s, start, MAX_DEPTH, "levels of nesting");
    if (values > MAX_ENTRY_VALUES) return past_limit(s, start, MAX_ENTRY_VALUES, "keys and values");
    if (s->at - start > MAX_ENTRY_MIB << 20) return past_limit(s, start, MAX_ENTRY_MIB, "MiB");
  } while (depth > 0);
  return STITCH_OK;
}

static stitch_status scan_entry(scanner *s, const char *section) {
  if (!s->read) return skip_value(s);
  stitch__document *document = s->document;
  const char *start = stitch__skip_space(document, s->at);
  stitch__json *entry;
  STITCH__TRY(skip_value(s));
  STITCH__TRY(stitch__parse_entry(document, start, s->at, &entry));
  document->error_place = NULL;
  stitch_status status =
      s->read(s->user, (stitch__field){document, s->region, entry, section, entry});
  if (status != STITCH_OK)
    stitch__prefix_position(document,
                            stitch__locate(document, start, entry, document->error_place));
  stitch__json_free(entry);
  return status;
}

static stitch_status scan_list(scanner *s, const char *section) {
  if (accept(s, "]")) return STITCH_OK;
  int count = 0;
  do {
    if (++count > MAX_ENTRIES)
      return STITCH__FAIL_AT(s->document, stitch__skip_space(s->document, s->at),
                             STITCH_OUT_OF_RANGE, "\"%s\" is past the limit of %d entries", section,
                             MAX_ENTRIES);
    STITCH__TRY(scan_entry(s, section));
  } while (accept(s, ","));
  return accept(s, "]") ? STITCH_OK : unexpected(s, "expected ',' or ']'");
}

/* For a key that the schema lacks, the index of the NULL that ends its keys. */
static size_t find_section(const stitch__schema *schema, const char *key) {
  size_t section = 0;
  while (schema->keys[section] && strcmp(schema->keys[section], key) != 0)
    section++;
  return section;
}

static stitch_status read_section_key(void *out_section, stitch__field key) {
  *(size_t *)out_section = find_section(key.document->schema, stitch__json_string(key.json));
  return STITCH_OK;
}

static stitch_status scan_member(scanner *s) {
  stitch__document *document = s->document;
  if (!is_next(s, "\"")) return unexpected(s, "expected a key in double quotes");
  const char *key = s->at;
  size_t section = 0;
  scanner key_scanner = {document, key, read_section_key, &section};
  STITCH__TRY(scan_entry(&key_scanner, NULL));
  s->at = key_scanner.at;
  if (!accept(s, ":")) return unexpected(s, "expected ':'");

  const char *name = document->schema->keys[section];
  if (!name) {
    if (!document->unknown_key) document->unknown_key = key;
    return accept(s, "[") ? scan_list(s, "a list") : scan_entry(s, NULL);
  }
  if (document->sections[section])
    return STITCH__FAIL_AT(document, key, STITCH_INVALID_ARGUMENT, "the key \"%s\" is repeated",
                           name);
  document->sections[section] = stitch__skip_space(document, s->at);
  return section >= document->schema->first_list && accept(s, "[") ? scan_list(s, name)
                                                                   : scan_entry(s, name);
}

static stitch_status scan_document(stitch__document *document, stitch__entry_fn *read) {
  *document =
      (stitch__document){document->schema, document->text, document->end, .error = document->error};
  scanner s = {document, document->text, read};
  if (!accept(&s, "{")) {
    stitch__explain_start(document, s.at);
    return STITCH_INVALID_ARGUMENT;
  }
  if (!is_next(&s, "}")) {
    do
      STITCH__TRY(scan_member(&s));
    while (accept(&s, ","));
  }
  if (!accept(&s, "}")) return unexpected(&s, "expected ',' or '}'");
  s.at = stitch__skip_space(document, s.at);
  char cause[64];
  snprintf(cause, sizeof cause, "text follows the %s's last '}'", document->schema->noun);
  return s.at == document->end ? STITCH_OK : unexpected(&s, cause);
}

static stitch_status ignore_entry(void *user, stitch__field entry) {
  (void)user, (void)entry;
  return STITCH_OK;
}

stitch_status stitch__document_for_each(stitch__document *document, const char *key,
                                        stitch__region *region, stitch__entry_fn *read,
                                        void *user) {
  size_t section = find_section(document->schema, key);
  const char *name = document->schema->keys[section];
  if (!name || !document->sections[section]) return STITCH_OK;
  scanner s = {document, document->sections[section], read, user, region};
  if (section < document->schema->first_list) return scan_entry(&s, name);
  if (accept(&s, "[")) return scan_list(&s, name);
  return STITCH__FAIL_AT(document, s.at, STITCH_INVALID_ARGUMENT, "\"%s\": expected a list", name);
}

static stitch_status check_version(void *user, stitch__field entry) {
  stitch__document *document = user;
  int64_t version = 0;
  STITCH__TRY(stitch__field_integer(entry, 1, UINT32_MAX, &version));
  document->version = (uint32_t)version;
  if (version <= document->schema->version) return STITCH_OK;
  return STITCH__FAIL(document->error, STITCH_INCOMPATIBLE,
                      "the file has format version %u, but Stitch %s reads none above version %u",
                      (unsigned)version, stitch_version(), document->schema->version);
}

static stitch_status refuse_key(void *user, stitch__field key) {
  const stitch__document *document = user;
  return stitch__unknown_key(stitch__json_string(key.json), document->schema->keys,
                             document->error);
}

/* The version comes first, so that a newer file is refused for that and not for its keys. */
static stitch_status check_kind(stitch__document *document) {
  const stitch__schema *schema = document->schema;
  STITCH__TRY(stitch__document_for_each(document, schema->keys[0], NULL, check_version, document));
  scanner s = {document, document->unknown_key, refuse_key, document};
  stitch_status status = s.at ? scan_entry(&s, NULL) : STITCH_OK;
  if (document->sections[0]) return status;
  char cause[128];
  snprintf(cause, sizeof cause, "this is no %s file, since it lacks \"%s\": 1", schema->noun,
           schema->keys[0]);
  if (!s.at) return STITCH__FAIL(document->error, STITCH_INVALID_ARGUMENT, "%s", cause);
  stitch__prefix(document->error, "%s", cause);
  return status;
}

stitch_status stitch__document_open(stitch__document *document, const stitch__schema *schema,
                                    const char *text, size_t length, stitch_error *error) {
  *document = (stitch__document){schema, text, text, .error = error};
  STITCH__TRY(stitch__check_file_size(schema, length, error));
  document->end += length;
  document->text = stitch__skip_byte_order_mark(text, length);
  stitch_status status = scan_document(document, NULL);
  /* Counting brackets notices a mistake late. Parsing each entry finds where it is. */
  if (status == STITCH_INVALID_ARGUMENT) status = scan_document(document, ignore_entry);
  return status == STITCH_OK ? check_kind(document) : status;
}
