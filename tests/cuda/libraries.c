/* Plugins that wrap libraries which make plans or code at run time. */
#include "tests/exec/rig.h"
#include "tests/registry/stage.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { LAUNCHES = 5, LARGEST = 64 };
static const int64_t sizes[LAUNCHES] = {LARGEST, 7, 0, 12, 7};

static void open_with(fixture *f, const char *device, const char *library) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/tests/cuda/.libs/%s.so", getenv("STITCH_BUILD_DIR"), library);
  if (access(path, F_OK)) cr_skip_test("the plugin that wraps %s was not built", library);
  fixture_open(f, device, NULL);
  stitch_registry_release(f->registry);
  f->registry = SCAN(0, path);
}

static void expect_hartley_transform(const double *x, const double *y, int64_t count) {
  for (int64_t k = 0; k < count; k++) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
      double angle = 2 * M_PI * (double)(i * k) / (double)count;
      sum += x[i] * (cos(angle) + sin(angle));
    }
    cr_assert_float_eq(y[k], sum, 1e-9, "element %d of %d", (int)k, (int)count);
  }
}

static void transform_at_each_size(fixture *f, const char *handler, uint64_t flags) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "f64[n]", 0);
  OK(stitch_program_add_call(program, STITCH_CALL(handler, STITCH_NAMES("x"), STITCH_NAMES("y")),
                             &last_error));
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, flags);
  double x[LARGEST];
  uint64_t seed = 1;
  for (int i = 0; i < LARGEST; i++)
    x[i] = random_float(&seed, -1, 1);
  DLTensor *xs[LAUNCHES], *ys[LAUNCHES];
  for (int i = 0; i < LAUNCHES; i++) {
    const stitch_type type = {STITCH_F64, 1, {sizes[i]}};
    xs[i] = tensor_new_at(f, &type, x, 0);
    ys[i] = tensor_new_at(f, &type, NULL, 0);
  }
  for (int i = 0; i < LAUNCHES; i++) {
    bind_both(exe, xs[i], ys[i]);
    OK(stitch_executable_launch(exe, NULL, &last_error));
  }
  OK(stitch_executable_wait(exe, &last_error));
  for (int i = 0; i < LAUNCHES; i++)
    expect_hartley_transform(x, tensor_read(f, ys[i]), sizes[i]);
  stitch_executable_release(exe);
}

static void check_fftw(const char *device) {
  fixture f;
  open_with(&f, device, "fftw");
  for (const char *const *handler = STITCH_NAMES("fftw.owned", "fftw.replaced"); *handler;
       handler++) {
    transform_at_each_size(&f, *handler, 0);
    transform_at_each_size(&f, *handler, STITCH_EAGER);
  }
  fixture_close(&f);
}

Test(libraries, each_launch_has_the_fftw_plan_of_its_size_cpu) {
  check_fftw("cpu");
}

Test(libraries, each_launch_has_the_fftw_plan_of_its_size_cuda) {
  check_fftw("cuda");
}

Test(libraries, each_launch_has_the_kernel_that_nvrtc_made_for_it_cuda) {
  fixture f;
  open_with(&f, "cuda", "nvrtc");
  stitch_executable *exe = compile_one(&f, "nvrtc.shift", STITCH_STRICT);
  DLTensor *xs[LAUNCHES], *ys[LAUNCHES];
  for (int i = 0; i < LAUNCHES; i++)
    xs[i] = counting(&f, sizes[i], 100), ys[i] = counting(&f, sizes[i], 0);
  for (int i = 0; i < LAUNCHES; i++) {
    bind_both(exe, xs[i], ys[i]);
    set_k(exe, i);
    OK(stitch_executable_launch(exe, NULL, &last_error));
  }
  OK(stitch_executable_wait(exe, &last_error));
  for (uint32_t i = 0; i < LAUNCHES; i++)
    expect_counting(&f, ys[i], 100 + i);
  stitch_executable_release(exe);
  if (stand_in(&f)) cr_assert_eq(stand_in(&f)->live(CUDASIM_MODULES), 0);
  fixture_close(&f);
}
