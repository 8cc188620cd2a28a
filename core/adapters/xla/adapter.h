/* From XLA FFI handlers and their manifest to an ordinary descriptor. */
#ifndef STITCH_ADAPTERS_XLA_ADAPTER_H
#define STITCH_ADAPTERS_XLA_ADAPTER_H

#include "base/files.h"

typedef struct stitch__xla_adapter stitch__xla_adapter;

/* Loads the library that a manifest names. `flags` are those of the scan. `out_library` is filled
 * once that file is found, also if the manifest is then refused. */
stitch_status stitch__xla_open_file(const stitch__located *manifest, uint64_t flags,
                                    const stitch_allocator *allocator, struct stat *out_library,
                                    stitch__xla_adapter **out_adapter, stitch_error *error);
/* For handlers that are in the process already. */
stitch_status stitch__xla_open_linked(const stitch_xla_library *library,
                                      const stitch_allocator *allocator,
                                      stitch__xla_adapter **out_adapter, stitch_error *error);

/* Not yet checked as a descriptor. It lives until the adapter is closed. */
const stitch_plugin *stitch__xla_descriptor(const stitch__xla_adapter *adapter);
void stitch__xla_close(void *adapter);

#endif
