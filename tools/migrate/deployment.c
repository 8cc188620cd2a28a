#include "tools/migrate/deployment.h"
#include "tools/common/json_file.h"
#include "tools/common/status.h"

#include <string.h>

/* 0 unless the member is a version. */
static uint32_t version_at(const stitch__json *handler, const char *key) {
  int64_t version = 0;
  stitch__json_whole_number(stitch__json_member(handler, key), 1, UINT32_MAX, &version);
  return (uint32_t)version;
}

static stitch_status add_handlers(deployment *there, const stitch__json *plugin,
                                  stitch_error *error) {
  const stitch__json *handlers = stitch__json_member(plugin, "handlers");
  for (size_t i = 0; i < stitch__json_item_count(handlers); i++) {
    const stitch__json *handler = stitch__json_item(handlers, i);
    const char *name = stitch__json_string(stitch__json_member(handler, "name"));
    if (!name || !version_at(handler, "version"))
      return FAILURE(error, STITCH_INVALID_ARGUMENT, "a handler lacks its name or its version");
    if (!stitch__names_add(&there->index, &stitch__default_allocator, name,
                           (uint32_t)there->handlers.count) ||
        !STITCH__PUSH(&stitch__default_allocator, &there->handlers, handler))
      return OUT_OF_MEMORY(error);
  }
  return STITCH_OK;
}

static stitch_status add_plugins(deployment *there, const stitch__json *json, stitch_error *error) {
  const stitch__json *plugins = stitch__json_member(json, "plugins");
  if (version_at(json, "stitch_inspect") != 1 || !stitch__json_is_list(plugins))
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "expected the list of plugins that `ffi-inspect --json` prints");
  for (size_t i = 0; i < stitch__json_item_count(plugins); i++)
    RETURN_IF_FAILED(add_handlers(there, stitch__json_item(plugins, i), error));
  return STITCH_OK;
}

stitch_status deployment_read(deployment *there, const char *path, stitch_error *error) {
  *there = (deployment){path};
  RETURN_IF_FAILED_IN(json_file_read(strcmp(path, "-") ? path : "/dev/stdin",
                                     STITCH__JSON_UNIQUE_KEYS, &there->json, error),
                      error, "--for takes what `ffi-inspect --json` prints");
  RETURN_IF_FAILED_IN(add_plugins(there, there->json, error), error, "%s", path);
  return STITCH_OK;
}

void deployment_free(deployment *there) {
  stitch__json_free(there->json);
  stitch__names_free(&there->index, &stitch__default_allocator);
  stitch__free(&stitch__default_allocator, there->handlers.items);
}

static const stitch__json *find_handler(const deployment *there, const char *name) {
  uint32_t index = stitch__names_find(&there->index, name);
  return index == STITCH__NONE ? NULL : there->handlers.items[index];
}

uint32_t deployment_version(const deployment *there, const char *handler) {
  return version_at(find_handler(there, handler), "version");
}

stitch_status deployment_check(const deployment *there, const char *handler, uint32_t version,
                               stitch_error *error) {
  uint32_t newest = deployment_version(there, handler);
  uint32_t oldest = version_at(find_handler(there, handler), "oldest_version");
  if (!newest)
    return FAILURE(error, STITCH_NOT_FOUND, "the deployment %s has no handler %s", there->path,
                   handler);
  if (version >= oldest && version <= newest) return STITCH_OK;
  return FAILURE(
      error, STITCH_INCOMPATIBLE,
      "the deployment %s reads versions %u to %u of %s, but the plugins at hand can only "
      "write version %u",
      there->path, oldest ? oldest : 1, newest, handler, version);
}
