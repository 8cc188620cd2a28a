#include "tools/migrate/deployment.h"
#include "tools/common/json_file.h"
#include "tools/common/status.h"

#include <string.h>

/* 0 unless the member is a version. */
static uint32_t version_at(const json_t *handler, const char *key) {
  int64_t version = 0;
  json_whole_number(json_object_get(handler, key), 1, UINT32_MAX, &version);
  return (uint32_t)version;
}

static stitch_status add_handlers(deployment *there, const json_t *plugin, stitch_error *error) {
  size_t i;
  json_t *handler;
  json_array_foreach(json_object_get(plugin, "handlers"), i, handler) {
    const char *name = json_string_value(json_object_get(handler, "name"));
    if (!name || !version_at(handler, "version"))
      return FAILURE(error, STITCH_INVALID_ARGUMENT, "a handler lacks its name or its version");
    if (json_object_set(there->handlers, name, handler) != 0) return OUT_OF_MEMORY(error);
  }
  return STITCH_OK;
}

static stitch_status add_plugins(deployment *there, const json_t *json, stitch_error *error) {
  const json_t *plugins = json_object_get(json, "plugins");
  if (version_at(json, "stitch_inspect") != 1 || !json_is_array(plugins))
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "expected the list of plugins that `ffi-inspect --json` prints");
  there->handlers = json_object();
  if (!there->handlers) return OUT_OF_MEMORY(error);
  for (size_t i = 0; i < json_array_size(plugins); i++)
    RETURN_IF_FAILED(add_handlers(there, json_array_get(plugins, i), error));
  return STITCH_OK;
}

stitch_status deployment_read(deployment *there, const char *path, stitch_error *error) {
  *there = (deployment){path};
  json_t *json;
  RETURN_IF_FAILED_IN(
      json_file_read(strcmp(path, "-") ? path : "/dev/stdin", JSON_REJECT_DUPLICATES, &json, error),
      error, "--for takes what `ffi-inspect --json` prints");
  stitch_status status = add_plugins(there, json, error);
  json_decref(json);
  if (status != STITCH_OK) error_prefix(error, "%s", path);
  return status;
}

void deployment_free(deployment *there) {
  json_decref(there->handlers);
}

uint32_t deployment_version(const deployment *there, const char *handler) {
  return version_at(json_object_get(there->handlers, handler), "version");
}

stitch_status deployment_check(const deployment *there, const char *handler, uint32_t version,
                               stitch_error *error) {
  uint32_t newest = deployment_version(there, handler);
  uint32_t oldest = version_at(json_object_get(there->handlers, handler), "oldest_version");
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
