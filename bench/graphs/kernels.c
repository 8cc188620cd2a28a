/* The kernels, as plain functions and as a Stitch plugin. No handler gives a cost hint, since the
 * peers get none. */
#include "bench/graphs/contender.h"

stitch_status add_one(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  const task *own = args;
  value sum;
  for (int i = 0; i < VALUE_FLOATS; i++)
    sum.floats[i] = own->operands[0]->floats[i] + 1;
  *own->result = sum;
  return STITCH_OK;
}

stitch_status mix(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  const task *own = args;
  if (!*own->steps) return STITCH_OK;
  uint64_t state = 0;
  for (int i = 0; i < MOST_OPERANDS && own->operands[i]; i++)
    state = state * 3 + own->operands[i]->words[0];
  for (uint64_t step = *own->steps; step; step--)
    state = state * 6364136223846793005U + 1442695040888963407U;
  *own->result = (value){.words = {state}};
  return STITCH_OK;
}

static task task_of_call(const stitch_call *call) {
  task made = {call->results[0]->data, {NULL}, (const uint64_t *)(intptr_t)call->attrs[0].as.i};
  for (size_t i = 0; i < call->operand_count && i < MOST_OPERANDS; i++)
    made.operands[i] = call->operands[i]->data;
  return made;
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  task args = task_of_call(call);
  return recorder->task(recorder,
                        STITCH_TASK(.run = *(stitch_task_fn *const *)call->data, .args = &args,
                                    .args_bytes = sizeof args, .tiles = 1));
}

static stitch_status execute_add_one(const stitch_call *call, stitch_error *error) {
  return add_one(&(task){call->results[0]->data, {call->operands[0]->data}}, 0, 0, error);
}

static stitch_task_fn *const kernels[] = {add_one, mix};

#define HANDLER(name, ...)                                                                         \
  STITCH_HANDLER(name, .doc = "A kernel of the benchmark.", .infer = infer,                        \
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("first"),                              \
                                             STITCH_OPERAND("rest", .flags = STITCH_VARIADIC)),    \
                 .results = STITCH_OPERANDS(STITCH_OPERAND("result")),                             \
                 .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("steps_address", 0))), __VA_ARGS__)

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "bench",
    .handlers = STITCH_HANDLERS(
        HANDLER("bench.add_one", .cpu = STITCH_IMPL(.record = record), .data = &kernels[0]),
        HANDLER("bench.mix", .cpu = STITCH_IMPL(.record = record), .data = &kernels[1]),
        HANDLER("bench.execute_add_one", .cpu = STITCH_IMPL(.execute = execute_add_one)))));
