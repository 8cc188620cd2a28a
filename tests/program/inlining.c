#include "tests/program/common.h"

/* (a: u32[n]) -> (a[1:] + 2 k, a) */
static stitch_program *inner(fixture *f) {
  stitch_program *p = new_program(f);
  OK(stitch_program_push_scope(p, STITCH_PAIRS({"from", "inner"}), &last_error));
  add_input(p, "a", "u32[n]", 0);
  OK(stitch_program_add_slice(p, "rest", "a", 0, "1:", &last_error));
  OK(CALL("t.check", STITCH_NAMES("a"), .name = "guard"));
  add_call(p, "t.mix_recorded", "rest", NULL, "h");
  OK(CALL("t.mix_recorded", STITCH_NAMES("h"), STITCH_NAMES("y"),
          STITCH_VALUES(STITCH_PARAM("k", "k")), .after = STITCH_NAMES("guard")));
  OK(stitch_program_set_metadata(p, "y", STITCH_PAIRS({"role", "answer"}), &last_error));
  OK(stitch_program_set_metadata(p, NULL, STITCH_PAIRS({"author", "inner"}, {"licence", "free"}),
                                 &last_error));
  add_output(p, "y");
  add_output(p, "a");
  return p;
}

#define INLINE(prefix, arg, ...)                                                                   \
  stitch_program_inline(p, other, prefix, STITCH_NAMES(arg), STITCH_NAMES(__VA_ARGS__), &last_error)

ON_BOTH(inlining, a_program_runs_twice_inside_another_with_its_metadata) {
  stitch_program *p = new_program(f), *other = inner(f);
  add_input(p, "x", "u32[n]", 0);
  OK(stitch_program_set_metadata(p, NULL, STITCH_PAIRS({"author", "outer"}), &last_error));
  OK(stitch_program_push_scope(p, STITCH_PAIRS({"from", "outer"}, {"layer", "0"}), &last_error));
  OK(INLINE("one/", "x", "y1", "same1"));
  OK(INLINE("two/", "y1", "y2", "same2"));
  stitch_program_release(other);
  cr_assert_str_eq(pairs_text(item_of(p, STITCH_PART_CALLS, 4).metadata), "from=inner layer=0 ");
  cr_assert_str_eq(item_of(p, STITCH_PART_CALLS, 3).name, "two/guard");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "x")), "from=inner ");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "y2")), "role=answer ");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, NULL)), "author=outer licence=free ");
  add_output(p, "y2");
  add_output(p, "same2");
  stitch_executable *exe = compile(f, p, 0);
  DLTensor *y = counting(f, 8, 0), *same = counting(f, 9, 0);
  bind_both(exe, counting(f, 10, 0), y);
  OK(stitch_executable_bind_output(exe, 1, same, &last_error));
  set_k(exe, 5);
  run(exe);
  expect_counting(f, y, 22);
  expect_counting(f, same, 11);
  stitch_executable_release(exe);
}

PROGRAM_TEST(inlining, a_failure_half_way_leaves_the_program_as_it_was) {
  stitch_program *other = inner(f);
  FAILS(INLINE("in/", "v", "y", "same"), STITCH_TYPE_MISMATCH, "in/", "\"v\" is f32[64,8]",
        "u32[n]");
  FAILS(INLINE("in/", "x", "y"), STITCH_INVALID_ARGUMENT, "1 results", "expected 1 and 2");
  FAILS(INLINE("in/", "x", "y", "m"), STITCH_INVALID_ARGUMENT, "\"m\" is defined twice");
  FAILS(stitch_program_inline(p, p, "", NULL, NULL, &last_error), STITCH_INVALID_ARGUMENT,
        "itself");
  cr_assert(stitch_program_count(p, STITCH_PART_CALLS) == 0 && !stitch_program_metadata(p, "in/h"));
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "x")), "");
  OK(INLINE("in/", "x", "y", "same"));
  stitch_program_release(other);
}

PROGRAM_TEST(inlining, a_dimension_takes_the_size_of_the_argument_whatever_its_name) {
  stitch_program *other = new_program(f);
  add_input(other, "a", "u32[n]", 0);
  add_input(other, "table", "u32[4,6]", 0);
  OK(stitch_program_add_slice(other, "rows", "table", 0, ":n", &last_error));
  add_output(other, "rows");
  OK(stitch_program_add_dim(p, "few", 3, &last_error));
  add_input(p, "two", "u32[2]", 0);
  add_input(p, "some", "u32[few]", 0);
  OK(stitch_program_inline(p, other, "", STITCH_NAMES("two", "m"), STITCH_NAMES("y"), &last_error));
  OK(stitch_program_inline(p, other, "", STITCH_NAMES("some", "m"), STITCH_NAMES("z"),
                           &last_error));
  cr_assert_eq(stitch_program_count(p, STITCH_PART_STEPS), 2);
  cr_assert_str_eq(item_of(p, STITCH_PART_STEPS, 0).text, ":2");
  cr_assert_str_eq(item_of(p, STITCH_PART_STEPS, 1).text, ":few");
  stitch_program_release(other);
}

PROGRAM_TEST(inlining, a_view_stays_without_the_pairs_that_it_dropped) {
  stitch_program *other = new_program(f);
  add_input(other, "a", "u32[n]", 0);
  add_call(other, "t.mix_recorded", "a", NULL, "h");
  OK(stitch_program_set_metadata(other, "h", STITCH_PAIRS({"role", "all"}, {"unit", "V"}),
                                 &last_error));
  OK(stitch_program_add_slice(other, "rest", "h", 0, "1:", &last_error));
  OK(stitch_program_set_metadata(other, "rest", STITCH_PAIRS({"role", NULL}), &last_error));
  add_output(other, "rest");
  OK(INLINE("in/", "x", "y"));
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "y")), "unit=V ");
  stitch_program_release(other);
}

PROGRAM_TEST(inlining, an_input_that_is_passed_through_cannot_keep_its_name) {
  stitch_program *other = inner(f);
  const char *x = "x";
  FAILS(INLINE("in/", x, "y", x), STITCH_INVALID_ARGUMENT, "\"x\" is defined twice");
  stitch_program_release(other);
}

PROGRAM_TEST(inlining, a_value_that_is_given_twice_gets_the_pairs_of_both_inputs) {
  stitch_program *other = new_program(f);
  add_input(other, "a", "u32[n]", 0);
  add_input(other, "b", "u32[n]", 0);
  OK(stitch_program_set_metadata(other, "a", STITCH_PAIRS({"a", "1"}), &last_error));
  OK(stitch_program_set_metadata(other, "b", STITCH_PAIRS({"b", "2"}), &last_error));
  OK(stitch_program_inline(p, other, "", STITCH_NAMES("x", "x"), NULL, &last_error));
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "x")), "a=1 b=2 ");
  stitch_program_release(other);
}

PROGRAM_TEST(inlining, what_the_inputs_ask_of_their_arguments_is_checked_at_each_size) {
  stitch_program *other = new_program(f);
  add_input(other, "a", "u32[2*n+2]", 0);
  add_input(other, "b", "u32[n]", 0);
  OK(stitch_program_add_view(other, "y", "a", STITCH_KIND_INDEX, "[n]", &last_error));
  add_output(other, "y");
  OK(stitch_program_add_dim(p, "few", 31, &last_error));
  add_input(p, "short", "u32[few]", 0);
  FAILS(stitch_program_inline(p, other, "", STITCH_NAMES("x", "x"), STITCH_NAMES("y"), &last_error),
        STITCH_TYPE_MISMATCH, "\"x\" is u32[64]", "\"b\" expects u32[n]");
  cr_assert_eq(stitch_program_count(p, STITCH_PART_STEPS), 0);
  OK(stitch_program_inline(p, other, "", STITCH_NAMES("x", "short"), STITCH_NAMES("y"),
                           &last_error));
  stitch_program_release(other);
  static const struct {
    int64_t n, few;
    stitch_status status;
  } cases[] = {{8, 3, STITCH_OK},
               {8, 4, STITCH_TYPE_MISMATCH},
               {9, 3, STITCH_TYPE_MISMATCH},
               {0, 0, STITCH_TYPE_MISMATCH}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    stitch_program *fixed = NULL;
    const stitch_attr dims[] = {STITCH_INT("n", cases[i].n), STITCH_INT("few", cases[i].few), {0}};
    cr_assert_eq(stitch_program_copy(p, STITCH_STRUCT(stitch_copy_options, .dims = dims), &fixed,
                                     &last_error),
                 cases[i].status, "case %zu", i);
    stitch_program_release(fixed);
  }
}

PROGRAM_TEST(inlining, what_is_shared_by_name_must_agree) {
  stitch_program *other;
  OK(stitch_program_create(f->registry, &other, &last_error));
  OK(stitch_program_add_param(other, &(stitch_attr)STITCH_INT("k", 5), &last_error));
  FAILS(stitch_program_inline(p, other, "", NULL, NULL, &last_error), STITCH_INVALID_ARGUMENT,
        "parameter \"k\" starts as the int 5", "the int 1");
  OK(stitch_program_add_dim(other, "n", 3, &last_error));
  OK(stitch_program_add_check(other, "n>0", NULL, &last_error));
  FAILS(stitch_program_inline(p, other, "", NULL, NULL, &last_error), STITCH_INVALID_ARGUMENT,
        "dimension \"n\"", "bound 3", "64");
  stitch_program_release(other);
}

ON_DEVICE("cpu", inlining, programs_nest_deeper_than_their_names_can_be_long) {
  enum { DEPTH = 90 };
  stitch_program *other = inner(f);
  for (int level = 0; level < DEPTH; level++) {
    stitch_program *p = new_program(f);
    add_input(p, "a", "u32[n]", 0);
    add_call(p, "t.mix_recorded", "a", NULL, "h");
    OK(INLINE("ein längerer Name/", "h", "y", "same"));
    add_output(p, "y");
    add_output(p, "a");
    stitch_program_release(other);
    other = p;
  }
  stitch_executable *exe = compile(f, other, 0);
  DLTensor *y = counting(f, 4, 0);
  bind_both(exe, counting(f, 5, 0), y);
  OK(stitch_executable_bind_output(exe, 1, counting(f, 5, 0), &last_error));
  run(exe);
  expect_counting(f, y, DEPTH + 3);
  stitch_executable_release(exe);
}
