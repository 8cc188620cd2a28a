/* What a step can do, and what is refused. */
#include "tests/format/support.h"

TestSuite(migration, .init = open_registries, .fini = close_registries);

#define TARGET(handler, version) ((const stitch_target[]){{handler, version}, {0}})

static const char *call_of(const char *handler, unsigned version, const char *rest) {
  return format("{\"stitch\": 1, \"params\": {\"k\": 5}, \"inputs\": [{\"name\": \"x\", \"type\": "
                "\"f32[2]\"}, {\"name\": \"y\", \"type\": \"f32[2]\"}], \"calls\": [{\"handler\": "
                "\"%s\", \"version\": %u, %s}]}",
                handler, version, rest ? rest : "\"args\": [\"x\"], \"results\": [\"p\"]");
}

static stitch_status change_nothing(stitch_migration *step, stitch_error *error) {
  (void)step, (void)error;
  return STITCH_OK;
}

Test(migration, goes_one_version_at_a_time_and_tells_each_step) {
  step_hook = change_nothing;
  stitch_program *program = program_of(with_plugin, call_of("t.three", 1, NULL));
  cr_assert_str_eq(steps_told, "call 0: t.three version 1 -> t.three version 2\n"
                               "call 0: t.three version 2 -> t.three version 3\n");
  const char *current = text_of(program), *old;
  HAS(current, "\"version\": 3");
  OK(write_for(program, TARGET("t.three", 1), &old));
  cr_assert_str_eq(steps_told, "call 0: t.three version 3 -> t.three version 2\n"
                               "call 0: t.three version 2 -> t.three version 1\n");
  HAS(old, "\"version\": 1");
  cr_assert_str_eq(text_of(program), current);
}

static stitch_status edit_attrs(stitch_migration *step, stitch_error *error) {
  (void)error;
  cr_assert(step->from_version == 2 && step->to_version == 3 && step->size == sizeof *step);
  const stitch_attr *size = step->get(step, "size"), *options = step->get(step, "options");
  cr_assert(size->type == STITCH_ATTR_PARAM && !step->get(step, "absent"));
  step->rename(step, "size", "n");
  step->remove(step, "options");
  /* What `get` gave is in canonical form, and outlives the edits. */
  cr_assert_str_eq(size->name, "size");
  char payload[] = {(char)options->as.items[0].count, (char)options->as.items[1].as.i};
  stitch_status status = step->set(step, &(stitch_attr)STITCH_BYTES("payload", payload, 2));
  memset(payload, 0, sizeof payload);
  return status;
}

Test(migration, renames_removes_and_retypes_attributes) {
  step_hook = edit_attrs;
  const char *call = JSON("args"
                          : ["x"], "results"
                          : ["p"], "attrs"
                          : {
                            "size" : {"param" : "k"},
                            "payload" : "text",
                            "options" : {"dict" : {"b" : 9, "a" : "abc"}}
                          });
  HAS(text_of(program_of(with_plugin, call_of("t.three", 2, call))),
      "\"attrs\": {\"n\": {\"param\": \"k\"}, \"payload\": {\"bytes\": \"0309\"}}");
}

static stitch_status shuffle(stitch_migration *step, stitch_error *error) {
  (void)error;
  bool is_upgrade = step->to_version == 3;
  cr_assert(step->operand_count == (is_upgrade ? 2 : 3) && step->result_count == 2);
  step->reorder_operands(step, is_upgrade ? (int32_t[]){1, -1, 0} : (int32_t[]){2, 0, 5}, 3);
  cr_assert_eq(step->operand_count, is_upgrade ? 3 : 2);
  return step->reorder_results(step, (int32_t[]){1, 0}, 2);
}

Test(migration, reorders_values_with_their_types_and_metadata) {
  step_hook = shuffle;
  const char *old =
      "\"name\": \"c\", \"args\": [\"x\", \"y\"], \"results\": [{\"name\": \"p\", \"type\": "
      "\"f32[2]\", \"metadata\": {\"a\": \"b\"}}, \"q\"]";
  stitch_program *program = program_of(
      with_plugin, call_of("t.three", 2, format("%s, \"metadata\": {\"c\": \"d\"}", old)));
  HAS(text_of(program), "\"args\": [\"y\", null, \"x\"], \"results\": [\"q\", {\"name\": \"p\", "
                        "\"type\": \"f32[2]\", \"metadata\": {\"a\": \"b\"}}]");
  const char *text;
  OK(write_for(program, TARGET("t.three", 2), &text));
  HAS(text, old);
  HAS(text, "\"metadata\": {\"c\": \"d\"}");
}

static const char *successor_of_old;

static stitch_status hand_on(stitch_migration *step, stitch_error *error) {
  (void)error;
  if (!strcmp(step->data, "t.older")) return step->hand_over(step, "t.old", 1);
  if (!strcmp(step->data, "t.old")) return step->hand_over(step, successor_of_old, 1);
  return step->to_version ? STITCH_OK : step->hand_over(step, "t.old", 1);
}

Test(migration, follows_successors_and_goes_back_to_them) {
  step_hook = hand_on;
  successor_of_old = "t.three";
  stitch_program *program = program_of(with_plugin, call_of("t.older", 1, NULL));
  HAS(steps_told,
      "t.older version 1 -> t.old version 1\ncall 0: t.old version 1 -> t.three version 1\n");
  HAS(text_of(program), "\"t.three\", \"version\": 3");
  const char *text;
  OK(write_for(program, TARGET("t.three", 0), &text));
  HAS(text, "\"t.old\", \"version\": 1");
}

Test(migration, a_successor_may_be_missing) {
  step_hook = hand_on;
  successor_of_old = "other.op";
  HAS(text_of(program_of(with_plugin, call_of("t.old", 1, NULL))), "\"other.op\", \"version\": 1");
}

static stitch_status stay_at_two(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->to_version == 2 ? step->hand_over(step, "t.three", step->from_version) : STITCH_OK;
}

Test(migration, detects_cycles) {
  step_hook = hand_on;
  successor_of_old = "t.older";
  FAILS(parse(call_of("t.old", 1, NULL), NULL), STITCH_INCOMPATIBLE,
        "cycle: t.old version 1 <- t.older version 1 <- t.old version 1");
  step_hook = stay_at_two;
  stitch_program *program = program_of(with_plugin, call_of("t.three", 3, NULL));
  FAILS(write_for(program, TARGET("t.three", 1), NULL), STITCH_INCOMPATIBLE, "cycle");
}

Test(migration, refuses_versions_out_of_reach_with_both_numbers_and_the_file) {
  FAILS(parse(call_of("t.three", 4, NULL), NULL), STITCH_INCOMPATIBLE, "version 4 of t.three",
        "newer than version 3 in (host)");
  FAILS(parse(call_of("t.recent", 3, NULL), NULL), STITCH_INCOMPATIBLE, "version 3 of t.recent",
        "version 5 in (host)", "older than version 4");
  stitch_program *program = program_of(with_plugin, call_of("t.recent", 5, "\"args\": []"));
  FAILS(write_for(program, TARGET("t.recent", 6), NULL), STITCH_INCOMPATIBLE, "target is version 6",
        "version 5");
  FAILS(write_for(program, TARGET("t.recent", 3), NULL), STITCH_INCOMPATIBLE,
        "older than version 4");
}

Test(migration, a_refusal_names_the_call_and_its_metadata) {
  const char *labels = "\"name\": \"c\", \"metadata\": {\"layer\": \"7\"}";
  FAILS(parse(call_of("t.recent", 6, labels), NULL), STITCH_INCOMPATIBLE,
        "call 0 \"c\" (t.recent) {layer=7}");
  FAILS(write_for(program_of(with_plugin, call_of("t.recent", 5, labels)), TARGET("t.recent", 4),
                  NULL),
        STITCH_INCOMPATIBLE, "call 0 \"c\" (t.recent) {layer=7}");
}

static stitch_status lack_first_step(stitch_migration *step, stitch_error *error) {
  if (step->from_version + step->to_version != 3) return STITCH_OK;
  return stitch_fail(error, STITCH_UNSUPPORTED, "lost\x1b[0m");
}

Test(migration, a_missing_step_is_an_error) {
  FAILS(parse(call_of("t.recent", 4, NULL), NULL), STITCH_INCOMPATIBLE, "from version 4 to 5",
        "no `upgrade`");
  FAILS(write_for(program_of(with_plugin, call_of("t.recent", 5, "\"args\": []")),
                  TARGET("t.recent", 4), NULL),
        STITCH_INCOMPATIBLE, "from version 5 to 4", "no `downgrade`");
  step_hook = lack_first_step;
  FAILS(parse(call_of("t.three", 1, NULL), NULL), STITCH_UNSUPPORTED, "line 1, column ", "call 0",
        "from version 1 to 2 ((host) has version 3): lost\\x1b[0m");
  stitch_program *program = program_of(with_plugin, call_of("t.three", 2, NULL));
  const char *before = text_of(program);
  FAILS(write_for(program, TARGET("t.three", 1), NULL), STITCH_UNSUPPORTED, "from version 2 to 1",
        "lost");
  cr_assert_str_eq(text_of(program), before);
  step_hook = change_nothing;
  FAILS(parse(call_of("t.old", 1, NULL), NULL), STITCH_INCOMPATIBLE, "does not hand the call over");
  FAILS(write_for(program, TARGET("t.three", 0), NULL), STITCH_INCOMPATIBLE, "has no t.three",
        "does not hand");
}

Test(migration, checks_targets) {
  stitch_program *program = program_of(with_plugin, call_of("far.away", 3, NULL));
  OK(write_for(program, TARGET("far.away", 3), NULL));
  OK(write_for(program, TARGET("t.three", 1), NULL));
  FAILS(write_for(program, TARGET("far.away", 2), NULL), STITCH_NOT_FOUND, "not at hand");
  FAILS(write_for(program, TARGET("t.tree", 2), NULL), STITCH_NOT_FOUND, "t.tree", "t.three");
  FAILS(write_for(program, (stitch_target[]){{"t.three", 1}, {"t.three", 2}, {0}}, NULL),
        STITCH_INVALID_ARGUMENT, "both version 1 and version 2");
}

static stitch_status spoil(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->set(step, &(stitch_attr)STITCH_STRING("n", "many"));
}

Test(migration, checks_its_result_like_a_new_call) {
  step_hook = spoil;
  FAILS(parse(call_of("t.three", 2, NULL), NULL), STITCH_TYPE_MISMATCH,
        "after the upgrade from t.three version 2", "expected int");
  FAILS(write_for(program_of(with_plugin, call_of("t.three", 3, NULL)), TARGET("t.three", 2), NULL),
        STITCH_TYPE_MISMATCH, "could not be read back", "expected int");
}

static int misuse;

/* Ignores the failure, as a hook may. */
static stitch_status misbehave(stitch_migration *step, stitch_error *error) {
  (void)error;
  switch (misuse) {
  case 0: step->remove(step, "absent"); break;
  case 1: step->rename(step, NULL, "n"); break;
  case 2: step->rename(step, "n", "m"); break;
  case 3: step->rename(step, "n", NULL); break;
  case 4: step->set(step, NULL); break;
  case 5: step->set(step, &(stitch_attr)STITCH_INTS("n", NULL, 2)); break;
  case 6: step->reorder_operands(step, (int32_t[]){1}, 1); break;
  case 7: step->reorder_operands(step, (int32_t[]){0, 1, 1}, 3); break;
  case 8: step->reorder_results(step, (int32_t[]){-2}, 1); break;
  case 9: step->reorder_results(step, NULL, 1); break;
  case 10: step->hand_over(step, "t.all", 0); break;
  case 11: step->hand_over(step, NULL, 1); break;
  case 12: return STITCH_FAILED;
  default: return STITCH_RECORD_AGAIN;
  }
  cr_assert_neq(step->remove(step, "m"), STITCH_OK);
  return STITCH_OK;
}

Test(migration, the_first_misuse_of_a_step_sticks) {
  static const char *const causes[] = {"\"absent\" to remove",
                                       "to rename",
                                       "has already",
                                       "no name",
                                       "sets NULL",
                                       "NULL address",
                                       "drop operand 0",
                                       "repeats operand 1",
                                       "has -2",
                                       "results is NULL",
                                       "version 0",
                                       "no name",
                                       "no message",
                                       "may not"};
  step_hook = misbehave;
  const char *call = call_of("t.three", 2,
                             JSON("args"
                                  : [ "x", "y" ], "results"
                                  : ["p"], "attrs"
                                  : {"n" : 1, "m" : 2}));
  for (misuse = 0; misuse < (int)(sizeof causes / sizeof *causes); misuse++) {
    cr_assert_gt(parse(call, NULL), STITCH_OK);
    HAS(last_error.message, causes[misuse]);
  }
}
