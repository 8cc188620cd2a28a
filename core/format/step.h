/* One step of a migration: what a plugin's hook may do to a call. */
#ifndef STITCH_FORMAT_STEP_H
#define STITCH_FORMAT_STEP_H

#include "base/region.h"
#include "registry/registry.h"

/* Operands or results. The numbers are the caller's own; STITCH__NONE is one that is left out. */
typedef struct stitch__positions {
  const uint32_t *items;
  size_t count;
} stitch__positions;

/* The part of a call that a migration can change. Its lists are replaced and never edited. */
typedef struct stitch__saved_call {
  const char *handler;
  uint32_t version;
  stitch__positions operands, results;
  const stitch_attr *attrs;
  size_t attr_count;
} stitch__saved_call;

/* Drops those at the end that are left out, so that a call has one form. */
stitch__positions stitch__trim_positions(const uint32_t *items, size_t count);

/* Runs the hook that takes the call one version up or down. The hook must exist. */
stitch_status stitch__run_step(const stitch__handler *handler, bool is_upgrade,
                               stitch__saved_call *call, stitch__region *region,
                               bool *out_handed_over, stitch_error *error);

#endif
