/* The table of entry points, and their look-up by name and version. */
#include "call.h"

#define DESCRIBE(name, version, symbol) {#name, #symbol, version, (void *)(symbol)},
struct entry_point entry_points[] = {ENTRY_POINTS(DESCRIBE){NULL}};

struct entry_point *entry_point_of(const char *symbol) {
  struct entry_point *entry = entry_points;
  while (strcmp(entry->symbol, symbol) != 0)
    entry++;
  return entry;
}

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(symbol && pfn);
  if (flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM)
    return REFUSAL(CUDA_ERROR_NOT_SUPPORTED, "the stand-in has only legacy-stream entry points");
  if (cudaVersion > settings.driver_version)
    return REFUSAL(CUDA_ERROR_INVALID_VALUE, "version %d of %s is above the driver's", cudaVersion,
                   symbol);
  const struct entry_point *best = NULL;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  FOR_ENTRY_POINTS(entry) {
    if (strcmp(entry->name, symbol) != 0 || entry->version > settings.driver_version) continue;
    status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry->version <= cudaVersion && (!best || entry->version > best->version)) best = entry;
  }
  if (!best) report_refusal("the stand-in has no %s at version %d", symbol, cudaVersion);
  *pfn = best ? best->function : NULL;
  if (symbolStatus) *symbolStatus = best ? CU_GET_PROC_ADDRESS_SUCCESS : status;
  return CUDA_SUCCESS;
}
