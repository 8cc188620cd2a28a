#include "base/types.h"
#include "tests/program/common.h"

#define N STITCH_NAMES

static void expect_type(stitch_program *p, const char *value, const char *expected) {
  add_output(p, value);
  stitch_type type =
      item_of(p, STITCH_PART_OUTPUTS, stitch_program_count(p, STITCH_PART_OUTPUTS) - 1).type;
  stitch__text text = stitch__type_text(&type);
  cr_assert_str_eq(text.text, expected);
}

PROGRAM_TEST(builder, types_may_be_spelt_loosely) {
  add_input(p, "a", " float32 [ n , 3 ] ", 0);
  add_input(p, "b", "bfloat16[]", 0);
  expect_type(p, "a", "f32[64,3]");
  expect_type(p, "b", "bf16[]");
  stitch_item a = item_of(p, STITCH_PART_INPUTS, 3);
  cr_assert(!strcmp(a.dims[0], "n") && !a.dims[1] && !a.flags);
  cr_assert_eq(item_of(p, STITCH_PART_INPUTS, 1).flags, STITCH_MUTATED);
}

PROGRAM_TEST(builder, a_bad_type_is_explained) {
  static const struct {
    const char *type;
    stitch_status status;
    const char *cause;
  } cases[] = {{"", STITCH_INVALID_ARGUMENT, "expected a dtype"},
               {"f33[2]", STITCH_INVALID_ARGUMENT, "f32|f64"},
               {"f32", STITCH_INVALID_ARGUMENT, "expected [ at the end"},
               {"f32[2", STITCH_INVALID_ARGUMENT, "a comma or ]"},
               {"f32[2,]", STITCH_INVALID_ARGUMENT, "a size or a dimension"},
               {"f32[2]x", STITCH_INVALID_ARGUMENT, "expected the end at \"x\""},
               {"f32[batch]", STITCH_NOT_FOUND, "no dimension is named \"batch\""},
               {"f32[-1]", STITCH_OUT_OF_RANGE, "negative"},
               {"f32[1,1,1,1,1,1,1,1,1]", STITCH_OUT_OF_RANGE, "limit of 8"},
               {"f32[99999999999999999999]", STITCH_OUT_OF_RANGE, "limit"},
               {"f32[4294967296,0,4294967296]", STITCH_OUT_OF_RANGE, "64 TiB"}};
  for (size_t i = 0; i < STITCH__COUNT(cases); i++)
    FAILS(stitch_program_add_input(p, "a", cases[i].type, 0, &last_error), cases[i].status,
          "input \"a\"", cases[i].cause);
  cr_assert_eq(stitch_program_count(p, STITCH_PART_INPUTS), 3);
}

PROGRAM_TEST(builder, a_bad_name_is_explained) {
  char long_name[1026] = "";
  memset(long_name, 'a', sizeof long_name - 1);
  FAILS(stitch_program_add_input(p, "x", "u8[]", 0, &last_error), STITCH_INVALID_ARGUMENT,
        "\"x\" is defined twice");
  FAILS(stitch_program_add_input(p, NULL, "u8[]", 0, &last_error), STITCH_INVALID_ARGUMENT,
        "no name");
  FAILS(stitch_program_add_input(p, "a\nb", "u8[]", 0, &last_error), STITCH_INVALID_ARGUMENT,
        "a\\x0ab", "control");
  FAILS(stitch_program_add_input(p, long_name, "u8[]", 0, &last_error), STITCH_OUT_OF_RANGE,
        "1024");
  FAILS(stitch_program_add_dim(p, "2d", 1, &last_error), STITCH_INVALID_ARGUMENT, "\"2d\"",
        "digit");
  FAILS(stitch_program_add_dim(p, "n", 1, &last_error), STITCH_INVALID_ARGUMENT, "twice");
  FAILS(stitch_program_add_dim(p, "d", -1, &last_error), STITCH_OUT_OF_RANGE, "-1");
  FAILS(stitch_program_add_param(p, &(stitch_attr)STITCH_STRING("s", ""), &last_error),
        STITCH_TYPE_MISMATCH, "string");
  FAILS(stitch_program_add_output(p, "y", &last_error), STITCH_NOT_FOUND, "output 0", "\"y\"");
}

PROGRAM_TEST(builder, a_bad_call_is_explained_and_leaves_no_trace) {
  const char *mix = "t.mix_recorded";
  FAILS(CALL("t.mix_recordd", N("x"), N("y")), STITCH_NOT_FOUND, "t.mix_recordd", mix);
  FAILS(CALL(mix, N("later"), N("y")), STITCH_NOT_FOUND, "call 0 (t.mix_recorded)",
        "no earlier value", "later");
  FAILS(CALL(mix, N("y"), N("y")), STITCH_NOT_FOUND, "\"y\"");
  FAILS(CALL(mix, N("v"), N("y")), STITCH_TYPE_MISMATCH,
        "operand a (\"v\") is f32[64,8], expected dtype u32");
  FAILS(CALL("t.gather", N("m"), N("y")), STITCH_TYPE_MISMATCH, "u32[4,6], expected rank 1");
  FAILS(CALL(mix, N("x", "x", "x"), N("y")), STITCH_INVALID_ARGUMENT, "3 operands", "at most 2");
  FAILS(CALL(mix, N("", "x"), N("y")), STITCH_INVALID_ARGUMENT, "operand 0 (a) is missing");
  FAILS(CALL(mix, N("x")), STITCH_INVALID_ARGUMENT, "result 0 (out) is missing");
  FAILS(CALL(mix, N("x"), N("m")), STITCH_INVALID_ARGUMENT, "defined twice");
  FAILS(CALL(mix, N("x"), N("y"), NULL, N("u32[3]")), STITCH_TYPE_MISMATCH,
        "stated as u32[3], expected u32[64]");
  FAILS(CALL(mix, N("x"), N("y"), .after = N("nobody")), STITCH_NOT_FOUND, "earlier call",
        "nobody");
  FAILS(CALL("t.launch", NULL, N("y")), STITCH_INVALID_ARGUMENT, "\"y\" must be stated");
  FAILS(CALL("t.bump_recorded", N("x")), STITCH_INVALID_ARGUMENT,
        "\"x\" is not declared as mutated");
  FAILS(CALL("t.bump_recorded", N("m", "m")), STITCH_INVALID_ARGUMENT, "overlaps");
  FAILS(CALL("math.add", N("v", "v"), N("y", "z")), STITCH_INVALID_ARGUMENT, "2 results");
  cr_assert_eq(stitch_program_count(p, STITCH_PART_CALLS), 0);
  OK(CALL(mix, N("x"), N("y"), .name = "first"));
  FAILS(CALL(mix, N("x"), N("z"), .name = "first"), STITCH_INVALID_ARGUMENT, "\"first\"");
  add_input(p, "w", "f32[7]", 0);
  FAILS(CALL("math.add", N("v", "w"), N("z")), STITCH_TYPE_MISMATCH, "\"v\" f32[64,8]",
        "\"w\" f32[7]");
}

PROGRAM_TEST(builder, a_bad_attribute_is_explained) {
#define WITH(...) CALL("t.launch", NULL, N("y"), STITCH_VALUES(__VA_ARGS__), N("u32[4]"))
  OK(stitch_program_add_param(p, &(stitch_attr)STITCH_FLOAT("gain", 2), &last_error));
  FAILS(WITH(STITCH_INT("clustre", 1)), STITCH_INVALID_ARGUMENT, "\"clustre\"", "shared, cluster",
        "did you mean \"cluster\"");
  FAILS(WITH(STITCH_FLOAT("shared", 1.5)), STITCH_TYPE_MISMATCH, "attribute \"shared\"",
        "expected int, got float");
  FAILS(WITH(STITCH_INT("shared", 1), STITCH_INT("shared", 2)), STITCH_INVALID_ARGUMENT, "twice");
  FAILS(WITH(STITCH_PARAM("shared", "gain")), STITCH_TYPE_MISMATCH, "expected int",
        "\"gain\" is float");
  FAILS(WITH(STITCH_PARAM("shared", "gian")), STITCH_NOT_FOUND, "\"gian\"");
  FAILS(WITH(STITCH_PARAM("kernel", "k")), STITCH_INVALID_ARGUMENT, "must be a constant");
  FAILS(WITH(STITCH_STRING("kernel", "\xff")), STITCH_INVALID_ARGUMENT, "UTF-8");
  OK(WITH(STITCH_FLOAT("shared", 8.0)));
}

PROGRAM_TEST(builder, views_have_the_types_that_numpy_gives) {
  OK(stitch_program_add_reshape(p, "heads", "v", "[n, -1, 2]", &last_error));
  OK(stitch_program_add_slice(p, "last", "heads", 0, "-1:", &last_error));
  OK(stitch_program_add_slice(p, "part", "last", -2, "1:100", &last_error));
  OK(stitch_program_add_slice(p, "none", "m", 1, "4:2", &last_error));
  OK(stitch_program_add_slice(p, "rows", "m", 0, ":n", &last_error));
  expect_type(p, "heads", "f32[64,4,2]");
  expect_type(p, "part", "f32[1,3,2]");
  expect_type(p, "none", "u32[4,0]");
  expect_type(p, "rows", "u32[4,6]");
  stitch_executable *exe;
  OK(stitch_executable_create(p, f->device, NULL, &exe, &last_error));
  OK(stitch_executable_set_dim(exe, 0, 0, &last_error));
  stitch_type type;
  OK(stitch_executable_output_type(exe, 0, &type, &last_error));
  cr_assert(type.shape[0] == 0 && type.shape[1] == 4 && type.shape[2] == 2);
  stitch_executable_release(exe);
  FAILS(stitch_program_add_output(p, "x", &last_error), STITCH_INVALID_ARGUMENT,
        "cannot be edited");
}

PROGRAM_TEST(builder, a_bad_view_is_explained) {
  FAILS(stitch_program_add_reshape(p, "r", "m", "[5,-1]", &last_error), STITCH_TYPE_MISMATCH,
        "view \"r\"", "24 elements", "[5,-1]");
  FAILS(stitch_program_add_reshape(p, "r", "m", "[-1,-1]", &last_error), STITCH_INVALID_ARGUMENT,
        "only one");
  FAILS(stitch_program_add_reshape(p, "r", "r", "[1]", &last_error), STITCH_NOT_FOUND, "\"r\"");
  FAILS(stitch_program_add_slice(p, "s", "m", 1, "1:3", &last_error), STITCH_UNSUPPORTED,
        "not compact");
  FAILS(stitch_program_add_slice(p, "s", "m", 2, ":", &last_error), STITCH_OUT_OF_RANGE,
        "no axis 2");
  FAILS(stitch_program_add_slice(p, "s", "m", 0, "1", &last_error), STITCH_INVALID_ARGUMENT,
        "colon");
  FAILS(stitch_program_add_slice(p, "s", "m", 0, "::2", &last_error), STITCH_INVALID_ARGUMENT,
        "::2");
}

PROGRAM_TEST(builder, items_are_found_by_name) {
  size_t index;
  add_output(p, "m");
  OK(stitch_program_find(p, STITCH_PART_INPUTS, "v", &index, &last_error));
  cr_assert_eq(index, 2);
  OK(stitch_program_find(p, STITCH_PART_OUTPUTS, "m", &index, &last_error));
  cr_assert_eq(index, 0);
  FAILS(stitch_program_find(p, STITCH_PART_OUTPUTS, "x", &index, &last_error), STITCH_NOT_FOUND,
        "no output is named \"x\"");
  FAILS(stitch_program_find(p, STITCH_PART_PARAMS, "kk", &index, &last_error), STITCH_NOT_FOUND,
        "did you mean \"k\"");
  FAILS(stitch_program_item(p, STITCH_PART_DIMS, 0, &(stitch_item){0}, &last_error),
        STITCH_INVALID_ARGUMENT, "size");
  cr_assert_eq(item_of(p, STITCH_PART_DIMS, 0).value.as.i, 64);
}
