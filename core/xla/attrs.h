/* Attributes. Stitch has one integer and one float type, and XLA's handlers insist on their exact
 * width, so the manifest gives that and this converts. */
#ifndef STITCH_XLA_ATTRS_H
#define STITCH_XLA_ATTRS_H

#include "base/json/node.h"
#include "xla/abi.h"

/* The attributes of a handler or the members of a dictionary, sorted by name. */
typedef struct stitch__xla_fields {
  struct stitch__xla_field *items;
  size_t count;
} stitch__xla_fields;

typedef struct stitch__xla_field {
  stitch_attr_spec spec;
  stitch_dtype dtype; /* of a scalar, or of an array's items */
  stitch__xla_fields members;
} stitch__xla_field;

/* Also sets the descriptor's `attrs`, whose scalars get `scalar_flags`. */
stitch_status stitch__xla_attrs_read(stitch__node node, uint64_t scalar_flags,
                                     stitch__xla_fields *out_fields, stitch_handler *descriptor);

/* `values` has one for each field, in their order. They are copied into `arena`. */
stitch_status stitch__xla_attrs_encode(stitch__arena *arena, const stitch__xla_fields *fields,
                                       const stitch_attr *values, xla_attrs *out_attrs,
                                       stitch_error *error);
/* Gives the scalars among encoded attributes new values. */
stitch_status stitch__xla_attrs_refresh(const stitch__xla_fields *fields, const stitch_attr *values,
                                        xla_attrs *attrs, stitch_error *error);

#endif
