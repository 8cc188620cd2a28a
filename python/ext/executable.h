/* The base of stitch_ffi.Executable. */
#ifndef STITCH_PYTHON_EXECUTABLE_H
#define STITCH_PYTHON_EXECUTABLE_H

#include "call.h"

/* An executable of the library's. A call that finds all of them busy adds a clone. */
typedef struct py_runner {
  stitch_executable *handle;
  struct py_runner *next;
  bool busy;
  PyObject *pending; /* a list: what launches that may be unfinished use */
} py_runner;

typedef struct input {
  size_t index;
  bool mutated;
} input;

/* A parameter, or a dimension that no input sets. */
typedef struct scalar {
  size_t index;
  bool is_dim;
  stitch_attr first_value;
} scalar;

typedef struct py_executable {
  callable base;
  PyObject *program; /* its capsule */
  PyObject *gpu;     /* the Device, or NULL on the CPU */
  py_signature signature;
  py_runner first;
  input *inputs; /* those of the signature, then the bound ones */
  scalar *scalars;
  size_t scalar_count, output_count;
  stitch_type *output_types; /* NULL if the program has dimensions */
  py_signature bound_signature;
  py_call *bound;
} py_executable;

/* launch.c */
bool bind_inputs(py_runner *runner, const input *inputs, py_call *call);
py_runner *claim_runner(py_executable *self);
bool wait_for(py_runner *runner);

#endif
