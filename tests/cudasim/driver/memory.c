#include "memory.h"

#include <inttypes.h>
#include <search.h>

/* Device addresses lie above those of any process, so the host faults on them. None is used
 * twice, they are far apart, and they have no more alignment than a driver gives. */
#define FIRST_DEVICE_ADDRESS (UINT64_C(1) << 48)
enum { ALIGNMENT = 256, GAP = 1 << 20 };

/* Fresh memory holds NaNs, except in the tail of a huge allocation, whose pages stay untouched. */
enum { MOST_POISONED_BYTES = 64 << 20 };

static void *allocations;
static uint64_t used_bytes[MAX_DEVICES];

static int by_address(const void *left, const void *right) {
  const struct ptx_region *a = left, *b = right;
  return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

struct allocation *memory_find(uint64_t address) {
  struct allocation **found = tfind(&(struct ptx_region){address, 1}, &allocations, by_address);
  return found ? *found : NULL;
}

bool memory_is_device_address(uint64_t address) {
  return address >= FIRST_DEVICE_ADDRESS;
}

struct allocation *memory_find_range(uint64_t address, uint64_t size) {
  struct allocation *found = memory_find(address);
  return found && size <= found->region.base + found->region.size - address ? found : NULL;
}

static struct allocation *create(struct context *context, size_t size, bool on_host) {
  static uint64_t next_address = FIRST_DEVICE_ADDRESS, next_id;
  void *bytes;
  if (size > DEVICE_MEMORY_BYTES - (on_host ? 0 : used_bytes[context->device])) return NULL;
  if (posix_memalign(&bytes, on_host ? ALIGNMENT : sizeof(uint64_t), size)) return NULL;
  memset(bytes, 0xff, size < MOST_POISONED_BYTES ? size : MOST_POISONED_BYTES);
  struct allocation *allocation = zeroed(1, sizeof *allocation);
  *allocation = (struct allocation){{(uintptr_t)bytes, size, bytes, on_host}, context, ++next_id};
  if (!on_host) {
    allocation->region.base = next_address + ALIGNMENT;
    next_address += round_up(size, GAP) + GAP;
    used_bytes[context->device] += size;
  }
  must(tsearch(allocation, &allocations, by_address));
  LIST_INSERT_HEAD(&context->allocations, allocation, siblings);
  return allocation;
}

struct allocation *memory_place(struct context *context, const void *bytes, size_t size) {
  struct allocation *allocation = must(create(context, size ? size : 1, false));
  allocation->is_internal = true;
  if (size) memcpy(allocation->region.bytes, bytes, size);
  return allocation;
}

void memory_destroy(struct allocation *allocation) {
  tdelete(allocation, &allocations, by_address);
  LIST_REMOVE(allocation, siblings);
  if (!allocation->region.on_host)
    used_bytes[allocation->context->device] -= allocation->region.size;
  hazards_forget(allocation);
  free(allocation->region.bytes);
  free(allocation);
}

void memory_destroy_all(struct context *context) {
  for (struct allocation *next, *one = LIST_FIRST(&context->allocations); one; one = next) {
    next = LIST_NEXT(one, siblings);
    memory_destroy(one);
  }
}

static CUresult allocate(void *address, size_t size, bool on_host, bool is_mapped) {
  REQUIRE(address && size > 0);
  struct allocation *allocation = create(thread.context, size, on_host);
  if (!allocation) return REFUSAL(CUDA_ERROR_OUT_OF_MEMORY, "no room for %zu bytes", size);
  allocation->is_mapped = is_mapped;
  live_objects[CUDASIM_ALLOCATIONS]++;
  memcpy(address, &allocation->region.base, sizeof allocation->region.base);
  return CUDA_SUCCESS;
}

/* Freeing only "may" wait for pending work, so it does not, and such work faults later. */
static CUresult release(uint64_t address, bool on_host) {
  struct allocation *found = memory_find(address);
  if (!found || found->region.base != address || found->region.on_host != on_host ||
      found->is_internal)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE,
                     "0x%" PRIx64 " is not the start of a live %s allocation", address,
                     on_host ? "page-locked" : "device");
  memory_destroy(found);
  live_objects[CUDASIM_ALLOCATIONS]--;
  return thread.late_error;
}

CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE);
  return allocate(dptr, bytesize, false, false);
}

CUresult cuMemFree_v2(CUdeviceptr dptr) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE | FAILS_LATE);
  return release(dptr, false);
}

CUresult cuMemAllocHost_v2(void **pp, size_t bytesize) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE);
  return allocate((void *)pp, bytesize, true, false);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE);
  REQUIRE(!(Flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)));
  return allocate((void *)pp, bytesize, true, Flags & CU_MEMHOSTALLOC_DEVICEMAP);
}

CUresult cuMemFreeHost(void *p) {
  ENTER(NEEDS_CONTEXT | UNSAFE_IN_CAPTURE | FAILS_LATE);
  return release((uintptr_t)p, true);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pdptr, void *p, unsigned Flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(pdptr && Flags == 0);
  const struct allocation *found = memory_find((uintptr_t)p);
  if (!found || !found->region.on_host)
    return REFUSAL(CUDA_ERROR_INVALID_VALUE, "%p is not page-locked", p);
  if (!found->is_mapped)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE, "%p was allocated without the DEVICEMAP flag", p);
  *pdptr = (uintptr_t)p;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(free && total);
  *total = DEVICE_MEMORY_BYTES;
  *free = DEVICE_MEMORY_BYTES - used_bytes[thread.context->device];
  return CUDA_SUCCESS;
}

#define ANSWER(type, value) (*(type *)data = found ? (value) : 0, CUDA_SUCCESS)

/* Every attribute of an unknown pointer is zero. */
static CUresult describe(void *data, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const struct allocation *found = memory_find(pointer);
  bool on_host = found && found->region.on_host;
  REQUIRE(data);
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_CONTEXT: return ANSWER(CUcontext, found->context->object.handle);
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    return ANSWER(unsigned, on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return ANSWER(CUdeviceptr, pointer);
  case CU_POINTER_ATTRIBUTE_HOST_POINTER: return ANSWER(uintptr_t, on_host ? pointer : 0);
  case CU_POINTER_ATTRIBUTE_BUFFER_ID: return ANSWER(unsigned long long, found->id);
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: return ANSWER(unsigned, false);
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return ANSWER(int, found->context->device);
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return ANSWER(CUdeviceptr, found->region.base);
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return ANSWER(size_t, found->region.size);
  default: return VIOLATION(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks attribute %d", attribute);
  }
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  ENTER(NEEDS_INIT);
  const struct allocation *found = memory_find(ptr);
  if (!found || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && !found->region.on_host))
    return REFUSAL(CUDA_ERROR_INVALID_VALUE, "0x%llx has no attribute %d", ptr, attribute);
  return describe(data, attribute, ptr);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr) {
  ENTER(NEEDS_INIT);
  REQUIRE(numAttributes && attributes && data);
  for (unsigned i = 0; i < numAttributes; i++)
    TRY(describe(data[i], attributes[i], ptr));
  return CUDA_SUCCESS;
}
