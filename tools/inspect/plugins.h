/* What a scan found. */
#ifndef TOOLS_INSPECT_PLUGINS_H
#define TOOLS_INSPECT_PLUGINS_H

#include "tools/inspect/json.h"
#include "tools/inspect/page.h"

typedef struct listing {
  const stitch_registry *registry;
  const stitch_file *only; /* NULL for every file */
} listing;

void plugins_print(page *p, const listing *list);
/* Writes the members of a report. */
void plugins_write(stitch__writer *out, const listing *list);

#endif
