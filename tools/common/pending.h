/* Saves that have begun, whose temporary files go when a signal, such as that of Ctrl-C, ends the
 * process. Call these functions from one thread only. */
#ifndef TOOLS_COMMON_PENDING_H
#define TOOLS_COMMON_PENDING_H

#include "base/save.h"

typedef struct pending_save {
  struct pending_save *next, **link;
  stitch__save save;
} pending_save;

/* Returns a descriptor to write to, or -1 with errno. */
int pending_save_open(const char *path, pending_save **out_pending);
/* Discards the save unless it was committed. It does nothing to NULL. */
void pending_save_free(pending_save *pending);

#endif
