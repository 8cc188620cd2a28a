/* One handler of a registry, in full. */
#ifndef TOOLS_INSPECT_HANDLER_H
#define TOOLS_INSPECT_HANDLER_H

#include "tools/inspect/json.h"
#include "tools/inspect/page.h"

void handler_print(page *p, const stitch_handler *handler);
void handler_write(stitch__writer *out, const char *key, const stitch_handler *handler);

/* Adds a cell such as "record, update", or "-" for NULL. */
void handler_add_hooks(page *p, const stitch_impl *impl);

#endif
