/* Chooses the CPU's instruction set at run time. See each_isa.h for the code that is chosen. */
#ifndef PLUGINS_COMMON_ISA_H
#define PLUGINS_COMMON_ISA_H

#include <stdlib.h>
#include <string.h>

#include <stitch/plugin.h>

enum isa { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_COUNT };

/* Initialises an array, indexed by enum isa, with the variants of ISA(name). Each may have a
 * prefix, as in ISA_VARIANTS(&table). */
#ifdef __x86_64__
#define ISA_VARIANTS(name)                                                                         \
  { name##_portable, name##_avx2, name##_avx512 }
#else
#define ISA_VARIANTS(name)                                                                         \
  { name##_portable }
#endif

static inline const char *isa_name(enum isa isa) {
  static const char *const names[ISA_COUNT] = {"portable", "avx2", "avx512"};
  return names[isa];
}

static inline enum isa isa_best(void) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return ISA_PORTABLE;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
    return ISA_AVX512;
  return ISA_AVX2;
#else
  return ISA_PORTABLE;
#endif
}

/* A plugin's open_device. The state is the choice itself, so there is nothing to close. */
static inline stitch_status isa_open_device(const void *data, const stitch_device_info *device,
                                            void **out_state, stitch_error *error) {
  (void)data, (void)device;
  uintptr_t isa = isa_best();
  const char *wanted = getenv("STITCH_CPU_ISA");
  if (wanted && *wanted) {
    uintptr_t cap = 0;
    while (cap < ISA_COUNT && strcmp(wanted, isa_name((enum isa)cap)) != 0)
      cap++;
    if (cap == ISA_COUNT)
      return stitch_fail(error, STITCH_INVALID_ARGUMENT,
                         "STITCH_CPU_ISA is '%s', expected portable, avx2 or avx512", wanted);
    if (cap < isa) isa = cap;
  }
  *out_state = (void *)isa;
  return STITCH_OK;
}

static inline enum isa isa_of(const stitch_call *call) {
  return (enum isa)(uintptr_t)call->device_state;
}

#endif
