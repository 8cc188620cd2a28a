/* What the stand-in's own tests share. Each test runs in a process of its own. */
#ifndef CUDASIM_FIXTURE_H
#define CUDASIM_FIXTURE_H

#include "tests/cudasim/cudasim.h"

#include <criterion/criterion.h>
#include <cuda.h>
#include <string.h>

extern const unsigned char kernel_image[];
extern const struct cudasim *sim;
extern CUcontext context;
extern CUmodule module;
extern CUstream stream; /* non-blocking */

void start_driver(void);
#define SUITE(name) TestSuite(name, .init = start_driver, .timeout = 60)

/* A passing Criterion assertion is too slow for the loops here, so only failures reach it. */
void check_result(CUresult returned, CUresult expected, const char *call, int line);
#define RETURNS(call, expected) check_result(call, expected, #call, __LINE__)

#define OK(call) RETURNS(call, CUDA_SUCCESS)

#define MENTIONS(text, words) cr_assert(strstr(text, words), "'%s' lacks '%s'", text, words)

#define VIOLATES(call, error, words)                                                               \
  do {                                                                                             \
    RETURNS(call, CUDA_ERROR_##error);                                                             \
    MENTIONS(sim->last_violation(), words);                                                        \
  } while (0)

#define REFUSES(call, error, words)                                                                \
  do {                                                                                             \
    RETURNS(call, CUDA_ERROR_##error);                                                             \
    MENTIONS(sim->last_refusal(), words);                                                          \
  } while (0)

CUfunction kernel(const char *name);
CUstream new_stream(unsigned flags);
CUevent new_event(void);
CUgraph new_graph(void);
CUgraphExec instantiate(CUgraph graph);

/* These are complete when they return. */
CUdeviceptr upload(const void *bytes, size_t size);
CUdeviceptr zeros(size_t count);
int read_int(CUdeviceptr address);
int *page_locked_zeros(size_t count);

/* The parameters of a kernel that takes (out, in, n). They last until the next call. */
CUDA_KERNEL_NODE_PARAMS *call(const char *name, unsigned blocks, unsigned threads, CUdeviceptr out,
                              CUdeviceptr in, int n);
/* `*out = *in + n` */
CUDA_KERNEL_NODE_PARAMS *addition(CUdeviceptr out, CUdeviceptr in, int n);

CUresult enqueue(CUstream on, const CUDA_KERNEL_NODE_PARAMS *params);
CUresult run_kernel(const CUDA_KERNEL_NODE_PARAMS *params);
CUresult run_exec(CUgraphExec exec);
CUgraphNode add_node(CUgraph graph, CUgraphNode after, const CUDA_KERNEL_NODE_PARAMS *params);

/* A host function that adds one to an int. */
void count_up(void *counter);

#endif
