/* The kernel of bench.add_one as a handler of XLA's FFI. It checks nothing, so it is cheaper than
 * one written with XLA's C++ binding. */
#include "adapters/xla/abi.h"
#include "bench/graphs/contender.h"

__attribute__((visibility("default"))) xla_handler xla_add_one;

xla_error *xla_add_one(xla_frame *frame) {
  if (xla_answer_probe(frame, frame->api ? xla_shared_minor(frame) : XLA_OLDEST_MINOR, 0))
    return NULL;
  add_one(&(task){frame->results.items[0]->data, {frame->operands.items[0]->data}}, 0, 0, NULL);
  return NULL;
}
