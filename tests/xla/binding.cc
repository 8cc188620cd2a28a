// Handlers as their authors write them, with XLA's own binding and no word of Stitch. They are
// built against several jaxlib releases, and run in both JAX and Stitch.
#if __has_include(<xla/ffi/api/ffi.h>)
#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <cmath>

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

static ffi::Error rms_norm(float eps, In x, Out y) {
  size_t width = x.dimensions().back();
  for (size_t row = 0; row < x.element_count(); row += width) {
    const float *from = x.typed_data() + row;
    float squares = 0;
    for (size_t i = 0; i < width; i++)
      squares += from[i] * from[i];
    for (size_t i = 0; i < width; i++)
      y->typed_data()[row + i] = from[i] / std::sqrt(squares / float(width) + eps);
  }
  return eps < 0 ? ffi::Error::InvalidArgument("eps is negative") : ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(RmsNorm, rms_norm,
                              ffi::Ffi::Bind().Attr<float>("eps").Arg<In>().Ret<In>(),
                              {ffi::Traits::kCmdBufferCompatible});

struct Range {
  int64_t low;
  double high;
};
XLA_FFI_REGISTER_STRUCT_ATTR_DECODING(Range, ffi::StructMember<int64_t>("low"),
                                      ffi::StructMember<double>("high"));

static ffi::Error attributes(std::string_view text, ffi::Span<const int32_t> taps, Range range,
                             bool flag, uint8_t small, Out y) {
  float values[] = {float(text.size()), float(text.back()), float(taps.size()), float(taps.back()),
                    float(range.low),   float(range.high),  float(flag),        float(small)};
  std::copy(std::begin(values), std::end(values), y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Attributes, attributes,
                              ffi::Ffi::Bind()
                                  .Attr<std::string_view>("text")
                                  .Attr<ffi::Span<const int32_t>>("taps")
                                  .Attr<Range>("range")
                                  .Attr<bool>("flag")
                                  .Attr<uint8_t>("small")
                                  .Ret<In>());

// Adds the other operands to the first, which its result aliases.
static ffi::Error accumulate(ffi::Token, ffi::RemainingArgs terms, ffi::Result<ffi::Token>, Out y) {
  if (terms.get<In>(0)->typed_data() != y->typed_data()) return ffi::Error::Internal("no alias");
  for (size_t term = 1; term < terms.size(); term++)
    for (size_t i = 0; i < y->element_count(); i++)
      y->typed_data()[i] += terms.get<In>(term)->typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Accumulate, accumulate,
    ffi::Ffi::Bind().Arg<ffi::Token>().RemainingArgs().Ret<ffi::Token>().Ret<In>());

struct Offset {
  static ffi::TypeId id;
  float value;
};
ffi::TypeId Offset::id = {};

// As XLA_FFI_TypeInfo, which the oldest release lacks.
extern "C" const struct TypeInfo {
  size_t size;
  void *extension;
  void (*destroy)(void *);
} offset_info = {sizeof(TypeInfo), nullptr,
                 [](void *state) { delete static_cast<Offset *>(state); }};

static ffi::ErrorOr<std::unique_ptr<Offset>> make_offset(float base) {
  return std::make_unique<Offset>(Offset{base * base});
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    OffsetInstantiate, make_offset,
    ffi::Ffi::Bind<ffi::ExecutionStage::kInstantiate>().Attr<float>("base"));

static ffi::Error check_offset(Offset *offset, float base, In, Out) {
  return offset->value == base * base ? ffi::Error::Success() : ffi::Error::Internal("bad state");
}
#define WITH_OFFSET(stage)                                                                         \
  ffi::Ffi::Bind<ffi::ExecutionStage::stage>()                                                     \
      .Ctx<ffi::State<Offset>>()                                                                   \
      .Attr<float>("base")                                                                         \
      .Arg<In>()                                                                                   \
      .Ret<In>()
XLA_FFI_DEFINE_HANDLER_SYMBOL(OffsetPrepare, check_offset, WITH_OFFSET(kPrepare));
XLA_FFI_DEFINE_HANDLER_SYMBOL(OffsetInitialize, check_offset, WITH_OFFSET(kInitialize));

static ffi::Error add_offset(Offset *offset, float, In x, Out y) {
  for (size_t i = 0; i < x.element_count(); i++)
    y->typed_data()[i] = x.typed_data()[i] + offset->value;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(OffsetExecute, add_offset, WITH_OFFSET(kExecute));

static ffi::Future square(ffi::ThreadPool pool, In x, Out y) {
  ffi::Promise promise;
  ffi::Future future(promise);
  auto left = std::make_shared<std::atomic<size_t>>(x.element_count());
  auto shared = std::make_shared<ffi::Promise>(std::move(promise));
  for (size_t i = 0; i < x.element_count(); i++)
    pool.Schedule([left, shared, from = x.typed_data() + i, to = y->typed_data() + i] {
      *to = *from * *from;
      if (--*left == 0) shared->SetAvailable();
    });
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Square, square,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<In>().Ret<In>());

static ffi::Future fail_later(ffi::ThreadPool pool, In, Out) {
  auto promise = std::make_shared<ffi::Promise>();
  ffi::Future future(*promise);
  pool.Schedule([promise] { promise->SetError(ffi::Error::Internal("it failed later")); });
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(FailLater, fail_later,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<In>().Ret<In>());

static ffi::Error reverse(ffi::ScratchAllocator scratch, In x, Out y) {
  auto memory = scratch.Allocate(x.size_bytes(), alignof(float));
  if (!memory) return ffi::Error::Internal("no scratch");
  float *copy = static_cast<float *>(*memory);
  std::reverse_copy(x.typed_data(), x.typed_data() + x.element_count(), copy);
  std::copy_n(copy, x.element_count(), y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Reverse, reverse,
                              ffi::Ffi::Bind().Ctx<ffi::ScratchAllocator>().Arg<In>().Ret<In>());

// Does nothing but ask for its stream.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Stream,
    [](void *stream, In, Out) {
      return stream ? ffi::Error::Success() : ffi::Error::Internal("null");
    },
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void *>>().Arg<In>().Ret<In>(),
    {ffi::Traits::kCmdBufferCompatible});

static ffi::Error ordinal(int32_t number, ffi::ResultBuffer<ffi::S32> y) {
  *y->typed_data() = number + 100;
  return ffi::Error::Success();
}
#if XLA_FFI_API_MINOR > 1
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Ordinal, ordinal, ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Ret<ffi::Buffer<ffi::S32>>());
#else // The oldest release has no such service.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Ordinal, [](ffi::ResultBuffer<ffi::S32> y) { return ordinal(0, y); },
    ffi::Ffi::Bind().Ret<ffi::Buffer<ffi::S32>>());
#endif
#endif
