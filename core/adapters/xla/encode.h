/* From the attributes of a call to those of a call frame. */
#ifndef STITCH_ADAPTERS_XLA_ENCODE_H
#define STITCH_ADAPTERS_XLA_ENCODE_H

#include "adapters/attrs.h"
#include "adapters/xla/abi.h"

/* `values` has one for each of `declared`, in their order. They are copied into `region`. */
stitch_status stitch__xla_attrs_encode(stitch__region *region,
                                       const stitch__manifest_attrs *declared,
                                       const stitch_attr *values, xla_attrs *out_attrs,
                                       stitch_error *error);
/* Gives the scalars among encoded attributes new values. */
stitch_status stitch__xla_attrs_refresh(const stitch__manifest_attrs *declared,
                                        const stitch_attr *values, xla_attrs *attrs,
                                        stitch_error *error);

#endif
