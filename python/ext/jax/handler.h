/* The XLA FFI handler of the target "stitch_call". Exported modules hold such calls, so a change
 * to what follows needs a target of another name.
 *
 * Attributes  program   the text of a program file, with no dimensions
 *             name      for messages
 *             registry  which of the process's registries has its handlers
 *             traced    i64 array: the indices of the parameters that come as operands
 *             arena     i64: the index of the result that is the arena, or -1
 * Operands    the inputs, a scalar for each traced parameter, and perhaps a token
 * Results     the outputs, an alias of each mutated input, perhaps the arena, and perhaps a token
 */
#ifndef STITCH_JAX_HANDLER_H
#define STITCH_JAX_HANDLER_H

#include "xla/abi.h"

#include <stitch/stitch.h>

/* Each serves the stages instantiate and execute. */
xla_error *handle_on_cpu(xla_frame *frame);
xla_error *handle_on_cuda(xla_frame *frame);

/* What the handler needs of the module that it is linked into: the parsed program and, unless
 * `out_cpu` is NULL, a CPU device that lives as long as the process. */
stitch_status load_program(xla_span registry, xla_span text, stitch_program **out_program,
                           stitch_device **out_cpu, stitch_error *error);

#endif
