/* A manifest: what a library of XLA handlers does not say of itself. See docs/xla-handlers.md. */
#ifndef STITCH_XLA_MANIFEST_H
#define STITCH_XLA_MANIFEST_H

#include "xla/attrs.h"
#include "xla/signature.h"

enum { STITCH__XLA_CPU, STITCH__XLA_CUDA, STITCH__XLA_PLATFORMS };

/* A handler on one platform. The manifest gives the symbols, and linking fills in the rest. */
typedef struct stitch__xla_stages {
  const char *symbols[XLA_STAGES]; /* all NULL if it has no code for the platform */
  xla_handler *functions[XLA_STAGES];
  int32_t minor; /* of the API that it was built with */
} stitch__xla_stages;

/* The `data` of its descriptor. */
typedef struct stitch__xla_handler {
  stitch__xla_stages platforms[STITCH__XLA_PLATFORMS];
  stitch__xla_signature signature;
  stitch__xla_fields attrs;
  const struct stitch__xla_manifest *manifest;
  stitch_handler descriptor; /* without hooks until it is linked */
} stitch__xla_handler;

/* A type of state. */
typedef struct stitch__xla_type {
  const char *id_symbol, *info_symbol;
  int64_t *id;
  const xla_type_info *info;
} stitch__xla_type;

typedef struct stitch__xla_manifest {
  const char *library; /* NULL if it names none */
  const char *origin;  /* its path, for messages; set by whoever read it */
  const stitch_allocator *allocator;
  stitch__xla_handler *handlers;
  stitch__xla_type *types;
  size_t handler_count, type_count;
  stitch_plugin descriptor;
} stitch__xla_manifest;

extern const stitch__schema stitch__xla_schema;
extern const char *const stitch__xla_platform_names[STITCH__XLA_PLATFORMS];

/* Touches no file and runs no code. What it makes lives in `arena`, and points to `out_manifest`.
 */
stitch_status stitch__xla_manifest_read(stitch__arena *arena, const char *text, size_t length,
                                        stitch__xla_manifest *out_manifest, stitch_error *error);

#endif
