#ifndef TESTS_XLA_CUDA_HANDLERS_H
#define TESTS_XLA_CUDA_HANDLERS_H

#include "tests/xla/handlers.h"

/* The instantiate stage of both, with the type of its state. */
xla_handler LoadCode;
extern int64_t code_id;
extern const xla_type_info code_info;

/* y = x * factor. The first has the command-buffer trait, and takes two kernels and scratch. */
xla_handler ScaleCaptured, ScaleEager;
extern int cuda_launches;

#endif
