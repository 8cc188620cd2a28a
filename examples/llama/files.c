#include "files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/json_file.h"
#include "tools/common/status.h"

#define WHOLE "model.safetensors"
#define INDEX "model.safetensors.index.json"

llama_path llama_path_of(const char *folder, const char *name) {
  llama_path path;
  snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
  return path;
}

bool llama_has_file(const char *folder, const char *name) {
  return access(llama_path_of(folder, name).text, F_OK) == 0;
}

stitch_status llama_read_json(const char *folder, const char *name, json_t **out_json,
                              stitch_error *error) {
  return json_file_read(llama_path_of(folder, name).text, JSON_ALLOW_NUL, out_json, error);
}

/* Makes the files of an index the keys of `names`. */
static stitch_status list_shards(const json_t *index, json_t *names, stitch_error *error) {
  json_t *map = json_object_get(index, "weight_map"), *file;
  const char *tensor;
  json_object_foreach(map, tensor, file) {
    const char *name = json_string_value(file);
    if (!name || strchr(name, '/'))
      return FAILURE(error, STITCH_INVALID_ARGUMENT,
                     INDEX ": expected the name of a file in the same folder for '%s'", tensor);
    if (json_object_set(names, name, file)) return OUT_OF_MEMORY(error);
  }
  if (json_object_size(names)) return STITCH_OK;
  return FAILURE(error, STITCH_INVALID_ARGUMENT, INDEX ": expected tensors in 'weight_map'");
}

static stitch_status add_shard(llama_checkpoint *checkpoint, const char *folder, const char *name,
                               stitch_error *error) {
  safetensors **shards = reallocarray(checkpoint->shards, checkpoint->count + 1, sizeof *shards);
  if (!shards) return OUT_OF_MEMORY(error);
  checkpoint->shards = shards;
  RETURN_IF_FAILED(
      safetensors_open(llama_path_of(folder, name).text, &shards[checkpoint->count], error));
  checkpoint->count++;
  return STITCH_OK;
}

stitch_status llama_checkpoint_open(llama_checkpoint *checkpoint, const char *folder,
                                    stitch_error *error) {
  *checkpoint = (llama_checkpoint){0};
  if (llama_has_file(folder, WHOLE) || !llama_has_file(folder, INDEX))
    return add_shard(checkpoint, folder, WHOLE, error);
  json_t *index;
  RETURN_IF_FAILED(llama_read_json(folder, INDEX, &index, error));
  json_t *names = json_object();
  stitch_status status = list_shards(index, names, error);
  for (void *at = json_object_iter(names); at && !status; at = json_object_iter_next(names, at))
    status = add_shard(checkpoint, folder, json_object_iter_key(at), error);
  json_decref(names);
  json_decref(index);
  return status;
}

void llama_checkpoint_close(llama_checkpoint *checkpoint) {
  for (size_t i = 0; i < checkpoint->count; i++)
    safetensors_close(checkpoint->shards[i]);
  free(checkpoint->shards);
  *checkpoint = (llama_checkpoint){0};
}

stitch_status llama_checkpoint_get(const llama_checkpoint *checkpoint, const char *name,
                                   host_tensor *out_tensor, stitch_error *error) {
  for (size_t i = 0; i < checkpoint->count; i++)
    if (safetensors_has(checkpoint->shards[i], name))
      return safetensors_get(checkpoint->shards[i], name, out_tensor, error);
  return FAILURE(error, STITCH_NOT_FOUND, "the weights lack '%s', which config.json calls for",
                 name);
}
