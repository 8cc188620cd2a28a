/* A plugin or a host breaks a rule. It is told which, and the executable works afterwards. */
#include "tests/exec/rig.h"

/* The parameter k of bad.f chooses one. Its hooks ignore what the recorder answers. */
typedef enum mistake {
  NONE = 1,
  WRONG_PLATFORM,
  OVERLAPPING_COPY,
  ODD_FILL,
  MISALIGNED_FILL,
  WAIT_FOR_ITSELF,
  EDIT_WHILE_RECORDING,
  TASK_WITHOUT_FUNCTION,
  TASK_WITHOUT_ARGUMENTS,
  RECORD_WHILE_UPDATING,
  EDIT_PAST_THE_END,
} mistake;

enum { SIZE_THAT_CHANGES_THE_DTYPE = 5 };

static stitch_status copy_all(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  DLTensor *const *pair = args;
  memcpy(pair[1]->data, pair[0]->data, stitch_bytes(pair[0]));
  return STITCH_OK;
}

static stitch_status record(const stitch_call *call, stitch_recorder *r, stitch_error *error) {
  (void)error;
  const DLTensor *pair[] = {call->operands[0], call->results[0]};
  char *y = pair[1]->data;
  bool is_cpu = call->device->device.device_type == kDLCPU;
  switch (call->attrs[0].as.i) {
  case WRONG_PLATFORM:
    is_cpu ? r->kernel(r, STITCH_KERNEL("", "f")) : r->task(r, STITCH_TASK(copy_all));
    break;
  case OVERLAPPING_COPY: r->copy(r, y, y + 4, 8); break;
  case ODD_FILL: r->fill(r, y, 0, 3, 1); break;
  case MISALIGNED_FILL: r->fill(r, y + 1, 0, 2, 1); break;
  case WAIT_FOR_ITSELF: r->after(r, (const uint32_t[]){0}, 1); break;
  case EDIT_WHILE_RECORDING: cr_assert_null(r->edit_args(r, 0)); break;
  case TASK_WITHOUT_FUNCTION: r->task(r, STITCH_TASK(NULL)); break;
  case TASK_WITHOUT_ARGUMENTS: r->task(r, STITCH_TASK(copy_all, NULL, 8, 1)); break;
  default: break;
  }
  is_cpu ? r->task(r, STITCH_TASK(copy_all, pair, sizeof pair, 1))
         : r->copy(r, y, pair[0]->data, stitch_bytes(pair[0]));
  return STITCH_OK;
}

static stitch_status update(const stitch_call *call, stitch_recorder *r, stitch_error *error) {
  (void)error;
  if (call->attrs[0].as.i == RECORD_WHILE_UPDATING) r->fill(r, call->results[0]->data, 0, 1, 1);
  if (call->attrs[0].as.i == EDIT_PAST_THE_END) cr_assert_null(r->edit_args(r, 1));
  return STITCH_RECORD_AGAIN;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  *out_results = stitch_type_of(call->operands[0]);
  if (out_results->shape[0] == SIZE_THAT_CHANGES_THE_DTYPE) out_results->dtype = STITCH_F64;
  return STITCH_OK;
}

static const stitch_plugin *const *const plugins = STITCH_LIST(
    stitch_plugin,
    STITCH_PLUGIN("bad",
                  .handlers = STITCH_HANDLERS(STITCH_HANDLER(
                      "bad.f", .operands = STITCH_OPERANDS(STITCH_OPERAND("x")),
                      .results = STITCH_OPERANDS(STITCH_OPERAND("y")),
                      .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("k", NONE), STITCH_PARAMETER),
                                            STITCH_ATTR(STITCH_DICT("notes", NULL, 0))),
                      .infer = infer, .cpu = STITCH_IMPL(record, .update = update),
                      .cuda = STITCH_IMPL(record)))));

static void expect_a_copy(fixture *f, stitch_executable *exe, uint32_t first) {
  DLTensor *y = counting(f, 4, 0);
  bind_both(exe, counting(f, 4, first), y);
  set_k(exe, NONE);
  run(exe);
  expect_counting(f, y, first);
}

TEST_ON_BOTH_WITH(misuse, of_the_recorder_fails_the_launch_even_if_the_hook_goes_on, plugins) {
  static const char *const told[] = {
      [WRONG_PLATFORM] = "implementation cannot record a",
      [OVERLAPPING_COPY] = "the two ranges of a copy overlap",
      [ODD_FILL] = "got 3 bytes",
      [MISALIGNED_FILL] = "a fill needs aligned elements",
      [WAIT_FOR_ITSELF] = "command 0 cannot wait for command 0",
      [EDIT_WHILE_RECORDING] = "no command 0 to edit",
      [TASK_WITHOUT_FUNCTION] = "a task needs",
      [TASK_WITHOUT_ARGUMENTS] = "8 bytes of NULL arguments",
      [RECORD_WHILE_UPDATING] = "update can only edit",
      [EDIT_PAST_THE_END] = "no command 1 to edit",
  };
  stitch_executable *exe = compile_one(f, "bad.f", 0);
  expect_a_copy(f, exe, 1);
  for (mistake k = WRONG_PLATFORM; k <= (f->is_cuda ? EDIT_WHILE_RECORDING : EDIT_PAST_THE_END);
       k++) {
    set_k(exe, k);
    cr_assert_neq(stitch_executable_launch(exe, NULL, &last_error), STITCH_OK, "%s", told[k]);
    cr_assert(strstr(last_error.message, "bad.f") && strstr(last_error.message, told[k]), "%s",
              last_error.message);
    expect_a_copy(f, exe, k);
  }
  stitch_executable_release(exe);
}

TEST_ON_BOTH_WITH(misuse, a_size_that_breaks_a_view_or_changes_a_dtype_is_refused, plugins) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  add_call(program, "bad.f", "x", NULL, "y");
  OK(stitch_program_add_reshape(program, "pairs", "y", "[-1,2]", &last_error));
  add_output(program, "y");
  stitch_executable *exe = compile(f, program, 0);
  expect_a_copy(f, exe, 1);
  bind_both(exe, counting(f, 3, 0), counting(f, 3, 0));
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_TYPE_MISMATCH, "view \"pairs\"");
  expect_a_copy(f, exe, 2);
  bind_both(exe, counting(f, SIZE_THAT_CHANGES_THE_DTYPE, 0), NULL);
  FAILS(stitch_executable_launch(exe, NULL, &last_error), STITCH_TYPE_MISMATCH, "became f64[5]");
  expect_a_copy(f, exe, 3);
  stitch_executable_release(exe);
}

TEST_ON_BOTH_WITH(misuse, a_tensor_of_another_type_is_not_bound, plugins) {
  stitch_program *program = new_program(f);
  add_input(program, "square", "u32[n,n]", 0);
  add_output(program, "square");
  stitch_executable *exe = compile(f, program, 0);
  DLTensor *oblong = tensor_new_at(f, &(stitch_type){STITCH_U32, 2, {2, 3}}, NULL, 0);
  FAILS(stitch_executable_bind_input(exe, 0, oblong, &last_error), STITCH_TYPE_MISMATCH,
        "it is u32[2,3], expected u32[n,n]");
  FAILS(stitch_executable_bind_output(exe, 0, counting(f, 4, 0), &last_error), STITCH_TYPE_MISMATCH,
        "it is u32[4], expected u32[64,64] at the bounds");
  stitch_executable_release(exe);
}

static stitch_status add_with_notes(stitch_program *program, stitch_attr second) {
  const stitch_attr items[] = {STITCH_INT("a", 1), second};
  return stitch_program_add_call(program,
                                 STITCH_CALL("bad.f", STITCH_NAMES("x"), STITCH_NAMES("y"),
                                             STITCH_VALUES(STITCH_DICT("notes", items, 2))),
                                 &last_error);
}

static void refuse_broken_dictionaries(fixture *f) {
  stitch_program *program = new_program(f);
  add_input(program, "x", "u32[n]", 0);
  FAILS(add_with_notes(program, (stitch_attr)STITCH_INT("a", 2)), STITCH_INVALID_ARGUMENT,
        "\"a\" is repeated");
  FAILS(add_with_notes(program, (stitch_attr)STITCH_PARAM("b", "k")), STITCH_UNSUPPORTED,
        "cannot hold a parameter");
  FAILS(add_with_notes(program, (stitch_attr){"b"}), STITCH_INVALID_ARGUMENT,
        "0 is no attribute type");
  OK(add_with_notes(program, (stitch_attr)STITCH_INT("b", 2)));
  cr_assert_eq(stitch_program_count(program, STITCH_PART_CALLS), 1);
  stitch_program_release(program);
}

Test(misuse, a_broken_dictionary_leaves_the_program_as_it_was) {
  fixture_run("cpu", plugins, refuse_broken_dictionaries);
}

static void *allocate_askew(void *user, size_t bytes, size_t alignment) {
  (void)bytes, (void)alignment;
  static _Alignas(256) char block[64];
  ++*(int *)user;
  return block + 16;
}

static void count_down(void *user, void *memory) {
  (void)memory;
  --*(int *)user;
}

Test(misuse, a_buffer_that_is_not_aligned_goes_back_to_the_host) {
  int live = 0;
  stitch_device_options options = {sizeof options, .threads = 1,
                                   .buffer_allocator = {allocate_askew, count_down, &live}};
  stitch_device *device;
  OK(stitch_device_open("cpu", &options, &device, &last_error));
  void *buffer;
  FAILS(stitch_device_allocate(device, 8, &buffer, &last_error), STITCH_INVALID_ARGUMENT,
        "alignment of 256");
  cr_assert_eq(live, 0);
  stitch_device_release(device);
}
