/* For the tests of a plugin that chooses its instruction set at run time. */
#ifndef TESTS_SUPPORT_EACH_ISA_H
#define TESTS_SUPPORT_EACH_ISA_H

#include "plugins/common/isa.h"
#include "tests/support/support.h"

/* A test for each instruction set of the CPU, and one for CUDA. The body gets `fixture *f`. */
#define TEST_ON_EACH(suite, name)                                                                  \
  static void suite##_##name##_body(fixture *f);                                                   \
  Test(suite, name##_portable) {                                                                   \
    run_on_isa(ISA_PORTABLE, suite##_##name##_body);                                               \
  }                                                                                                \
  Test(suite, name##_avx2) {                                                                       \
    run_on_isa(ISA_AVX2, suite##_##name##_body);                                                   \
  }                                                                                                \
  Test(suite, name##_avx512) {                                                                     \
    run_on_isa(ISA_AVX512, suite##_##name##_body);                                                 \
  }                                                                                                \
  Test(suite, name##_cuda) {                                                                       \
    fixture_run("cuda", NULL, suite##_##name##_body);                                              \
  }                                                                                                \
  static void suite##_##name##_body(fixture *f)

static inline void run_on_isa(enum isa isa, void (*body)(fixture *)) {
  if (isa > isa_best()) cr_skip_test("this CPU lacks %s", isa_name(isa));
  setenv("STITCH_CPU_ISA", isa_name(isa), 1);
  stitch_call call = {0};
  OK(isa_open_device(NULL, NULL, &call.device_state, &last_error));
  cr_assert_eq(isa_of(&call), isa);
  fixture_run("cpu", NULL, body);
}

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

#endif
