/* What a recording owns. */
#include "tests/exec/rig.h"
#ifdef STITCH_HAVE_CUDA
#include "tests/exec/cuda_host.h"
#endif

enum { TABLES = 8, SIZE = 5, FAIL_AFTERWARDS = -1, FAIL_BEFORE = -2 };

/* Table k holds 10 * k, 10 * k + 1, ... A recording borrows one, and copies it to its result. */
static struct table {
  DLTensor *values;
  int users;
} tables[TABLES];
static int live_states;

static void give_back(void *table) {
  cr_assert_gt(live_states, 0, "a resource outlived its site's state");
  cr_assert_gt(((struct table *)table)->users--, 0, "a resource was released twice");
}

static stitch_status borrow(stitch_recorder *recorder, struct table *table) {
  table->users++;
  return recorder->own(recorder, table, give_back);
}

static stitch_status record_copy(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  int64_t k = call->attrs[0].as.i;
  struct table *table = &tables[k < 0 ? 0 : k];
  if (k == FAIL_BEFORE) recorder->fill(recorder, NULL, 0, 3, 1);
  borrow(recorder, table);
  borrow(recorder, table);
  if (k == FAIL_AFTERWARDS) return stitch_fail(error, STITCH_FAILED, "no luck");
  return recorder->copy(recorder, call->results[0]->data, table->values->data,
                        stitch_bytes(call->results[0]));
}

static stitch_status only_borrow(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  (void)error;
  return borrow(recorder, &tables[call->attrs[0].as.i]);
}

static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  (void)call, (void)out_state, (void)error;
  live_states++;
  return STITCH_OK;
}

static void destroy(const void *data, void *state) {
  (void)data, (void)state;
  live_states--;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)call, (void)error;
  *out_results = (stitch_type){STITCH_U32, 1, {SIZE}};
  return STITCH_OK;
}

#define IMPL(...) STITCH_IMPL(.instantiate = instantiate, .destroy = destroy, __VA_ARGS__)
#define HANDLER(name, ...)                                                                         \
  STITCH_HANDLER(name, "Borrows.", .results = STITCH_OPERANDS(STITCH_OPERAND("y")),                \
                 .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", 1), STITCH_PARAMETER)),         \
                 .infer = infer, .cpu = IMPL(__VA_ARGS__), .cuda = IMPL(__VA_ARGS__),              \
                 .flags = STITCH_NOT_REENTRANT)

static const stitch_plugin *const *const plugins = STITCH_LIST(
    stitch_plugin,
    STITCH_PLUGIN("r", .handlers = STITCH_HANDLERS(
                           HANDLER("r.copy", .record = record_copy),
                           HANDLER("r.updated", .record = only_borrow, .update = only_borrow))));

static stitch_executable *compile_borrower(fixture *f, const char *handler, uint64_t flags) {
  for (uint32_t k = 0; k < TABLES; k++)
    tables[k].values = counting(f, SIZE, 10 * k);
  stitch_program *program = new_program(f);
  add_call(program, handler, NULL, NULL, "y");
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, flags);
  bind_both(exe, NULL, counting(f, SIZE, 0));
  return exe;
}

/* Bit k says whether table k is borrowed. */
static unsigned borrowed(void) {
  unsigned set = 0;
  for (int k = 0; k < TABLES; k++)
    set |= (unsigned)(tables[k].users != 0) << k;
  return set;
}

TEST_ON_BOTH_WITH(resources, each_is_released_after_its_last_launch, plugins) {
  for (int eager = 0; eager < 2; eager++) {
    stitch_executable *exe = compile_borrower(f, "r.copy", eager ? STITCH_EAGER : 0);
    DLTensor *ys[] = {counting(f, SIZE, 0), counting(f, SIZE, 0), counting(f, SIZE, 0)};
    for (int k = 1; k <= 3; k++) {
      bind_both(exe, NULL, ys[k - 1]);
      set_k(exe, k);
      OK(stitch_executable_launch(exe, NULL, &last_error));
    }
    if (stand_in(f)) cr_assert_eq(borrowed(), 1 << 1 | 1 << 2 | 1 << 3);
    OK(stitch_executable_wait(exe, &last_error));
    cr_assert_eq(borrowed(), 1 << 3);
    for (uint32_t k = 1; k <= 3; k++)
      expect_counting(f, ys[k - 1], 10 * k);
    stitch_executable_release(exe);
    cr_assert(!borrowed() && !live_states);
  }
}

TEST_ON_BOTH_WITH(resources, a_failed_recording_releases_its_own_and_no_others, plugins) {
  stitch_executable *exe = compile_borrower(f, "r.copy", 0);
  run(exe);
  set_k(exe, FAIL_AFTERWARDS);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_FAILED, "no luck");
  cr_assert_eq(borrowed(), 1 << 1);
  set_k(exe, FAIL_BEFORE);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT, "a fill");
  cr_assert_eq(borrowed(), 1 << 1);
  stitch_executable_release(exe);
  cr_assert_eq(borrowed(), 0);
}

TEST_ON_BOTH_WITH(resources, update_cannot_add_one, plugins) {
  stitch_executable *exe = compile_borrower(f, "r.updated", 0);
  run(exe);
  set_k(exe, 2);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_INVALID_ARGUMENT,
        "update can only");
  cr_assert_eq(borrowed(), 1 << 1);
  stitch_executable_release(exe);
  cr_assert_eq(borrowed(), 0);
}

#ifdef STITCH_HAVE_CUDA
Test(resources, a_hosts_capture_keeps_those_of_its_recording) {
  fixture opened, *f = &opened;
  fixture_open(f, "cuda", plugins);
  stitch_executable *exe = compile_borrower(f, "r.copy", 0);
  DLTensor *y = counting(f, SIZE, 0);
  bind_both(exe, NULL, y);
  hosts_graph graph = hosts_graph_capture(f, exe);
  for (int k = 2; k <= 3; k++) {
    set_k(exe, k);
    run(exe);
  }
  cr_assert_eq(borrowed(), 1 << 1 | 1 << 3);
  stitch_executable_release(exe);
  hosts_graph_replay(f, graph);
  expect_counting(f, y, 10);
  hosts_graph_close(f, graph);
  cr_assert(!borrowed() && !live_states);
  fixture_close(f);
}
#endif
