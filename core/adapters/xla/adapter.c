#include "adapters/xla/adapter.h"
#include "adapters/xla/services.h"
#include "adapters/xla/site.h"
#include "base/text.h"
#include "loader/library.h"

struct stitch__xla_adapter {
  stitch_allocator allocator;
  stitch__region region;
  stitch__xla_manifest manifest;
  void *library;                /* NULL if the host gave the symbols */
  const stitch_symbol *symbols; /* only while it is being opened */
};

/* ---- Linking --------------------------------------------------------------------------------- */

static stitch_status find_symbol(const stitch__xla_adapter *adapter, const char *name,
                                 void *pointer_address, stitch_error *error) {
  stitch__suggestion suggestion = {.wanted = name};
  void *address = adapter->library ? stitch__library_symbol(adapter->library, name) : NULL;
  for (const stitch_symbol *each = adapter->symbols; each && each->name && !address; each++)
    if (!strcmp(each->name, name)) address = each->address;
  memcpy(pointer_address, &address, sizeof address);
  if (address) return STITCH_OK;
  if (adapter->library)
    return STITCH__FAIL(error, STITCH_NOT_FOUND, "%s does not export the symbol \"%s\"",
                        adapter->manifest.library, name);
  for (const stitch_symbol *each = adapter->symbols; each && each->name; each++)
    if (each->address) stitch__suggest(&suggestion, each->name);
  stitch__set_message(error, "the symbol \"%s\" is not among those given", name);
  stitch__append_suggestion(error, &suggestion);
  return STITCH_NOT_FOUND;
}

static stitch_status check_version(xla_version version, stitch_error *error) {
  if (!version.major && !version.minor)
    return STITCH__FAIL(error, STITCH_INCOMPATIBLE,
                        "it did not answer the version probe, so it is no XLA FFI handler");
  if (version.major == XLA_MAJOR && version.minor >= XLA_OLDEST_MINOR &&
      version.minor <= XLA_NEWEST_MINOR)
    return STITCH_OK;
  return STITCH__FAIL(error, STITCH_INCOMPATIBLE,
                      "it has XLA FFI API version %d.%d, expected %d.%d to %d.%d", version.major,
                      version.minor, XLA_MAJOR, XLA_OLDEST_MINOR, XLA_MAJOR, XLA_NEWEST_MINOR);
}

static stitch_status probe(xla_handler *function, xla_metadata *out_metadata, stitch_error *error) {
  *out_metadata = (xla_metadata){XLA_SIZE(xla_metadata, traits)};
  xla_probe question = {{sizeof question, XLA_EXTENSION_METADATA}, out_metadata};
  xla_frame frame = {XLA_FRAME_SIZE, &question.base, &stitch__xla_api, NULL, XLA_EXECUTE};
  stitch_status status = stitch__xla_call(function, &frame, error);
  if (status == STITCH_OK) return check_version(out_metadata->version, error);
  stitch__prefix(error, "the version probe failed");
  return STITCH_INCOMPATIBLE;
}

/* Only `execute` is probed: a stage that makes state refuses unless its type is registered. */
static stitch_status link_stages(const stitch__xla_adapter *adapter, stitch__xla_stages *stages,
                                 bool is_cuda, const stitch_impl **out_impl, stitch_error *error) {
  if (!stages->symbols[XLA_EXECUTE]) return STITCH_OK;
  for (int stage = 0; stage < XLA_STAGES; stage++)
    if (stages->symbols[stage])
      STITCH__TRY(find_symbol(adapter, stages->symbols[stage], &stages->functions[stage], error));
  xla_metadata metadata;
  stitch_status status = probe(stages->functions[XLA_EXECUTE], &metadata, error);
  if (status != STITCH_OK) stitch__prefix(error, "%s", stages->symbols[XLA_EXECUTE]);
  stages->minor = metadata.version.minor;
  bool is_capturable = is_cuda && metadata.traits & XLA_TRAIT_COMMAND_BUFFER;
  *out_impl = is_capturable ? &stitch__xla_capturable_impl : &stitch__xla_impl;
  return status;
}

static stitch_status link_handler(const stitch__xla_adapter *adapter, stitch__xla_handler *handler,
                                  stitch_error *error) {
  stitch_handler *descriptor = &handler->base.descriptor;
  const stitch_impl **impls[] = {&descriptor->cpu, &descriptor->cuda};
  for (int platform = 0; platform < STITCH__XLA_PLATFORMS; platform++) {
    stitch_status status = link_stages(adapter, &handler->platforms[platform],
                                       platform == STITCH__XLA_CUDA, impls[platform], error);
    if (status == STITCH_OK) continue;
    stitch__prefix(error, "handler \"%s\": %s", descriptor->name,
                   stitch__xla_platform_names[platform]);
    return status;
  }
  if (!handler->base.signature.is_open) descriptor->infer = stitch__manifest_infer;
  return STITCH_OK;
}

static stitch_status link_type(const stitch__xla_adapter *adapter, stitch__xla_type *type,
                               stitch_error *error) {
  STITCH__TRY(find_symbol(adapter, type->id_symbol, &type->id, error));
  STITCH__TRY(find_symbol(adapter, type->info_symbol, &type->info, error));
  /* This also keeps us from writing to whatever was named as the id by the same mistake. */
  if (type->info->size < sizeof *type->info || type->info->size > 16 * sizeof *type->info)
    return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT,
                        "\"%s\" is no XLA_FFI_TypeInfo of API version 0.2 or later",
                        type->info_symbol);
  stitch__xla_number_type(type->id);
  return STITCH_OK;
}

static stitch_status open_device(const void *data, const stitch_device_info *info, void **out_state,
                                 stitch_error *error) {
  stitch__xla_device *device;
  STITCH__TRY(stitch__xla_device_open(((const stitch__manifest *)data)->region->allocator, info,
                                      &device, error));
  *out_state = device;
  return STITCH_OK;
}

static void close_device(const void *data, void *state) {
  (void)data;
  stitch__xla_device_close(state);
}

static stitch_status link_manifest(stitch__xla_adapter *adapter, const char *origin,
                                   stitch_error *error) {
  stitch__xla_manifest *manifest = &adapter->manifest;
  manifest->base.origin = stitch__region_string(&adapter->region, origin);
  if (!manifest->base.origin) return STITCH__NO_MEMORY(error);
  manifest->base.descriptor.open_device = open_device;
  manifest->base.descriptor.close_device = close_device;
  for (size_t i = 0; i < manifest->type_count; i++) {
    stitch_status status = link_type(adapter, &manifest->types[i], error);
    if (status != STITCH_OK) stitch__prefix(error, "type %zu", i);
    STITCH__TRY(status);
  }
  for (size_t i = 0; i < manifest->base.handler_count; i++)
    STITCH__TRY(link_handler(adapter, (stitch__xla_handler *)manifest->base.handlers[i], error));
  return STITCH_OK;
}

/* ---- Opening --------------------------------------------------------------------------------- */

static stitch__xla_adapter *create(const stitch_allocator *allocator) {
  stitch__xla_adapter *adapter = STITCH__NEW(allocator, stitch__xla_adapter, 1);
  if (adapter) *adapter = (stitch__xla_adapter){*allocator, {&adapter->allocator}};
  return adapter;
}

static stitch_status hand_over(stitch__xla_adapter *adapter, stitch_status status,
                               stitch__xla_adapter **out_adapter) {
  adapter->symbols = NULL;
  if (status == STITCH_OK)
    *out_adapter = adapter;
  else
    stitch__xla_close(adapter);
  return status;
}

static stitch_status load_library(stitch__xla_adapter *adapter, const char *manifest_path,
                                  uint64_t flags, struct stat *out_library, stitch_error *error) {
  const char *name = adapter->manifest.library;
  if (!name) return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "the key \"library\" is missing");
  return stitch__manifest_open_library(&adapter->region, manifest_path, name, flags, out_library,
                                       &adapter->library, error);
}

stitch_status stitch__xla_open_file(const stitch__located *manifest, uint64_t flags,
                                    const stitch_allocator *allocator, struct stat *out_library,
                                    stitch__xla_adapter **out_adapter, stitch_error *error) {
  stitch__xla_adapter *adapter = create(allocator);
  if (!adapter) return STITCH__NO_MEMORY(error);
  stitch_status status = stitch__manifest_load(&stitch__xla_kind, &adapter->region, manifest->path,
                                               &adapter->manifest.base, error);
  if (status == STITCH_OK)
    status = load_library(adapter, manifest->path, flags, out_library, error);
  if (status == STITCH_OK) status = link_manifest(adapter, manifest->path, error);
  return hand_over(adapter, status, out_adapter);
}

stitch_status stitch__xla_open_linked(const stitch_xla_library *library,
                                      const stitch_allocator *allocator,
                                      stitch__xla_adapter **out_adapter, stitch_error *error) {
  stitch_xla_library known;
  STITCH__TRY(stitch__read_options(&known, sizeof known, library, error));
  if (!known.manifest) return STITCH__FAIL(error, STITCH_INVALID_ARGUMENT, "it has no `manifest`");
  stitch__xla_adapter *adapter = create(allocator);
  if (!adapter) return STITCH__NO_MEMORY(error);
  adapter->symbols = known.symbols;
  stitch_status status =
      stitch__manifest_read(&stitch__xla_kind, &adapter->region, known.manifest,
                            strlen(known.manifest), &adapter->manifest.base, error);
  if (status == STITCH_OK) status = link_manifest(adapter, "the host's manifest", error);
  return hand_over(adapter, status, out_adapter);
}

const stitch_plugin *stitch__xla_descriptor(const stitch__xla_adapter *adapter) {
  return &adapter->manifest.base.descriptor;
}

void stitch__xla_close(void *adapter) {
  stitch__xla_adapter *old = adapter;
  stitch_allocator allocator = old->allocator;
  stitch__region_free(&old->region);
  stitch__free(&allocator, old);
}
