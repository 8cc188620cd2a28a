#include "json/parse.h"
#include "json/diagnostics.h"
#include "json/tokens.h"

#include <jansson.h>
#include <locale.h>

enum { ENTRY_FLAGS = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES };

/* Jansson reads numbers by the thread's locale, and aborts in some. */
static json_t *load(const char *start, const char *end, size_t flags, json_error_t *failure) {
  *failure = (json_error_t){0};
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  locale_t hosts = uselocale(plain);
  json_t *json = json_loadb(start, (size_t)(end - start), flags, failure);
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

stitch_status stitch__parse_entry(const stitch__document *document, const char *start,
                                  const char *end, stitch__json **out_json) {
  json_error_t failure;
  *out_json = load(start, end, ENTRY_FLAGS, &failure);
  return *out_json ? STITCH_OK : not_loaded(document, start, &failure);
}

stitch_status stitch__check_prefix(const stitch__document *document, const char *start,
                                   const char *end) {
  json_error_t failure;
  json_t *json = load(start, end, ENTRY_FLAGS, &failure);
  bool is_sound =
      json || !failure.text[0] || end - (start + failure.position) <= STITCH__MAX_CHARACTER_BYTES;
  json_decref(json);
  return is_sound ? STITCH_OK : not_loaded(document, start, &failure);
}

stitch_status stitch__json_parse(const char *text, size_t length, unsigned flags,
                                 stitch__json **out_json, stitch_error *error) {
  const stitch__document document = {NULL, stitch__skip_byte_order_mark(text, length),
                                     text + length, .error = error};
  const char *start = stitch__skip_space(&document, document.text);
  json_error_t failure;
  *out_json = load(start, document.end,
                   (flags & STITCH__JSON_UNIQUE_KEYS ? JSON_REJECT_DUPLICATES : 0) |
                       (flags & STITCH__JSON_ALLOW_NUL ? JSON_ALLOW_NUL : 0),
                   &failure);
  return *out_json ? STITCH_OK : not_loaded(&document, start, &failure);
}
