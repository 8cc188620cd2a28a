/* What every kind of manifest says: a plugin's version and purpose, and for each of its handlers
 * the name, traits, signature and attributes. A kind adds where the code is, and how to call it. */
#ifndef STITCH_ADAPTERS_MANIFEST_H
#define STITCH_ADAPTERS_MANIFEST_H

#include "adapters/attrs.h"
#include "adapters/signature.h"
#include "base/files.h"

/* The `data` of its descriptor, and the first member of a kind's own struct. */
typedef struct stitch__manifest_handler {
  stitch__signature signature;
  stitch__manifest_attrs attrs;
  const struct stitch__manifest *manifest;
  stitch_handler descriptor; /* without hooks until it is linked */
} stitch__manifest_handler;

/* Likewise for the plugin. */
typedef struct stitch__manifest {
  const char *origin;     /* its path, for messages; set by whoever read it */
  stitch__region *region; /* holds all that was read */
  stitch__manifest_handler **handlers;
  size_t handler_count;
  stitch_plugin descriptor;
} stitch__manifest;

typedef struct stitch__manifest_kind {
  stitch__schema schema;           /* its keys include "version", "doc", "$schema" and "handlers" */
  const char *const *handler_keys; /* all that a handler may have, with "name" first */
  size_t handler_bytes;
  /* These two read the keys that are the kind's own. The scalar attributes of a handler that keeps
   * state cannot be parameters, since that state would outlast a change of them. */
  stitch_status (*read_sections)(stitch__document *document, stitch__manifest *manifest);
  stitch_status (*read_code)(stitch__field entry, stitch__manifest_handler *handler,
                             bool *out_has_state);
} stitch__manifest_kind;

/* Touches no file and runs no code. What it makes lives in `region`, and points to `out_manifest`,
 * which starts the kind's own struct. That must be zeroed. */
stitch_status stitch__manifest_read(const stitch__manifest_kind *kind, stitch__region *region,
                                    const char *text, size_t length, stitch__manifest *out_manifest,
                                    stitch_error *error);
/* The same from a file. */
stitch_status stitch__manifest_load(const stitch__manifest_kind *kind, stitch__region *region,
                                    const char *path, stitch__manifest *out_manifest,
                                    stitch_error *error);

/* For `read_sections`. An absent string leaves the result as it is. A list has a limit. */
stitch_status stitch__manifest_string(stitch__document *document, stitch__region *region,
                                      const char *key, const char **out_string);
stitch_status stitch__manifest_count(stitch__document *document, const char *key,
                                     size_t *out_count);

/* Loads a library that a manifest names, relative to that manifest. `flags` are those of the scan.
 * `out_file` is filled once the file is found, also if it is then refused. */
stitch_status stitch__manifest_open_library(stitch__region *region, const char *manifest_path,
                                            const char *name, uint64_t flags, struct stat *out_file,
                                            void **out_library, stitch_error *error);

/* The `infer` hook of a handler whose signature is not open. */
stitch_status stitch__manifest_infer(const stitch_call *call, stitch_type *out_results,
                                     stitch_error *error);

#endif
