/* Copies and fills. */
#include "work.h"

#include <inttypes.h>

enum { LOWEST_HOST_ADDRESS = 4096 };

static CUresult check_place(struct place *place, uint64_t address, size_t size,
                            CUmemorytype declared) {
  const struct allocation *found = memory_find(address);
  bool on_device = memory_is_device_address(address);
  *place = (struct place){address, declared, found ? found->context : NULL};
  if (declared == CU_MEMORYTYPE_HOST && on_device)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE,
                     "0x%" PRIx64 " is device memory, given as host memory", address);
  bool is_pageable = !found && !on_device && address >= LOWEST_HOST_ADDRESS;
  if (is_pageable && declared == CU_MEMORYTYPE_DEVICE)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE,
                     "0x%" PRIx64 " is host memory, given as device memory", address);
  if (!is_pageable && !memory_find_range(address, size))
    return VIOLATION(CUDA_ERROR_INVALID_VALUE,
                     "%zu bytes at 0x%" PRIx64 " are out of bounds: no live allocation holds them",
                     size, address);
  return CUDA_SUCCESS;
}

static CUresult make_copy(struct work *work, struct place to, struct place from, size_t size) {
  *work = (struct work){.type = CU_GRAPH_NODE_TYPE_MEMCPY, .size = size};
  if (!size) return VIOLATION(CUDA_ERROR_INVALID_VALUE, "the copy is empty");
  TRY(check_place(&work->to, to.address, size, to.declared));
  TRY(check_place(&work->from, from.address, size, from.declared));
  if (to.address - from.address < size || from.address - to.address < size)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE, "source and destination overlap");
  return CUDA_SUCCESS;
}

static bool is_linear_memory(CUmemorytype type) {
  return type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE ||
         type == CU_MEMORYTYPE_UNIFIED;
}

static struct place place_of(CUmemorytype type, const void *host, CUdeviceptr device,
                             size_t offset) {
  return (struct place){(type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device) + offset, type};
}

CUresult work_from_copy(struct work *work, const CUDA_MEMCPY3D *p, CUcontext handle) {
  FIND(context, context, handle, CUDASIM_CONTEXTS);
  REQUIRE(p && p->Height == 1 && p->Depth == 1);
  REQUIRE(is_linear_memory(p->srcMemoryType) && is_linear_memory(p->dstMemoryType));
  REQUIRE(!p->srcY && !p->srcZ && !p->srcLOD && !p->reserved0);
  REQUIRE(!p->dstY && !p->dstZ && !p->dstLOD && !p->reserved1);
  REQUIRE(!p->srcPitch || p->srcPitch >= p->srcXInBytes + p->WidthInBytes);
  REQUIRE(!p->dstPitch || p->dstPitch >= p->dstXInBytes + p->WidthInBytes);
  TRY(make_copy(work, place_of(p->dstMemoryType, p->dstHost, p->dstDevice, p->dstXInBytes),
                place_of(p->srcMemoryType, p->srcHost, p->srcDevice, p->srcXInBytes),
                p->WidthInBytes));
  work->context = context;
  return CUDA_SUCCESS;
}

CUresult work_from_fill(struct work *work, const CUDA_MEMSET_NODE_PARAMS *p, CUcontext handle) {
  FIND(context, context, handle, CUDASIM_CONTEXTS);
  REQUIRE(p && p->height == 1);
  REQUIRE(p->elementSize == 1 || p->elementSize == 2 || p->elementSize == 4);
  REQUIRE(p->width <= DEVICE_MEMORY_BYTES && (uint64_t)p->value >> 8 * p->elementSize == 0);
  if (!p->width) return VIOLATION(CUDA_ERROR_INVALID_VALUE, "the fill is empty");
  if (p->dst % p->elementSize)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE, "0x%llx is misaligned for %u-byte elements", p->dst,
                     p->elementSize);
  *work = (struct work){.type = CU_GRAPH_NODE_TYPE_MEMSET,
                        .context = context,
                        .size = p->width * p->elementSize,
                        .value = p->value,
                        .element_size = p->elementSize};
  TRY(check_place(&work->to, p->dst, work->size, CU_MEMORYTYPE_DEVICE));
  if (memory_is_device_address(p->dst) && work->to.context != context)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE, "0x%llx belongs to another context", p->dst);
  return CUDA_SUCCESS;
}

static unsigned char *reach(const struct place *place, size_t size, struct operation *operation,
                            bool writes) {
  if (!place->context) return (unsigned char *)place->address;
  const struct allocation *found = memory_find_range(place->address, size);
  if (!found) {
    RUIN(operation->context, CUDA_ERROR_ILLEGAL_ADDRESS,
         "0x%" PRIx64 " was freed before the work of %s ran", place->address,
         operation->accessor.call);
    return NULL;
  }
  hazards_note(operation, place->address, place->address + size, writes);
  return found->region.bytes + (place->address - found->region.base);
}

void copy_run(const struct work *work, struct operation *operation) {
  const void *from = work->bytes ? work->bytes : reach(&work->from, work->size, operation, false);
  void *to = from ? reach(&work->to, work->size, operation, true) : NULL;
  if (to) memcpy(to, from, work->size);
}

void fill_run(const struct work *work, struct operation *operation) {
  unsigned char *to = reach(&work->to, work->size, operation, true);
  if (!to) return;
  memcpy(to, &work->value, work->element_size);
  for (size_t done = work->element_size; done < work->size; done *= 2)
    memcpy(to + done, to, done < work->size - done ? done : work->size - done);
}

/* A "synchronous" call makes the host wait only if it reads page-locked memory or writes any host
 * memory. Otherwise it runs at once all the same, so that a race is reported where it does harm. */
static CUresult finish(struct stream *stream, const struct work *work) {
  bool from_page_locked = work->from.context && !memory_is_device_address(work->from.address);
  if (from_page_locked || !memory_is_device_address(work->to.address))
    return queue_wait(&stream->clock, thread.context);
  queue_run(&stream->clock);
  return thread.context->error;
}

enum timing { ASYNCHRONOUS = NEEDS_CONTEXT, SYNCHRONOUS = NEEDS_CONTEXT | UNSAFE_IN_CAPTURE };

static CUresult copy(struct place to, struct place from, size_t size, CUstream handle,
                     enum timing timing) {
  struct stream *stream;
  struct work work;
  TRY(stream_use(handle, &stream));
  if (!size) return CUDA_SUCCESS;
  TRY(make_copy(&work, to, from, size));
  if (!work.from.context && !stream->capture) {
    if (timing == SYNCHRONOUS) TRY(queue_wait(stream_position(stream), thread.context));
    work.bytes = duplicate((const void *)from.address, size);
  }
  stream_submit(stream, &work);
  return timing == SYNCHRONOUS ? finish(stream, &work) : CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned value, unsigned element_size, size_t count,
                     CUstream handle, enum timing timing) {
  struct stream *stream;
  struct work work;
  TRY(stream_use_to_launch(handle, &stream));
  if (!count) return CUDA_SUCCESS;
  CUDA_MEMSET_NODE_PARAMS params = {to, 0, value, element_size, count, 1};
  TRY(work_from_fill(&work, &params, thread.context->object.handle));
  stream_submit(stream, &work);
  return timing == SYNCHRONOUS ? finish(stream, &work) : CUDA_SUCCESS;
}

static struct place host(const void *address) {
  return (struct place){(uintptr_t)address, CU_MEMORYTYPE_HOST};
}

static struct place device(CUdeviceptr address) {
  return (struct place){address, CU_MEMORYTYPE_DEVICE};
}

static struct place unified(CUdeviceptr address) {
  return (struct place){address, CU_MEMORYTYPE_UNIFIED};
}

#define COPY(synchronous, asynchronous, to_type, to_place, from_type, from_place)                  \
  CUresult synchronous(to_type dst, from_type src, size_t ByteCount) {                             \
    ENTER(SYNCHRONOUS);                                                                            \
    return copy(to_place(dst), from_place(src), ByteCount, NULL, SYNCHRONOUS);                     \
  }                                                                                                \
  CUresult asynchronous(to_type dst, from_type src, size_t ByteCount, CUstream hStream) {          \
    ENTER(ASYNCHRONOUS);                                                                           \
    return copy(to_place(dst), from_place(src), ByteCount, hStream, ASYNCHRONOUS);                 \
  }

COPY(cuMemcpy, cuMemcpyAsync, CUdeviceptr, unified, CUdeviceptr, unified)
COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, device, const void *, host)
COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, host, CUdeviceptr, device)
COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, device, CUdeviceptr, device)

#define FILL(synchronous, asynchronous, type)                                                      \
  CUresult synchronous(CUdeviceptr dstDevice, type value, size_t N) {                              \
    ENTER(SYNCHRONOUS);                                                                            \
    return fill(dstDevice, value, sizeof value, N, NULL, SYNCHRONOUS);                             \
  }                                                                                                \
  CUresult asynchronous(CUdeviceptr dstDevice, type value, size_t N, CUstream hStream) {           \
    ENTER(ASYNCHRONOUS);                                                                           \
    return fill(dstDevice, value, sizeof value, N, hStream, ASYNCHRONOUS);                         \
  }

FILL(cuMemsetD8_v2, cuMemsetD8Async, unsigned char)
FILL(cuMemsetD16_v2, cuMemsetD16Async, unsigned short)
FILL(cuMemsetD32_v2, cuMemsetD32Async, unsigned)
