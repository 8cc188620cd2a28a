/* Lists of string pairs. They never change once made, so values and calls share them. */
#ifndef STITCH_PROGRAM_METADATA_H
#define STITCH_PROGRAM_METADATA_H

#include "program/program.h"

#define STITCH__LANE_KEY "stitch.lane"
#define STITCH__PRIORITY_KEY "stitch.priority"

extern const stitch_pair stitch__no_metadata[1];

/* NULL if the key is absent. */
const char *stitch__metadata_get(const stitch_pair *metadata, const char *key);
int32_t stitch__metadata_priority(const stitch_pair *metadata);

/* `base` with the changes applied. Only the changes are checked and copied. */
stitch_status stitch__metadata_merge(stitch_program *program, const stitch_pair *base,
                                     const stitch_pair *changes, const stitch_pair **out_merged,
                                     stitch_error *error);
/* The pairs of the scopes that are open. */
const stitch_pair *stitch__scope_metadata(const stitch_program *program);

/* Writes " {key=value, ...}", or "" for none, cut short to fit. */
void stitch__metadata_text(const stitch_pair *metadata, char *text, size_t capacity);

#endif
