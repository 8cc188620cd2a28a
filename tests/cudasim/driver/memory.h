/* Device memory and page-locked host memory. */
#ifndef CUDASIM_MEMORY_H
#define CUDASIM_MEMORY_H

#include "context.h"
#include "tests/cudasim/ptx/ptx.h"

struct allocation {
  struct ptx_region region;
  struct context *context;
  uint64_t id;
  bool is_internal;
  bool is_mapped; /* page-locked memory whose device pointer may be asked for */
  void *spans;    /* a search tree, for hazards.c */
  LIST_ENTRY(allocation) siblings;
};

struct allocation *memory_find(uint64_t address);
/* Whether the address is one that a device allocation has, had or could have. */
bool memory_is_device_address(uint64_t address);
/* The allocation that holds the whole range, if there is one. */
struct allocation *memory_find_range(uint64_t address, uint64_t size);

/* Device memory for the driver's own use. */
struct allocation *memory_place(struct context *context, const void *bytes, size_t size);
void memory_destroy(struct allocation *allocation);
void memory_destroy_all(struct context *context);

void hazards_forget(struct allocation *allocation);

#endif
