/* Named tensors in one safetensors file, or in the shards that an index lists. */
#ifndef TOOLS_COMMON_CHECKPOINT_H
#define TOOLS_COMMON_CHECKPOINT_H

#include "tools/common/safetensors.h"

typedef struct checkpoint checkpoint;

/* `path` is a safetensors file, an index (*.json), or a folder that holds either. */
stitch_status checkpoint_open(const char *path, checkpoint **out_checkpoint, stitch_error *error);
void checkpoint_close(checkpoint *c);
/* Whether `path` is a folder with no safetensors file and no index. */
bool checkpoint_is_absent_from(const char *path);

/* The names of the tensors: start with NULL, and get NULL after the last. */
const char *checkpoint_next(const checkpoint *c, const char *previous);
/* The file that holds a tensor, or NULL. It lasts as long as the checkpoint. */
const safetensors *checkpoint_find(const checkpoint *c, const char *name);

#endif
