/* A program file: what it needs, and how it would run. */
#ifndef TOOLS_INSPECT_PROGRAM_H
#define TOOLS_INSPECT_PROGRAM_H

#include <stitch/stitch.h>

typedef struct program_request {
  const char *path;
  enum { FORM_TEXT, FORM_JSON, FORM_DOT } form;
  bool serial, small_arena;
} program_request;

stitch_status program_show(stitch_registry *registry, const program_request *request,
                           stitch_error *error);

#endif
