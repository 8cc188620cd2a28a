// An ordinary handler of XLA's FFI, with an operand, a result and an attribute.
#if __has_include(<xla/ffi/api/ffi.h>)
#include <xla/ffi/api/ffi.h>

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static ffi::Error add(Floats x, float amount, ffi::Result<Floats> y) {
  for (size_t i = 0, count = x.element_count(); i < count; i++)
    y->typed_data()[i] = x.typed_data()[i] + amount;
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(Add, add,
                              ffi::Ffi::Bind().Arg<Floats>().Attr<float>("amount").Ret<Floats>());
#endif
