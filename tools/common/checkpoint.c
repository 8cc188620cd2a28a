#include "tools/common/checkpoint.h"
#include "base/names.h"
#include "tools/common/json_file.h"
#include "tools/common/status.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct checkpoint {
  safetensors **shards;
  size_t count;
  stitch__json *index;
  const stitch__json *weight_map; /* the name of each tensor's shard; NULL if there is no index */
  stitch__names shard_numbers;    /* by name, the place in `shards` */
};

/* ---- Finding one in a folder ----------------------------------------------------------------- */

/* The first of these that a folder has is its checkpoint. */
static const char *const patterns[] = {"model.safetensors", "model.safetensors.index.json",
                                       "*.safetensors.index.json", "*.safetensors"};
enum { NO_MATCH = sizeof patterns / sizeof *patterns };

typedef struct choice {
  size_t pattern;
  char name[NAME_MAX + 1], rival[NAME_MAX + 1]; /* a second match of the same pattern, or "" */
} choice;

/* False if `path` is no folder that can be listed. */
static bool choose_in_folder(const char *path, choice *out_choice) {
  *out_choice = (choice){NO_MATCH};
  DIR *folder = opendir(path);
  if (!folder) return false;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    size_t i = 0;
    while (i < NO_MATCH && fnmatch(patterns[i], entry->d_name, FNM_PERIOD | FNM_CASEFOLD) != 0)
      i++;
    if (i == NO_MATCH || i > out_choice->pattern) continue;
    if (i < out_choice->pattern) *out_choice = (choice){i};
    stpcpy(*out_choice->name ? out_choice->rival : out_choice->name, entry->d_name);
  }
  closedir(folder);
  return true;
}

bool checkpoint_is_absent_from(const char *path) {
  choice found;
  return choose_in_folder(path, &found) && found.pattern == NO_MATCH;
}

/* ---- Opening --------------------------------------------------------------------------------- */

static stitch_status add_shard(checkpoint *c, const char *path, stitch_error *error) {
  safetensors **shards = reallocarray(c->shards, c->count + 1, sizeof *shards);
  if (!shards) return OUT_OF_MEMORY(error);
  c->shards = shards;
  RETURN_IF_FAILED(safetensors_open(path, &shards[c->count], error));
  c->count++;
  return STITCH_OK;
}

/* Beside the index as it was named, which in a download cache is a link into another folder. */
static stitch_status add_listed_shard(checkpoint *c, const char *index_path, const char *name,
                                      stitch_error *error) {
  const char *slash = strrchr(index_path, '/');
  char *path;
  if (!stitch__names_add(&c->shard_numbers, &stitch__default_allocator, name, (uint32_t)c->count) ||
      asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - index_path) : 0, index_path, name) < 0)
    return OUT_OF_MEMORY(error);
  stitch_status status = add_shard(c, path, error);
  free(path);
  return status;
}

static stitch_status add_listed_tensor(checkpoint *c, const char *index_path, const char *tensor,
                                       const char *shard, stitch_error *error) {
  if (!shard || !*shard || strchr(shard, '/'))
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "expected the name of a file in the same folder for \"%s\"", tensor);
  if (stitch__names_find(&c->shard_numbers, shard) == STITCH__NONE)
    RETURN_IF_FAILED(add_listed_shard(c, index_path, shard, error));
  if (safetensors_has(checkpoint_find(c, tensor), tensor)) return STITCH_OK;
  return FAILURE(error, STITCH_NOT_FOUND, "%s lacks \"%s\", which the index puts there", shard,
                 tensor);
}

static stitch_status open_shards(checkpoint *c, const char *index_path, stitch_error *error) {
  if (!stitch__json_member_count(c->weight_map))
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "expected an index of shards, with tensors in its \"weight_map\"");
  STITCH__JSON_FOR_EACH_KEY(tensor, c->weight_map) {
    const char *shard = stitch__json_string(stitch__json_member(c->weight_map, tensor));
    RETURN_IF_FAILED(add_listed_tensor(c, index_path, tensor, shard, error));
  }
  /* A save that overtook us would leave us with some old shards and some new. */
  for (size_t i = 0; i < c->count; i++)
    RETURN_IF_FAILED(safetensors_check_current(c->shards[i], error));
  return STITCH_OK;
}

static stitch_status open_file(checkpoint *c, const char *path, stitch_error *error) {
  if (fnmatch("*.json", path, FNM_CASEFOLD) != 0) return add_shard(c, path, error);
  RETURN_IF_FAILED(json_file_read(path, STITCH__JSON_UNIQUE_KEYS, &c->index, error));
  c->weight_map = stitch__json_member(c->index, "weight_map");
  RETURN_IF_FAILED_IN(open_shards(c, path, error), error, "%s", path);
  return STITCH_OK;
}

static stitch_status open_path(checkpoint *c, const char *path, stitch_error *error) {
  choice found;
  if (!choose_in_folder(path, &found)) return open_file(c, path, error);
  const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
  if (found.pattern == NO_MATCH)
    return FAILURE(
        error, STITCH_NOT_FOUND,
        "there is no %s%smodel.safetensors, and no other safetensors file or index there", path,
        slash);
  if (*found.rival)
    return FAILURE(error, STITCH_INVALID_ARGUMENT,
                   "%s has both %s and %s, and no model.safetensors.index.json to choose by; name "
                   "the files themselves",
                   path, found.name, found.rival);
  char *inner;
  if (asprintf(&inner, "%s%s%s", path, slash, found.name) < 0) return OUT_OF_MEMORY(error);
  stitch_status status = open_file(c, inner, error);
  free(inner);
  return status;
}

stitch_status checkpoint_open(const char *path, checkpoint **out_checkpoint, stitch_error *error) {
  checkpoint *c = calloc(1, sizeof *c);
  stitch_status status = c ? open_path(c, path, error) : OUT_OF_MEMORY(error);
  *out_checkpoint = status == STITCH_OK ? c : NULL;
  if (status != STITCH_OK) checkpoint_close(c);
  return status;
}

void checkpoint_close(checkpoint *c) {
  if (!c) return;
  for (size_t i = 0; i < c->count; i++)
    safetensors_close(c->shards[i]);
  free(c->shards);
  stitch__json_free(c->index);
  stitch__names_free(&c->shard_numbers, &stitch__default_allocator);
  free(c);
}

/* ---- Looking up ------------------------------------------------------------------------------ */

const char *checkpoint_next(const checkpoint *c, const char *previous) {
  return c->weight_map ? stitch__json_next_key(c->weight_map, previous)
                       : safetensors_next(c->shards[0], previous);
}

const safetensors *checkpoint_find(const checkpoint *c, const char *name) {
  if (!c->weight_map) return safetensors_has(c->shards[0], name) ? c->shards[0] : NULL;
  const char *shard = stitch__json_string(stitch__json_member(c->weight_map, name));
  return shard ? c->shards[stitch__names_find(&c->shard_numbers, shard)] : NULL;
}
