// The small operation as a handler of XLA's FFI.
#if __has_include(<xla/ffi/api/ffi.h>)
#include "bench/graphs/contender.h"

#include <xla/ffi/api/ffi.h>

namespace ffi = xla::ffi;

static ffi::Error handle(ffi::Buffer<ffi::F32> operand, ffi::ResultBuffer<ffi::F32> result) {
  task args = {static_cast<value *>(result->untyped_data()),
               {static_cast<const value *>(operand.untyped_data())}};
  add_one(&args, 0, 0, nullptr);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    xla_add_one, handle,
    ffi::Ffi::Bind().Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
#endif
