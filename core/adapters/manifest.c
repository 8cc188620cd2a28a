#include "adapters/manifest.h"
#include "base/attr.h"
#include "loader/library.h"

#include <unistd.h>

enum { MAX_LIST_ENTRIES = 10000 };

typedef struct reader {
  const stitch__manifest_kind *kind;
  stitch__manifest *manifest;
  const stitch_handler **descriptors;
  stitch_error *error;
} reader;

#define MEMBER stitch__field_member

/* ---- Handlers -------------------------------------------------------------------------------- */

static stitch_status read_batching(stitch__field field, stitch_batching *out_batching) {
  static const char *const names[] = {[STITCH_BATCH_SEQUENTIAL] = "sequential",
                                      [STITCH_BATCH_BROADCAST_ALL] = "broadcast_all",
                                      [STITCH_BATCH_EXPAND_DIMS] = "expand_dims",
                                      [STITCH_BATCH_FIRST_OPERAND] = "first_operand",
                                      [STITCH_BATCH_ELEMENTWISE] = "elementwise"};
  const char *name = names[0];
  STITCH__TRY(stitch__field_string(field, &name));
  size_t index = 0;
  while (index < STITCH__COUNT(names) && strcmp(name, names[index]) != 0)
    index++;
  STITCH__EXPECT(field, index < STITCH__COUNT(names),
                 "sequential, broadcast_all, expand_dims, first_operand or elementwise");
  *out_batching = (stitch_batching)index;
  return STITCH_OK;
}

static stitch_status read_traits(stitch__field field, stitch_handler *descriptor) {
  bool has_effects = false;
  STITCH__TRY(stitch__field_bool(MEMBER(field, "side_effects"), &has_effects));
  if (has_effects) descriptor->flags |= STITCH_SIDE_EFFECTS;
  STITCH__TRY(stitch__field_keep_string(MEMBER(field, "doc"), &descriptor->doc));
  STITCH__TRY(stitch__field_keep_string(MEMBER(field, "gradient"), &descriptor->gradient));
  return read_batching(MEMBER(field, "batching"), &descriptor->batching);
}

/* The first handler names the plugin. */
static stitch_status read_name(reader *r, stitch__field field, const char **out_name) {
  STITCH__TRY(stitch__field_keep_string(field, out_name));
  STITCH__TRY(stitch__field_locate(field, stitch__check_name("handler", *out_name, r->error)));
  const char *name = *out_name;
  int length = (int)strcspn(name, ".");
  STITCH__EXPECT(field, length && name[length] && name[length + 1], "the form PLUGIN.HANDLER");
  stitch_plugin *plugin = &r->manifest->descriptor;
  if (!plugin->name) plugin->name = stitch__region_format(field.region, "%.*s", length, name);
  return plugin->name ? STITCH_OK : STITCH__NO_MEMORY(r->error);
}

static stitch_status read_named_handler(reader *r, stitch__field field,
                                        stitch__manifest_handler *handler) {
  bool has_state;
  STITCH__TRY(r->kind->read_code(field, handler, &has_state));
  STITCH__TRY(read_traits(field, &handler->descriptor));
  STITCH__TRY(stitch__signature_read(field, &handler->signature, &handler->descriptor));
  return stitch__manifest_attrs_read(MEMBER(field, "attrs"), has_state ? 0 : STITCH_PARAMETER,
                                     &handler->attrs, &handler->descriptor);
}

static stitch_status read_handler(void *user, stitch__field field) {
  reader *r = user;
  stitch__manifest *manifest = r->manifest;
  stitch__manifest_handler *handler =
      stitch__region_allocate(field.region, 1, r->kind->handler_bytes);
  if (!handler) return STITCH__NO_MEMORY(r->error);
  handler->manifest = manifest;
  handler->descriptor = (stitch_handler){sizeof(stitch_handler), .data = handler};
  r->descriptors[manifest->handler_count] = &handler->descriptor;
  manifest->handlers[manifest->handler_count++] = handler;
  STITCH__TRY(stitch__field_check_keys(field, r->kind->handler_keys, 1));
  STITCH__TRY(read_name(r, MEMBER(field, "name"), &handler->descriptor.name));
  stitch_status status = read_named_handler(r, field, handler);
  if (status != STITCH_OK) stitch__prefix(r->error, "handler \"%s\"", handler->descriptor.name);
  return status;
}

static stitch_status read_handlers(reader *r, stitch__document *document) {
  stitch__manifest *manifest = r->manifest;
  size_t count;
  STITCH__TRY(stitch__manifest_count(document, "handlers", &count));
  if (!count) return STITCH__FAIL(r->error, STITCH_INVALID_ARGUMENT, "it lists no \"handlers\"");
  r->descriptors = STITCH__REGION_NEW(manifest->region, const stitch_handler *, count + 1);
  manifest->handlers = STITCH__REGION_NEW(manifest->region, stitch__manifest_handler *, count);
  if (!r->descriptors || !manifest->handlers) return STITCH__NO_MEMORY(r->error);
  manifest->descriptor.handlers = r->descriptors;
  return stitch__document_for_each(document, "handlers", manifest->region, read_handler, r);
}

stitch_status stitch__manifest_infer(const stitch_call *call, stitch_type *out_results,
                                     stitch_error *error) {
  (void)error;
  const stitch__manifest_handler *handler = call->data;
  for (size_t i = 0; i < call->result_count; i++)
    if (call->results[i])
      out_results[i] = stitch__signature_result_type(&handler->signature, call, i);
  return STITCH_OK;
}

/* ---- The whole ------------------------------------------------------------------------------- */

static stitch_status keep_string(void *out_string, stitch__field field) {
  return stitch__field_keep_string(field, out_string);
}

stitch_status stitch__manifest_string(stitch__document *document, stitch__region *region,
                                      const char *key, const char **out_string) {
  return stitch__document_for_each(document, key, region, keep_string, out_string);
}

static stitch_status count_entry(void *count, stitch__field field) {
  if (++*(size_t *)count <= MAX_LIST_ENTRIES) return STITCH_OK;
  return STITCH__FAIL(field.document->error, STITCH_OUT_OF_RANGE,
                      "\"%s\" is past the limit of %d entries", field.key, MAX_LIST_ENTRIES);
}

stitch_status stitch__manifest_count(stitch__document *document, const char *key,
                                     size_t *out_count) {
  *out_count = 0;
  return stitch__document_for_each(document, key, NULL, count_entry, out_count);
}

stitch_status stitch__manifest_read(const stitch__manifest_kind *kind, stitch__region *region,
                                    const char *text, size_t length, stitch__manifest *out_manifest,
                                    stitch_error *error) {
  *out_manifest = (stitch__manifest){
      .region = region,
      .descriptor = {sizeof(stitch_plugin), STITCH_ABI_VERSION, .data = out_manifest}};
  stitch_plugin *plugin = &out_manifest->descriptor;
  stitch__document document;
  const char *for_editors;
  STITCH__TRY(stitch__document_open(&document, &kind->schema, text, length, error));
  STITCH__TRY(stitch__manifest_string(&document, region, "version", &plugin->version));
  STITCH__TRY(stitch__manifest_string(&document, region, "doc", &plugin->doc));
  STITCH__TRY(stitch__manifest_string(&document, region, "$schema", &for_editors));
  STITCH__TRY(kind->read_sections(&document, out_manifest));
  return read_handlers(&(reader){kind, out_manifest, .error = error}, &document);
}

/* ---- Files ----------------------------------------------------------------------------------- */

stitch_status stitch__manifest_load(const stitch__manifest_kind *kind, stitch__region *region,
                                    const char *path, stitch__manifest *out_manifest,
                                    stitch_error *error) {
  stitch__chars text = {0};
  stitch_status status =
      stitch__document_load(&kind->schema, path, region->allocator, &text, error);
  if (status == STITCH_OK)
    status = stitch__manifest_read(kind, region, text.items, text.count, out_manifest, error);
  stitch__free(region->allocator, text.items);
  return status;
}

/* The loader's own search path plays no part. */
stitch_status stitch__manifest_open_library(stitch__region *region, const char *manifest_path,
                                            const char *name, uint64_t flags, struct stat *out_file,
                                            void **out_library, stitch_error *error) {
  int directory = *name == '/' ? 0 : (int)(strrchr(manifest_path, '/') + 1 - manifest_path);
  const char *path = stitch__region_format(region, "%.*s%s", directory, manifest_path, name);
  if (!path) return STITCH__NO_MEMORY(error);
  stitch__located file;
  stitch_status status = stitch__file_open(path, flags, &file, error);
  if (status == STITCH_OK) {
    *out_file = file.status;
    status = stitch__library_open(&file, NULL, flags, region->allocator, out_library, error);
    close(file.descriptor);
  }
  if (status != STITCH_OK) stitch__prefix(error, "its library \"%.200s\"", name);
  return status;
}
