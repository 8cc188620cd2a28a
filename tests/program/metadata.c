#include "tests/program/common.h"

PROGRAM_TEST(metadata, scopes_nest_override_and_remove) {
  OK(stitch_program_push_scope(p, STITCH_PAIRS({"model", "a"}, {"layer", "0"}, {"debug", "1"}),
                               &last_error));
  OK(stitch_program_push_scope(p, STITCH_PAIRS({"layer", "1"}, {"debug", NULL}), &last_error));
  add_input(p, "w", "u32[2]", 0);
  OK(CALL("t.check", STITCH_NAMES("w"), .metadata = STITCH_PAIRS({"model", "b"})));
  OK(stitch_program_pop_scope(p, &last_error));
  OK(CALL("t.check", STITCH_NAMES("w")));
  OK(stitch_program_pop_scope(p, &last_error));
  FAILS(stitch_program_pop_scope(p, &last_error), STITCH_INVALID_ARGUMENT, "no metadata scope");
  OK(stitch_program_set_metadata(p, "w", STITCH_PAIRS({"layer", "mine"}), &last_error));
  OK(stitch_program_add_reshape(p, "view", "w", "[1,2]", &last_error));
  cr_assert_str_eq(pairs_text(item_of(p, STITCH_PART_CALLS, 0).metadata), "layer=1 model=b ");
  cr_assert_str_eq(pairs_text(item_of(p, STITCH_PART_CALLS, 1).metadata),
                   "debug=1 layer=0 model=a ");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "view")), "layer=mine model=a ");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, "x")), "");
  cr_assert_null(stitch_program_metadata(p, "absent"));
}

PROGRAM_TEST(metadata, a_bad_pair_is_explained) {
#define SET(...) stitch_program_set_metadata(p, NULL, STITCH_PAIRS(__VA_ARGS__), &last_error)
  OK(SET({"kept", "yes"}));
  FAILS(SET({"stitch.lanes", "a"}), STITCH_INVALID_ARGUMENT, "stitch.lanes", "reserved",
        "stitch.priority");
  FAILS(SET({"stitch.priority", "high"}), STITCH_INVALID_ARGUMENT, "\"high\"", "integer");
  FAILS(SET({"kept", "1"}, {"kept", "2"}), STITCH_INVALID_ARGUMENT, "repeated");
  FAILS(SET({"", "1"}), STITCH_INVALID_ARGUMENT, "empty");
  FAILS(SET({"a", "\xc0\x80"}), STITCH_INVALID_ARGUMENT, "UTF-8");
  cr_assert_str_eq(pairs_text(stitch_program_metadata(p, NULL)), "kept=yes ");
}
