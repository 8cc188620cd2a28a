/* The handlers of another machine, from what `ffi-inspect --json` printed there. */
#ifndef TOOLS_MIGRATE_DEPLOYMENT_H
#define TOOLS_MIGRATE_DEPLOYMENT_H

#include "base/names.h"
#include "json/value.h"

typedef struct deployment {
  const char *path;
  stitch__json *json;
  STITCH__VECTOR(const stitch__json *) handlers; /* each one's description */
  stitch__names index;                           /* of those, by name */
} deployment;

/* Whatever the result, deployment_free releases it. "-" is standard input. */
stitch_status deployment_read(deployment *there, const char *path, stitch_error *error);
void deployment_free(deployment *there);

/* 0 if it lacks the handler. */
uint32_t deployment_version(const deployment *there, const char *handler);
/* Fails unless it can read a call of that version. */
stitch_status deployment_check(const deployment *there, const char *handler, uint32_t version,
                               stitch_error *error);

#endif
