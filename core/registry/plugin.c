#include "registry/plugin.h"
#include "base/status.h"
#include "registry/descriptor.h"

struct stitch__plugin {
  stitch__refs refs;
  atomic_bool is_orphan;
  stitch_allocator allocator; /* a copy, since the plugin may outlive its registry */
  stitch__arena arena;
  stitch__source source;
  stitch_plugin descriptor;
  const char *path;
};

static stitch_status adopt_handlers(stitch__plugin *plugin, stitch_error *error) {
  for (const stitch_handler *const *at = plugin->descriptor.handlers; *at; at++) {
    stitch__handler *handler = (stitch__handler *)*at;
    handler->plugin = plugin;
    if (!((*at)->flags & STITCH_NOT_REENTRANT)) continue;
    handler->lock = STITCH__ARENA_NEW(&plugin->arena, pthread_mutex_t, 1);
    if (!handler->lock) return STITCH__NO_MEMORY(error);
    *handler->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  }
  return STITCH_OK;
}

static stitch_status load(stitch__plugin *plugin, const char *path, stitch_error *error) {
  plugin->path = stitch__arena_string(&plugin->arena, path);
  if (!plugin->path) return STITCH__NO_MEMORY(error);
  STITCH__TRY(stitch__descriptor_read(&plugin->arena, plugin->source.descriptor,
                                      &plugin->descriptor, error));
  return adopt_handlers(plugin, error);
}

stitch_status stitch__plugin_create(stitch__source source, const char *path,
                                    const stitch_allocator *allocator, stitch__plugin **out_plugin,
                                    stitch_error *error) {
  stitch__plugin *plugin = STITCH__NEW(allocator, stitch__plugin, 1);
  if (!plugin && source.close) source.close(source.owner);
  if (!plugin) return STITCH__NO_MEMORY(error);
  atomic_init(&plugin->refs, 1);
  plugin->allocator = *allocator;
  plugin->arena.allocator = &plugin->allocator;
  plugin->source = source;
  stitch_status status = load(plugin, path, error);
  if (status == STITCH_OK)
    *out_plugin = plugin;
  else
    stitch__plugin_release(plugin);
  return status;
}

stitch_status stitch__plugin_open(const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__plugin **out_plugin,
                                  stitch__part *out_part, stitch_error *error) {
  stitch__source source;
  STITCH__TRY(stitch__source_open(path, flags, allocator, &source, out_part, error));
  return stitch__plugin_create(source, path, allocator, out_plugin, error);
}

void stitch__plugin_retain(stitch__plugin *plugin) {
  stitch__ref(&plugin->refs);
}

void stitch__plugin_release(stitch__plugin *plugin) {
  if (!plugin || !stitch__unref(&plugin->refs)) return;
  stitch_allocator allocator = plugin->allocator;
  stitch__arena_free(&plugin->arena);
  if (plugin->source.close) plugin->source.close(plugin->source.owner);
  stitch__free(&allocator, plugin);
}

void stitch__plugin_abandon(stitch__plugin *plugin) {
  if (plugin) atomic_store(&plugin->is_orphan, true);
  stitch__plugin_release(plugin);
}

bool stitch__plugin_is_orphan(const stitch__plugin *plugin) {
  return atomic_load(&plugin->is_orphan);
}

const stitch_plugin *stitch__plugin_descriptor(const stitch__plugin *plugin) {
  return &plugin->descriptor;
}

const char *stitch__plugin_path(const stitch__plugin *plugin) {
  return plugin->path;
}
