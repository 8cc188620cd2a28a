#include "xla/manifest.h"
#include "base/attr.h"

enum { LIBRARY = 1, RELEASE, DOC, SCHEMA, TYPES, HANDLERS, MAX_LIST_ENTRIES = 10000 };

const stitch__schema stitch__xla_schema = {
    "manifest",
    {"stitch_xla", "library", "version", "doc", "$schema", "types", "handlers"},
    .first_list = TYPES,
    .version = 1,
    .max_mib = 4,
    .notes_key = "doc"};

const char *const stitch__xla_platform_names[] = {"cpu", "cuda"};

typedef struct reader {
  stitch__document document;
  stitch__arena *arena;
  stitch__xla_manifest *manifest;
  size_t entries; /* of the present list, so far */
  const char **text;
  stitch_status (*read_entry)(struct reader *r, stitch__node entry);
  stitch_error *error;
} reader;

#define MEMBER stitch__node_member

static stitch_status read_stages(stitch__node node, stitch__xla_stages *stages) {
  static const char *const keys[] = {"execute", "instantiate", "prepare", "initialize", NULL};
  if (!json_is_object(node.json)) {
    STITCH__EXPECT(node, !node.json || json_is_string(node.json),
                   "a symbol, or one for each stage");
    return stitch__node_keep_string(node, &stages->symbols[XLA_EXECUTE]);
  }
  if (MEMBER(node, "record").json)
    return STITCH__NODE_FAIL(MEMBER(node, "record"),
                             "XLA's record stage is not supported; leave it out");
  STITCH__TRY(stitch__node_check_keys(node, keys, 1));
  for (int stage = 0; stage < XLA_STAGES; stage++)
    STITCH__TRY(stitch__node_keep_string(MEMBER(node, keys[(stage + 1) % XLA_STAGES]),
                                         &stages->symbols[stage]));
  return STITCH_OK;
}

/* State that an attribute went into would outlast a change of that attribute. */
static stitch_status read_platforms(stitch__node node, stitch__xla_handler *handler,
                                    bool *out_has_state) {
  bool has_code = *out_has_state = false;
  for (int platform = 0; platform < STITCH__XLA_PLATFORMS; platform++) {
    stitch__xla_stages *stages = &handler->platforms[platform];
    STITCH__TRY(read_stages(MEMBER(node, stitch__xla_platform_names[platform]), stages));
    has_code |= stages->symbols[XLA_EXECUTE] != NULL;
    *out_has_state |= stages->symbols[XLA_INSTANTIATE] != NULL;
  }
  if (has_code) return STITCH_OK;
  return STITCH__NODE_FAIL(node, "it names no symbol; expected \"cpu\", \"cuda\" or both");
}

static stitch_status read_batching(stitch__node node, stitch_batching *out_batching) {
  static const char *const names[] = {[STITCH_BATCH_SEQUENTIAL] = "sequential",
                                      [STITCH_BATCH_BROADCAST_ALL] = "broadcast_all",
                                      [STITCH_BATCH_EXPAND_DIMS] = "expand_dims",
                                      [STITCH_BATCH_FIRST_OPERAND] = "first_operand",
                                      [STITCH_BATCH_ELEMENTWISE] = "elementwise"};
  const char *name = names[0];
  STITCH__TRY(stitch__node_string(node, &name));
  size_t index = 0;
  while (index < STITCH__COUNT(names) && strcmp(name, names[index]) != 0)
    index++;
  STITCH__EXPECT(node, index < STITCH__COUNT(names),
                 "sequential, broadcast_all, expand_dims, first_operand or elementwise");
  *out_batching = (stitch_batching)index;
  return STITCH_OK;
}

static stitch_status read_traits(stitch__node node, stitch_handler *descriptor) {
  bool has_effects = false;
  STITCH__TRY(stitch__node_bool(MEMBER(node, "side_effects"), &has_effects));
  if (has_effects) descriptor->flags |= STITCH_SIDE_EFFECTS;
  STITCH__TRY(stitch__node_keep_string(MEMBER(node, "doc"), &descriptor->doc));
  STITCH__TRY(stitch__node_keep_string(MEMBER(node, "gradient"), &descriptor->gradient));
  return read_batching(MEMBER(node, "batching"), &descriptor->batching);
}

/* The first handler names the plugin. */
static stitch_status read_name(reader *r, stitch__node node, const char **out_name) {
  STITCH__TRY(stitch__node_keep_string(node, out_name));
  STITCH__TRY(stitch__node_blame(node, stitch__check_name("handler", *out_name, r->error)));
  const char *name = *out_name;
  int length = (int)strcspn(name, ".");
  STITCH__EXPECT(node, length && name[length] && name[length + 1], "the form PLUGIN.HANDLER");
  stitch_plugin *plugin = &r->manifest->descriptor;
  if (!plugin->name) plugin->name = stitch__arena_format(r->arena, "%.*s", length, name);
  return plugin->name ? STITCH_OK : STITCH__NO_MEMORY(r->error);
}

static stitch_status read_named_handler(stitch__node node, stitch__xla_handler *handler) {
  bool has_state;
  STITCH__TRY(read_platforms(node, handler, &has_state));
  STITCH__TRY(read_traits(node, &handler->descriptor));
  STITCH__TRY(stitch__xla_signature_read(node, &handler->signature, &handler->descriptor));
  return stitch__xla_attrs_read(MEMBER(node, "attrs"), has_state ? 0 : STITCH_PARAMETER,
                                &handler->attrs, &handler->descriptor);
}

static stitch_status read_handler(reader *r, stitch__node node) {
  static const char *const keys[] = {"name",     "doc",      "cpu",   "cuda",
                                     "args",     "results",  "attrs", "side_effects",
                                     "batching", "gradient", NULL};
  stitch__xla_handler *handler = &r->manifest->handlers[r->manifest->handler_count++];
  handler->manifest = r->manifest;
  handler->descriptor = (stitch_handler){sizeof(stitch_handler), .data = handler};
  STITCH__TRY(stitch__node_check_keys(node, keys, 1));
  STITCH__TRY(read_name(r, MEMBER(node, "name"), &handler->descriptor.name));
  stitch_status status = read_named_handler(node, handler);
  if (status != STITCH_OK) stitch__prefix(r->error, "handler \"%s\"", handler->descriptor.name);
  return status;
}

static stitch_status read_type(reader *r, stitch__node node) {
  stitch__xla_type *type = &r->manifest->types[r->manifest->type_count++];
  STITCH__TRY(stitch__node_check_keys(node, STITCH_NAMES("id", "info"), 2));
  STITCH__TRY(stitch__node_keep_string(MEMBER(node, "id"), &type->id_symbol));
  return stitch__node_keep_string(MEMBER(node, "info"), &type->info_symbol);
}

static stitch_status read_text(reader *r, stitch__node node) {
  return stitch__node_keep_string(node, r->text);
}

static stitch_status count_entry(reader *r, stitch__node node) {
  if (++r->entries <= MAX_LIST_ENTRIES) return STITCH_OK;
  return STITCH__FAIL(r->error, STITCH_OUT_OF_RANGE, "\"%s\" is past the limit of %d entries",
                      node.key, MAX_LIST_ENTRIES);
}

static stitch_status visit_entry(void *user, const char *section, json_t *json) {
  reader *r = user;
  return r->read_entry(r, (stitch__node){&r->document, r->arena, json, section, json});
}

static stitch_status visit(reader *r, size_t section,
                           stitch_status (*read_entry)(reader *, stitch__node)) {
  r->read_entry = read_entry;
  r->entries = 0;
  return stitch__document_visit(&r->document, section, visit_entry, r);
}

static stitch_status read_handlers(reader *r) {
  stitch__xla_manifest *manifest = r->manifest;
  STITCH__TRY(visit(r, HANDLERS, count_entry));
  if (!r->entries)
    return STITCH__FAIL(r->error, STITCH_INVALID_ARGUMENT, "it lists no \"handlers\"");
  const stitch_handler **list = STITCH__ARENA_NEW(r->arena, const stitch_handler *, r->entries + 1);
  manifest->handlers = STITCH__ARENA_NEW(r->arena, stitch__xla_handler, r->entries);
  if (!list || !manifest->handlers) return STITCH__NO_MEMORY(r->error);
  for (size_t i = 0; i < r->entries; i++)
    list[i] = &manifest->handlers[i].descriptor;
  manifest->descriptor.handlers = list;
  return visit(r, HANDLERS, read_handler);
}

stitch_status stitch__xla_manifest_read(stitch__arena *arena, const char *text, size_t length,
                                        stitch__xla_manifest *out_manifest, stitch_error *error) {
  *out_manifest = (stitch__xla_manifest){
      .allocator = arena->allocator,
      .descriptor = {sizeof(stitch_plugin), STITCH_ABI_VERSION, .data = out_manifest}};
  reader r = {.arena = arena, .manifest = out_manifest, .error = error};
  STITCH__TRY(stitch__document_open(&r.document, &stitch__xla_schema, text, length, error));
  const char *for_editors;
  const char **texts[] = {[LIBRARY] = &out_manifest->library,
                          [RELEASE] = &out_manifest->descriptor.version,
                          [DOC] = &out_manifest->descriptor.doc,
                          [SCHEMA] = &for_editors};
  for (size_t section = LIBRARY; section <= SCHEMA; section++) {
    r.text = texts[section];
    STITCH__TRY(visit(&r, section, read_text));
  }
  STITCH__TRY(visit(&r, TYPES, count_entry));
  out_manifest->types = STITCH__ARENA_NEW(arena, stitch__xla_type, r.entries);
  if (!out_manifest->types) return STITCH__NO_MEMORY(error);
  STITCH__TRY(visit(&r, TYPES, read_type));
  return read_handlers(&r);
}
