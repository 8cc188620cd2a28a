/* Types that descriptors declare. */
#include "tests/program/common.h"

static stitch_status execute(const stitch_call *call, stitch_error *error) {
  (void)call, (void)error;
  return STITCH_OK;
}

static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  *out_state = NULL;
  return execute(call, error);
}

static stitch_status infer_four(const stitch_call *call, stitch_type *out, stitch_error *error) {
  *out = (stitch_type){STITCH_F32, 1, {4}};
  return execute(call, error);
}

#define N STITCH_NAMES
#define OF(name, text, ...) STITCH_OPERAND(name, .type = text, __VA_ARGS__)
#define HANDLER(name, result, ...)                                                                 \
  STITCH_HANDLER(name, .results = STITCH_OPERANDS(OF("y", result)),                                \
                 .cpu = STITCH_IMPL(.execute = execute), __VA_ARGS__)

static const stitch_plugin *const *const plugins = STITCH_LIST(
    stitch_plugin,
    STITCH_PLUGIN(
        "d",
        .handlers = STITCH_HANDLERS(
            HANDLER("d.linear", "T[...,m]",
                    .operands = STITCH_OPERANDS(OF("x", "T[...,k]"), OF("w", "T[m,k]"),
                                                OF("bias", "[m]", .flags = STITCH_OPTIONAL))),
            HANDLER("d.add", "T[...]",
                    .operands = STITCH_OPERANDS(
                        OF("xs", "T[...]", .flags = STITCH_BROADCAST | STITCH_VARIADIC))),
            HANDLER("d.same", "f32[...]",
                    .operands = STITCH_OPERANDS(OF("a", "[...]"), OF("b", "[...]"))),
            HANDLER("d.pool", "i64[cdiv(k,step)]",
                    .operands = STITCH_OPERANDS(OF("x", "f32[2*k+1,_]")),
                    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("step", 2)))),
            HANDLER("d.maybe", "f32[k]",
                    .operands = STITCH_OPERANDS(OF("x", "[k]", .flags = STITCH_OPTIONAL))),
            HANDLER("d.both", "f32[k]", .operands = STITCH_OPERANDS(OF("x", "[k]")),
                    .infer = infer_four),
            STITCH_HANDLER("d.stateful", .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", 2))),
                           .cpu = STITCH_IMPL(.execute = execute, .instantiate = instantiate)))));

static fixture f;
static stitch_program *p;

/* Each input is named for its type. */
static void open_program(void) {
  fixture_open(&f, "cpu", plugins);
  p = new_program(&f);
  OK(stitch_program_add_dim(p, "b", 64, &last_error));
  for (const char *const *type =
           N("f32[n,3,8]", "f32[5,8]", "f32[5,7]", "f16[5,8]", "f32[5]", "f32[4]", "f32[n]",
             "f32[b]", "f32[n,1]", "f32[64]", "f32[2*n+1,9]", "f32[4,9]");
       *type; type++)
    add_input(p, *type, *type, 0);
}

static void close_program(void) {
  stitch_program_release(p);
  fixture_close(&f);
}

TestSuite(declared, .init = open_program, .fini = close_program);

static const char *result_of(const char *handler, const char *const *args,
                             const stitch_attr *attrs) {
  char name[16];
  snprintf(name, sizeof name, "y%zu", stitch_program_count(p, STITCH_PART_CALLS));
  OK(CALL(handler, args, N(name), attrs));
  return known_of(p, name);
}

Test(declared, results_get_exact_sizes) {
  cr_assert_str_eq(result_of("d.linear", N("f32[n,3,8]", "f32[5,8]", "f32[5]"), NULL), "[n,3,5]");
  cr_assert_str_eq(result_of("d.add", N("f32[n,1]", "f32[5]", "f32[n,1]"), NULL), "[n,5]");
  cr_assert_str_eq(result_of("d.add", N("f32[n]", "f32[64]"), NULL), "[64]");
  cr_assert_str_eq(result_of("d.add", N("f32[n]", "f32[b]"), NULL), "[?]");
  cr_assert_str_eq(result_of("d.same", N("y3", "f32[b]"), NULL), "[b]");
  cr_assert_str_eq(result_of("d.pool", N("f32[2*n+1,9]"), NULL), "[cdiv(n,2)]");
  cr_assert_str_eq(result_of("d.pool", N("f32[5,8]"), STITCH_VALUES(STITCH_SIZE("step", "b+1"))),
                   "[cdiv(2,b+1)]");
  cr_assert_str_eq(result_of("d.both", N("f32[4]"), NULL), "[4]");
  cr_assert_eq(
      item_of(p, STITCH_PART_VALUES, item_of(p, STITCH_PART_CALLS, 5).results[0]).type.dtype,
      STITCH_I64);
}

#define REFUSED(handler, args, ...)                                                                \
  FAILS(CALL(handler, args, N("y")), STITCH_TYPE_MISMATCH, __VA_ARGS__)

Test(declared, operands_are_held_to_them) {
  REFUSED("d.linear", N("f32[n,3,8]", "f32[5,7]"), "operand w", "expected T[m,k], with k = 8");
  REFUSED("d.linear", N("f32[n,3,8]", "f16[5,8]"), "operand w", "f16[5,8], expected T[m,k]",
          "f32[64,3,8]");
  REFUSED("d.linear", N("f32[5,8]", "f32[n,3,8]"), "operand w", "expected rank 2");
  REFUSED("d.linear", N("f32[5,8]", "f32[5,8]", "f32[4]"), "operand bias", "with m = 5");
  REFUSED("d.add", N("f32[5]", "f32[4]"), "broadcasts");
  REFUSED("d.same", N("f32[n,1]", "f32[n]"), "operand a", "expected [...]");
  REFUSED("d.pool", N("f32[4,9]"), "expected f32[2*k+1,_]");
  FAILS(CALL("d.both", N("f32[5]"), N("y")), STITCH_INCOMPATIBLE, "infers f32[4]",
        "declares f32[k], which is f32[5]");
  FAILS(CALL("d.pool", N("f32[5,8]"), N("y"), STITCH_VALUES(STITCH_INT("step", 0))),
        STITCH_OUT_OF_RANGE, "result \"y\"", "divides by zero, with k = 2, step = 0");
  FAILS(CALL("d.maybe", NULL, N("y")), STITCH_INVALID_ARGUMENT, "left out");
  FAILS(CALL("d.maybe", NULL, N("y"), NULL, N("f32[3]")), STITCH_INVALID_ARGUMENT, "left out");
}

Test(declared, a_resize_is_held_to_them_too) {
  OK(CALL("d.same", N("f32[n]", "f32[b]"), N("y")));
  add_output(p, "y");
  stitch_executable *exe;
  stitch_type type;
  OK(stitch_executable_create(p, f.device, NULL, &exe, &last_error));
  OK(stitch_executable_set_dim(exe, 0, 3, &last_error));
  FAILS(stitch_executable_output_type(exe, 0, &type, &last_error), STITCH_TYPE_MISMATCH, "call 0",
        "f32[3]", "f32[64]");
  OK(stitch_executable_set_dim(exe, 1, 3, &last_error));
  OK(stitch_executable_output_type(exe, 0, &type, &last_error));
  cr_assert_eq(type.shape[0], 3);
  stitch_executable_release(exe);
}

Test(declared, a_handler_with_state_takes_only_sizes_that_cannot_go_stale) {
  FAILS(CALL("d.stateful", .attrs = STITCH_VALUES(STITCH_SIZE("k", "n"))), STITCH_UNSUPPORTED,
        "instantiate");
  OK(CALL("d.stateful", .attrs = STITCH_VALUES(STITCH_SIZE("k", "size('f32[n,3,8]',1)"))));
}
