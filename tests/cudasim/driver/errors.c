/* The names and meanings of error codes. */
#include "call.h"

#define ERROR(name, text)                                                                          \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

static const struct error {
  CUresult code;
  const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "an argument is invalid"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver is not initialized"),
    ERROR(DEINITIALIZED, "the driver is shutting down"),
    ERROR(STUB_LIBRARY, "the driver is a stub library"),
    ERROR(NO_DEVICE, "there is no CUDA device"),
    ERROR(INVALID_DEVICE, "there is no such device"),
    ERROR(INVALID_IMAGE, "the code image is invalid"),
    ERROR(INVALID_CONTEXT, "the context is invalid"),
    ERROR(NO_BINARY_FOR_GPU, "the image has no code for this device"),
    ERROR(ECC_UNCORRECTABLE, "an uncorrectable memory error occurred"),
    ERROR(INVALID_PTX, "the PTX does not compile"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    ERROR(INVALID_HANDLE, "a handle is invalid"),
    ERROR(ILLEGAL_STATE, "the object's state does not allow this"),
    ERROR(NOT_FOUND, "there is no such symbol"),
    ERROR(NOT_READY, "the work is not finished"),
    ERROR(ILLEGAL_ADDRESS, "the device used an illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    ERROR(LAUNCH_TIMEOUT, "a kernel ran for too long"),
    ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    ERROR(ASSERT, "an assertion failed on the device"),
    ERROR(MISALIGNED_ADDRESS, "the device used a misaligned address"),
    ERROR(LAUNCH_FAILED, "work on the device failed"),
    ERROR(COOPERATIVE_LAUNCH_TOO_LARGE, "the cooperative launch has too many blocks"),
    ERROR(NOT_PERMITTED, "the operation is not permitted"),
    ERROR(NOT_SUPPORTED, "the operation is not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "the operation is not permitted during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "the operation would merge two captures"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "the capture has a fork that was not joined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture cannot depend on work outside it"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR(GRAPH_EXEC_UPDATE_FAILURE, "the graph cannot be updated in place"),
    ERROR(INVALID_CLUSTER_SIZE, "the cluster size is invalid"),
    ERROR(UNKNOWN, "unknown error"),
};

bool is_sticky(CUresult error) {
  return error == CUDA_ERROR_ILLEGAL_ADDRESS || error == CUDA_ERROR_LAUNCH_TIMEOUT ||
         error == CUDA_ERROR_ASSERT ||
         (error >= CUDA_ERROR_HARDWARE_STACK_ERROR && error <= CUDA_ERROR_LAUNCH_FAILED);
}

static CUresult look_up(CUresult code, const char **text, bool wants_name) {
  REQUIRE(text);
  *text = NULL;
  for (size_t i = 0; i < COUNT_OF(errors); i++)
    if (errors[i].code == code) *text = wants_name ? errors[i].name : errors[i].text;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
  ENTER(NEEDS_NOTHING);
  return look_up(error, pStr, true);
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
  ENTER(NEEDS_NOTHING);
  return look_up(error, pStr, false);
}
