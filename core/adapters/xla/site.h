/* The hooks of a descriptor that stands for an XLA handler. Their `data` is its
 * stitch__xla_handler, and their device state a stitch__xla_device. */
#ifndef STITCH_ADAPTERS_XLA_SITE_H
#define STITCH_ADAPTERS_XLA_SITE_H

#include "base/base.h"

extern const stitch_impl stitch__xla_impl, stitch__xla_capturable_impl;

#endif
