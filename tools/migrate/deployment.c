#include "tools/migrate/deployment.h"
#include "tools/common/in_file.h"
#include "tools/common/status.h"

#include <string.h>

#define EXPECTED "expected the list of plugins that `ffi-inspect --json` prints"

/* 0 unless the member is a version. */
static uint32_t version_at(const json_t *handler, const char *key) {
  json_int_t version = json_integer_value(json_object_get(handler, key));
  return version > 0 && version <= UINT32_MAX ? (uint32_t)version : 0;
}

static stitch_status parse(const in_file *file, json_t **out_json, stitch_error *error) {
  size_t mark = file->length >= 3 && !memcmp(file->bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
  json_error_t failure;
  *out_json = json_loadb(file->length ? (const char *)file->bytes + mark : "", file->length - mark,
                         JSON_REJECT_DUPLICATES, &failure);
  if (*out_json) return STITCH_OK;
  return FAILURE(error, STITCH_INVALID_ARGUMENT, "line %d, column %d: %s; " EXPECTED, failure.line,
                 failure.column, failure.text);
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
    return FAILURE(error, STITCH_INVALID_ARGUMENT, EXPECTED);
  there->handlers = json_object();
  if (!there->handlers) return OUT_OF_MEMORY(error);
  for (size_t i = 0; i < json_array_size(plugins); i++)
    RETURN_IF_FAILED(add_handlers(there, json_array_get(plugins, i), error));
  return STITCH_OK;
}

stitch_status deployment_read(deployment *there, const char *path, stitch_error *error) {
  *there = (deployment){path};
  json_t *json = NULL;
  in_file file;
  RETURN_IF_FAILED(in_file_open(&file, strcmp(path, "-") ? path : "/dev/stdin", error));
  stitch_status status = parse(&file, &json, error);
  in_file_close(&file);
  if (status == STITCH_OK) status = add_plugins(there, json, error);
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
