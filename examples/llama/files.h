/* The files of a model's folder. */
#ifndef LLAMA_FILES_H
#define LLAMA_FILES_H

#include <jansson.h>
#include <limits.h>

#include "tools/common/safetensors.h"

typedef struct llama_path {
  char text[PATH_MAX + NAME_MAX + 2];
} llama_path;

/* Returned by value, and cut to a length that the system refuses if it does not fit. */
llama_path llama_path_of(const char *folder, const char *name);
bool llama_has_file(const char *folder, const char *name);
stitch_status llama_read_json(const char *folder, const char *name, json_t **out_json,
                              stitch_error *error);

/* model.safetensors, or the shards that model.safetensors.index.json names, mapped. */
typedef struct llama_checkpoint {
  safetensors **shards;
  size_t count;
} llama_checkpoint;

/* Whatever the result, close it. */
stitch_status llama_checkpoint_open(llama_checkpoint *checkpoint, const char *folder,
                                    stitch_error *error);
void llama_checkpoint_close(llama_checkpoint *checkpoint);
stitch_status llama_checkpoint_get(const llama_checkpoint *checkpoint, const char *name,
                                   host_tensor *out_tensor, stitch_error *error);

#endif
