/* The devices: small cards of the chosen compute capability. */
#include "context.h"

int device_opt_in_shared_bytes(void) {
  return (settings.capability >= 90 ? 227 : settings.capability == 80 ? 163 : 99) << 10;
}

bool device_has_clusters(void) {
  return settings.capability >= 90;
}

CUresult device_check(CUdevice device) {
  if (device >= 0 && device < settings.devices) return CUDA_SUCCESS;
  return REFUSAL(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
}

CUresult cuInit(unsigned Flags) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(Flags == 0);
  settings.initialized = settings.devices > 0;
  return settings.initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

/* NVRTC does without these undocumented tables, but crashes if the function itself is missing. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(ppExportTable && pExportTableId);
  *ppExportTable = NULL;
  return REFUSAL(CUDA_ERROR_NOT_SUPPORTED, "the stand-in has no export tables");
}

CUresult cuDriverGetVersion(int *driverVersion) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(driverVersion);
  *driverVersion = settings.driver_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  REQUIRE(count);
  *count = settings.devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  REQUIRE(device);
  TRY(device_check(ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  ENTER(NEEDS_INIT);
  REQUIRE(name && len > 0);
  TRY(device_check(dev));
  snprintf(name, len, "cudasim stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice dev) {
  ENTER(NEEDS_INIT);
  REQUIRE(bytes);
  TRY(device_check(dev));
  *bytes = DEVICE_MEMORY_BYTES;
  return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return MAX_THREADS_PER_BLOCK;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return MAX_BLOCK_DEPTH;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return MAX_GRID_HEIGHT;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return DEFAULT_SHARED_BYTES;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return device_opt_in_shared_bytes();
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    return device_opt_in_shared_bytes() + RESERVED_SHARED_BYTES;
  case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return RESERVED_SHARED_BYTES;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return MULTIPROCESSORS;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return MAX_THREADS_PER_MULTIPROCESSOR;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return MAX_BLOCKS_PER_MULTIPROCESSOR;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
  case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return settings.capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return settings.capability % 10;
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return device_has_clusters();
  case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
  case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
  case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
  case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
  case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED: return 1;
  case CU_DEVICE_ATTRIBUTE_INTEGRATED:
  case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
  case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
  case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return 0;
  default: return -1;
  }
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  ENTER(NEEDS_INIT);
  REQUIRE(pi);
  TRY(device_check(dev));
  int value = attribute_value(attrib);
  if (value < 0)
    return VIOLATION(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks attribute %d", attrib);
  *pi = value;
  return CUDA_SUCCESS;
}
