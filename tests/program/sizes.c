/* What a program knows of its sizes, and how it is read back and copied. */
#include "tests/program/common.h"

#define N STITCH_NAMES

static stitch_status view(stitch_program *p, const char *name, const char *base, stitch_kind kind,
                          const char *text) {
  return stitch_program_add_view(p, name, base, kind, text, &last_error);
}

PROGRAM_TEST(sizes, views_know_their_axes_and_whether_they_are_compact) {
  static const struct {
    const char *base;
    stitch_kind kind;
    const char *text, *known;
  } cases[] = {{"v", STITCH_KIND_INDEX, "[1:]", "[max(n-1,0),8]"},
               {"v", STITCH_KIND_INDEX, "[-1:,None,2:4]", "[min(n,1),1,2]"},
               {"v", STITCH_KIND_INDEX, "[:,2:4]", "[n,2] strided"},
               {"v", STITCH_KIND_INDEX, "[::-2,...,-1]", "[cdiv(n,2)] strided"},
               {"v", STITCH_KIND_INDEX, "[n-1:]", "[?,8]"},
               {"v", STITCH_KIND_INDEX, "[n-1]", "[8]"},
               {"cache", STITCH_KIND_INDEX, "[n:n+1]", "[1,2]"},
               {"cache", STITCH_KIND_SLICE, ":n", "[n,2]"},
               {"m", STITCH_KIND_INDEX, "[1,1:3]", "[2]"},
               {"v", STITCH_KIND_TRANSPOSE, "[-1,0]", "[8,n] strided"},
               {"v", STITCH_KIND_RESHAPE, "[n,2,-1]", "[n,2,4]"},
               {"v", STITCH_KIND_RESHAPE, "[-1,2]", "[4*n,2]"},
               {"v", STITCH_KIND_STRIDED, "[2,n,4]:[4*n,4,1]", "[2,n,4]"},
               {"v", STITCH_KIND_STRIDED, "[n,4]:[7,1]", "[n,4] strided"},
               {"h", STITCH_KIND_INDEX, "[:-1]", "[max(size(h,-1)-1,0)]"}};
  add_input(p, "cache", "f32[65,2]", 0);
  add_call(p, "t.mix_recorded", "x", NULL, "h");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char name[] = {(char)('A' + i), 0};
    OK(view(p, name, cases[i].base, cases[i].kind, cases[i].text));
    cr_assert_str_eq(known_of(p, name), cases[i].known);
  }
  cr_assert_str_eq(known_of(p, "h"), "[?]");
}

PROGRAM_TEST(sizes, a_long_chain_of_views_stays_short_to_describe) {
  char names[2][16] = {"x"};
  for (int i = 1; i <= 2000; i++) {
    snprintf(names[i % 2], sizeof *names, "x%d", i);
    OK(view(p, names[i % 2], names[1 - i % 2], STITCH_KIND_INDEX, i % 2 ? "[1:]" : "[::-1]"));
    cr_assert_lt(strlen(known_of(p, names[i % 2])), 150);
  }
}

PROGRAM_TEST(sizes, bad_views_checks_and_attributes_are_refused) {
  FAILS(view(p, "a", "m", STITCH_KIND_INDEX, "[0,0,0]"), STITCH_OUT_OF_RANGE, "view \"a\"",
        "3 axes");
  FAILS(view(p, "a", "m", STITCH_KIND_INDEX, "[...,...]"), STITCH_INVALID_ARGUMENT,
        "more than once");
  FAILS(view(p, "a", "m", STITCH_KIND_INDEX, "[None,None,None,None,None,None,None]"),
        STITCH_OUT_OF_RANGE, "limit of 8");
  FAILS(view(p, "a", "m", STITCH_KIND_INDEX, "[-5]"), STITCH_OUT_OF_RANGE, "-5", "u32[4,6]");
  FAILS(view(p, "a", "m", STITCH_KIND_TRANSPOSE, "[1,-1]"), STITCH_INVALID_ARGUMENT, "once");
  FAILS(view(p, "a", "m", STITCH_KIND_TRANSPOSE, "[n,0]"), STITCH_INVALID_ARGUMENT, "numbers");
  FAILS(view(p, "a", "m", STITCH_KIND_RESHAPE, "[1-2]"), STITCH_INVALID_ARGUMENT, "negative");
  FAILS(view(p, "a", "m", STITCH_KIND_RESHAPE, "[size(m,2)]"), STITCH_OUT_OF_RANGE, "no axis 2");
  FAILS(view(p, "a", "m", STITCH_KIND_STRIDED, "[3]:[4611686018427387904]"), STITCH_OUT_OF_RANGE,
        "outside");
  FAILS(view(p, "a", "m", STITCH_KIND_CALL, ""), STITCH_INVALID_ARGUMENT, "no kind of view");
  FAILS(stitch_program_add_input(p, "a", "u8[size(x,0)]", 0, &last_error), STITCH_INVALID_ARGUMENT,
        "no value");
  FAILS(stitch_program_add_check(p, "n<64", NULL, &last_error), STITCH_TYPE_MISMATCH, "n = 64");
  FAILS(CALL("t.mix_recorded", N("x"), N("y"), STITCH_VALUES(STITCH_SIZE("k", "1/n"))),
        STITCH_TYPE_MISMATCH, "attribute \"k\"", "expected int", "float");
  cr_assert_eq(stitch_program_count(p, STITCH_PART_STEPS), 0);
}

PROGRAM_TEST(sizes, a_mutated_view_counts_with_its_gaps) {
  OK(view(p, "corner", "m", STITCH_KIND_INDEX, "[:2,:2]"));
  OK(view(p, "beside", "m", STITCH_KIND_INDEX, "[:2,2:]"));
  OK(view(p, "below", "m", STITCH_KIND_INDEX, "[2:,:2]"));
  FAILS(CALL("t.bump_recorded", N("corner", "beside")), STITCH_INVALID_ARGUMENT, "may overlap");
  OK(CALL("t.bump_recorded", N("corner", "below")));
}

PROGRAM_TEST(sizes, a_size_is_fixed_varies_or_may_vary) {
  static const struct {
    const char *text;
    int64_t at_bounds;
    stitch_variation variation;
  } cases[] = {{"size(v,1)*2", 16, STITCH_FIXED},       {"size(v,0)+1-n", 1, STITCH_FIXED},
               {"size(x,-1)//2", 32, STITCH_VARIES},    {"min(n,1)", 1, STITCH_VARIES},
               {"size(h,0)", 64, STITCH_MAY_VARY},      {"n-size(h,0)", 0, STITCH_MAY_VARY},
               {"n//2+cdiv(n,2)-n", 0, STITCH_MAY_VARY}};
  add_call(p, "t.mix_recorded", "x", NULL, "h");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    int64_t at_bounds;
    stitch_variation variation;
    OK(stitch_program_evaluate(p, cases[i].text, &at_bounds, &variation, &last_error));
    cr_assert(at_bounds == cases[i].at_bounds && variation == cases[i].variation, "%s",
              cases[i].text);
  }
}

PROGRAM_TEST(sizes, all_of_a_program_can_be_read_back) {
  add_input(p, "state", "u32[2]", STITCH_MUTATED_IF_WRITTEN);
  cr_assert_eq(item_of(p, STITCH_PART_INPUTS, 3).flags, 0);
  OK(stitch_program_add_slice(p, "one", "state", -1, "1 :", &last_error));
  OK(CALL("t.bump_recorded", N("one"), .name = "first"));
  OK(CALL("t.mix_recorded", N("x"), N("y"), STITCH_VALUES(STITCH_SIZE("k", "n - 1")), N("u32[n]"),
          .after = N("first")));
  OK(stitch_program_add_check(p, "n > 0", "why", &last_error));
  cr_assert_eq(item_of(p, STITCH_PART_INPUTS, 3).flags, STITCH_MUTATED);
  cr_assert_eq(item_of(p, STITCH_PART_DIMS, 0).source, 0);
  stitch_item one = item_of(p, STITCH_PART_STEPS, 0), call = item_of(p, STITCH_PART_STEPS, 2);
  cr_assert(one.kind == STITCH_KIND_SLICE && one.index == 4 && one.source == 3 && one.root == 3);
  cr_assert(one.axis == -1 && !strcmp(one.text, "1:"));
  cr_assert(call.kind == STITCH_KIND_CALL && call.index == 1 && call.version == 1);
  cr_assert(call.arg_count == 2 && call.args[0] == 0 && call.args[1] == STITCH_NO_INDEX);
  cr_assert(call.after_count == 1 && call.after[0] == 0 && call.attr_count == 1);
  cr_assert(call.attrs[0].type == STITCH_ATTR_SIZE && !strcmp(call.attrs[0].as.s, "n-1"));
  stitch_item y = item_of(p, STITCH_PART_VALUES, call.results[0]);
  cr_assert(y.kind == STITCH_KIND_RESULT && y.source == 1 && !strcmp(y.text, "u32[n]"));
  stitch_item check = item_of(p, STITCH_PART_STEPS, 3);
  cr_assert(check.kind == STITCH_KIND_CHECK && !strcmp(check.text, "n>0") &&
            !strcmp(check.name, "why"));
}

#define COPY(...)                                                                                  \
  stitch_program_copy(p, STITCH_STRUCT(stitch_copy_options, __VA_ARGS__), &copy, &last_error)

PROGRAM_TEST(sizes, an_empty_reshape_has_one_shape_whether_its_size_is_fixed_or_bound) {
  OK(view(p, "heads", "v", STITCH_KIND_RESHAPE, "[n,2,-1]"));
  stitch_program *copy;
  OK(COPY(.dims = STITCH_VALUES(STITCH_INT("n", 0))));
  cr_assert_str_eq(known_of(copy, "heads"), "[0,2,4]");
  stitch_program_release(copy);
}

PROGRAM_TEST(sizes, a_copy_renames_values_and_fixes_dimensions) {
  add_call(p, "t.mix_recorded", "x", NULL, "h");
  OK(view(p, "rows", "v", STITCH_KIND_INDEX, "[:size(h,0)-1]"));
  OK(stitch_program_add_check(p, "n!=2", NULL, &last_error));
  stitch_program *copy;
  OK(COPY(.names = STITCH_PAIRS({"h", "rows"}, {"rows", "h"})));
  cr_assert_str_eq(item_of(copy, STITCH_PART_STEPS, 1).text, "[:size(rows,0)-1]");
  stitch_program_release(copy);
  stitch_type types[] = {{STITCH_U32, 1, {5}}, {STITCH_U32, 2, {4, 6}}, {STITCH_F32, 2, {5, 8}}};
  OK(COPY(.input_types = types, .dims = STITCH_VALUES(STITCH_INT("n", 9))));
  cr_assert_str_eq(known_of(copy, "rows"), "[4,8]");
  cr_assert(!stitch_program_count(copy, STITCH_PART_DIMS) &&
            stitch_program_count(copy, STITCH_PART_STEPS) == 2);
  stitch_program_release(copy);
  types[2].shape[0] = 6;
  FAILS(COPY(.input_types = types), STITCH_TYPE_MISMATCH, "\"v\"", "f32[6,8], expected f32[5,8]");
  FAILS(COPY(.dims = STITCH_VALUES(STITCH_INT("n", 2))), STITCH_TYPE_MISMATCH, "does not hold");
  FAILS(COPY(.dims = STITCH_VALUES(STITCH_INT("n", 65))), STITCH_OUT_OF_RANGE, "bound of 64");
  FAILS(COPY(.names = STITCH_PAIRS({"h", "x"})), STITCH_INVALID_ARGUMENT, "defined twice");
}
