/* Code from another toolkit, and from cuBLAS. */
#include "probe.h"

STITCH_EMBED(cubin_image, "bench/gpu/probes/cubins.fatbin");

static void newer_cubins(void) {
  CUmodule module;
  CUfunction function;
  CUresult result = cu.ModuleLoadData(&module, cubin_image);
  if (result == CUDA_SUCCESS) result = cu.ModuleGetFunction(&function, module, "store");
  if (cu.version / 1000 >= CUDA_VERSION / 1000)
    conclude(UNDECIDED, "this driver is not older, and gave %s", result_name(result));
  conclude(result ? HOLDS : DIFFERS, "%s", result_name(result));
}

static stitch_error failure;

static void must(stitch_status status) {
  if (status != STITCH_OK)
    conclude(status == STITCH_NOT_FOUND ? UNDECIDED : BROKEN, "%s", failure.message);
}

enum { SIDE = 4096 };

static stitch_executable *compile_product(stitch_device *device) {
  stitch_registry *registry;
  stitch_program *program;
  stitch_executable *exe;
  must(stitch_registry_open(NULL, &registry, &failure));
  must(stitch_program_create(registry, &program, &failure));
  must(stitch_program_add_dim(program, "m", SIDE, &failure));
  must(stitch_program_add_dim(program, "n", SIDE, &failure));
  must(stitch_program_add_input(program, "a", "f32[m,4096]", 0, &failure));
  must(stitch_program_add_input(program, "b", "f32[4096,n]", 0, &failure));
  must(stitch_program_add_call(
      program, STITCH_CALL("blas.gemm", STITCH_NAMES("a", "b"), STITCH_NAMES("c")), &failure));
  must(stitch_program_add_output(program, "c", &failure));
  must(stitch_executable_create(program, device, NULL, &exe, &failure));
  return exe;
}

#define MATRIX(data, ...)                                                                          \
  (&(DLTensor){data, {kDLCUDA, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){__VA_ARGS__}})

/* Returns the number of rebuilds so far. */
static int multiply(stitch_executable *exe, float *memory, int64_t m, int64_t n) {
  stitch_stats stats = {sizeof stats};
  must(stitch_executable_bind_input(exe, 0, MATRIX(memory, m, SIDE), &failure));
  must(stitch_executable_bind_input(exe, 1, MATRIX(memory, SIDE, n), &failure));
  must(stitch_executable_bind_output(exe, 0, MATRIX(memory + SIDE * SIDE, m, n), &failure));
  must(stitch_executable_launch(exe, NULL, &failure));
  must(stitch_executable_wait(exe, &failure));
  must(stitch_executable_stats(exe, &stats, &failure));
  return (int)stats.rebuilds;
}

static void cublas_topology(void) {
  require_hardware();
  static const int64_t sizes[] = {1, 2, 7, 32, 128, 1000, SIDE};
  stitch_device *device;
  void *memory;
  must(stitch_device_open("cuda", NULL, &device, &failure));
  must(stitch_device_allocate(device, (2 * SIDE * SIDE + 1) * sizeof(float), &memory, &failure));
  stitch_executable *exe = compile_product(device);
  int by_shape = 0, by_alignment = 0, total = 0;
  const int count = STITCH__COUNT(sizes);
  for (int i = 0; i < count * count; i++) {
    const int aligned = multiply(exe, memory, sizes[i % count], sizes[i / count]);
    by_shape += aligned - total;
    by_alignment +=
        multiply(exe, (float *)memory + 1, sizes[i % count], sizes[i / count]) > aligned;
    total = multiply(exe, memory, sizes[i % count], sizes[i / count]);
  }
  conclude(total ? HOLDS : DIFFERS,
           "of %d changes each, %d of shape and %d of alignment rebuilt the graph", count * count,
           by_shape, by_alignment);
}

const probe library_probes[] = {
    {"A driver of an earlier major version refuses this toolkit's cubins", newer_cubins},
    {"Shape or alignment may change the graph that cuBLAS captures", cublas_topology},
    {NULL},
};
