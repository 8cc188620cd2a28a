/* Compiles one file of loops for each instruction set. Once in a translation unit:
 *
 *   #define ISA_BODY "plugins/acme/loops.h"     // has no include guard, and defines ISA(dot)
 *   #include "plugins/common/each_isa.h"
 *   static dot_fn *const dot[ISA_COUNT] = ISA_VARIANTS(dot);     // then dot[isa_of(call)]
 *
 * The body has the vectors of vec.h, wraps each name that it defines in ISA(), and includes no
 * header that was not included before. */
#include <math.h>

#include "half.h"
#include "isa.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define ISA_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define ISA_BEGIN(features)                                                                        \
  ISA_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define ISA_END ISA_PRAGMA(clang attribute pop)
#else
#define ISA_BEGIN(features) ISA_PRAGMA(GCC push_options) ISA_PRAGMA(GCC target(features))
#define ISA_END ISA_PRAGMA(GCC pop_options)
#endif

#define ISA(name) name##_portable
#define VEC_LANES 4
#include "vec.h"

#include ISA_BODY
#undef ISA
#undef VEC_LANES

#ifdef __x86_64__
ISA_BEGIN("avx2,fma,f16c")
#define ISA(name) name##_avx2
#define VEC_LANES 8
#include "vec.h"

#include ISA_BODY
#undef ISA
#undef VEC_LANES
ISA_END

ISA_BEGIN("avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq")
#define ISA(name) name##_avx512
#define VEC_LANES 16
#include "vec.h"

#include ISA_BODY
#undef ISA
#undef VEC_LANES
ISA_END
#endif
