/* The back end of a build that had no CUDA Toolkit. */
#include "base/status.h"
#include "cuda/open.h"

stitch_status stitch__cuda_open(int ordinal, const stitch_device_options *options,
                                stitch_device **out_device, stitch_error *error) {
  (void)ordinal, (void)options, (void)out_device;
  return STITCH__FAIL(error, STITCH_NOT_FOUND,
                      "this build of Stitch was made without the CUDA Toolkit");
}
