/* Results and refusals of blas.gemm. */
#include "tests/blas/product.h"

static void expect_right(fixture *f, product p) {
  OK(product_invoke(f, &p));
  product_check(f, &p);
}

ON_EACH_LIBRARY(each_transpose_matches_double_precision) {
  for (int which = 0; which < 4; which++) {
    product p = product_new(f, which & 1 ? "f32[2,67,33]" : "f32[2,33,67]",
                            which & 2 ? "f32[45,67]" : "f32[67,45]", "f32[2,33,45]");
    p.transpose_a = which & 1;
    p.transpose_b = which & 2;
    p.alpha = -0.75;
    expect_right(f, p);
  }
}

ON_EACH_LIBRARY(batches_broadcast_and_any_size_may_be_zero) {
  static const char *const shapes[][3] = {
      {"f32[1,1]", "f32[1,1]", "f32[1,1]"},
      {"f32[1,300]", "f32[300,1]", "f32[1,1]"},
      {"f32[3,2,4,5]", "f32[3,2,5,6]", "f32[3,2,4,6]"},
      {"f32[4,5]", "f32[3,1,2,5,6]", "f32[3,1,2,4,6]"},
      {"f32[3,1,4,5]", "f32[2,5,6]", "f32[3,2,4,6]"},
      {"f32[2,1,3,4,5]", "f32[2,4,3,5,1]", "f32[2,4,3,4,1]"},
      {"f32[2,4,0]", "f32[0,6]", "f32[2,4,6]"},
      {"f32[0,5]", "f32[5,6]", "f32[0,6]"},
      {"f32[4,5]", "f32[5,0]", "f32[4,0]"},
      {"f32[0,4,5]", "f32[1,5,6]", "f32[0,4,6]"},
  };
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
    expect_right(f, product_new(f, shapes[i][0], shapes[i][1], shapes[i][2]));
}

static stitch_executable *compile_pair(fixture *f) {
  stitch_program *program;
  stitch_executable *exe;
  OK(stitch_program_create(f->registry, &program, &last_error));
  OK(stitch_program_add_dim(program, "m", 64, &last_error));
  OK(stitch_program_add_dim(program, "k", 4096, &last_error));
  OK(stitch_program_add_dim(program, "n", 1024, &last_error));
  OK(stitch_program_add_param(program, &(stitch_attr)STITCH_FLOAT("gain", 1), &last_error));
  OK(stitch_program_add_input(program, "a", "f32[m,k]", 0, &last_error));
  OK(stitch_program_add_input(program, "b", "f32[k,n]", 0, &last_error));
  for (const char *const *result = STITCH_NAMES("c", "d"); *result; result++) {
    OK(stitch_program_add_call(program,
                               STITCH_CALL("blas.gemm", STITCH_NAMES("a", "b"),
                                           STITCH_NAMES(*result),
                                           STITCH_VALUES(STITCH_PARAM("alpha", "gain"))),
                               &last_error));
    OK(stitch_program_add_output(program, *result, &last_error));
  }
  OK(stitch_executable_create(program, f->device, NULL, &exe, &last_error));
  stitch_program_release(program);
  return exe;
}

static void run_pair(fixture *f, stitch_executable *exe, const char *a, const char *b,
                     const char *c, double alpha) {
  product p = product_new(f, a, b, c);
  DLTensor *second = tensor_new(f, c, NULL);
  p.alpha = alpha;
  OK(stitch_executable_set_param(exe, 0, &(stitch_attr)STITCH_FLOAT("", alpha), &last_error));
  OK(stitch_executable_bind_input(exe, 0, p.a, &last_error));
  OK(stitch_executable_bind_input(exe, 1, p.b, &last_error));
  OK(stitch_executable_bind_output(exe, 0, p.c, &last_error));
  OK(stitch_executable_bind_output(exe, 1, second, &last_error));
  OK(stitch_executable_launch(exe, NULL, &last_error));
  OK(stitch_executable_wait(exe, &last_error));
  product_check(f, &p);
  p.c = second;
  product_check(f, &p);
}

ON_EACH_LIBRARY(parallel_products_follow_new_buffers_sizes_and_alpha) {
  static const char *const shapes[][2] = {{"f32[40,24]", "f32[40,16]"},
                                          {"f32[40,24]", "f32[40,16]"},
                                          {"f32[1,24]", "f32[1,16]"},
                                          {"f32[0,24]", "f32[0,16]"},
                                          {"f32[7,24]", "f32[7,16]"}};
  stitch_executable *exe = compile_pair(f);
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    run_pair(f, exe, shapes[i][0], "f32[24,16]", shapes[i][1], (double)i + 2);
    stitch_stats stats = {sizeof stats};
    OK(stitch_executable_stats(exe, &stats, &last_error));
    cr_assert(stats.edges == 0 && stats.child_graphs == (f->is_cuda ? 2 : 0));
    if (!f->is_cuda || i < 2) cr_assert_eq(stats.rebuilds, 0, "%s", stats.rebuild_reason);
  }
  stitch_executable_release(exe);
}

/* cuBLAS moves between kernels here, some of which split the sum or have clusters. The mock has one
 * kernel, and is too slow for these sizes. */
static void very_different_shapes(fixture *f) {
  static const int sizes[][3] = {{1, 64, 64},  {1, 4096, 64},  {1, 1024, 1024},
                                 {1, 4096, 4}, {64, 4096, 1},  {4, 512, 1},
                                 {8, 4096, 8}, {64, 256, 256}, {1, 64, 64}};
  stitch_executable *exe = compile_pair(f);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    char a[32], b[32], c[32];
    snprintf(a, sizeof a, "f32[%d,%d]", sizes[i][0], sizes[i][1]);
    snprintf(b, sizeof b, "f32[%d,%d]", sizes[i][1], sizes[i][2]);
    snprintf(c, sizeof c, "f32[%d,%d]", sizes[i][0], sizes[i][2]);
    run_pair(f, exe, a, b, c, 1);
  }
  stitch_executable_release(exe);
}
TEST_WITH(use_openblas, gemm, one_executable_takes_very_different_shapes_cpu, very_different_shapes)
TEST_WITH(use_cublas, gemm, one_executable_takes_very_different_shapes_cuda, very_different_shapes)

static stitch_status add_product(fixture *f, const char *a, const char *b) {
  stitch_program *program;
  OK(stitch_program_create(f->registry, &program, &last_error));
  OK(stitch_program_add_input(program, "a", a, 0, &last_error));
  OK(stitch_program_add_input(program, "b", b, 0, &last_error));
  const stitch_status status = stitch_program_add_call(
      program, STITCH_CALL("blas.gemm", STITCH_NAMES("a", "b"), STITCH_NAMES("c")), &last_error);
  stitch_program_release(program);
  return status;
}

static void refusals(fixture *f) {
  FAILS(add_product(f, "f32[2,3]", "f32[4,5]"), STITCH_TYPE_MISMATCH, "3 columns", "4 rows");
  FAILS(add_product(f, "f32[2,2,3]", "f32[5,3,4]"), STITCH_TYPE_MISMATCH, "[2] and [5]");
  FAILS(add_product(f, "f32[3]", "f32[3,4]"), STITCH_TYPE_MISMATCH, "rank");
  FAILS(add_product(f, "f32[1,2147483648]", "f32[2147483648,1]"), STITCH_OUT_OF_RANGE,
        "2147483647");
  FAILS(add_product(f, "f32[65536,1,1,1]", "f32[65536,1,1]"), STITCH_OUT_OF_RANGE, "2147483647");
}
TEST_WITH(use_openblas, gemm, shapes_that_do_not_fit_are_refused, refusals)
