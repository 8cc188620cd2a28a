/* One call from Python: its arguments, its tensors and its launch. */
#ifndef STITCH_PYTHON_CALL_H
#define STITCH_PYTHON_CALL_H

#include "callable.h"
#include "ext.h"

/* ---- tensor.c: arrays as tensors. `caller` is a stitch_ffi._caller.Caller, or NULL for NumPy. */

typedef struct tensor {
  DLTensor dl;
  int64_t shape[STITCH_MAX_RANK], strides[STITCH_MAX_RANK];
  PyObject *name;    /* borrowed; for messages */
  PyObject *array;   /* NULL if it was left out */
  PyObject *capsule; /* if it came through DLPack, what keeps the memory alive */
  bool read_only;
  bool misaligned; /* in its address or its strides, which only NumPy allows */
} tensor;

extern PyTypeObject *ndarray_type;
bool tensors_init(void);

static inline bool is_ndarray(PyObject *object) {
  return PyObject_TypeCheck(object, ndarray_type);
}

/* Fills in the rest from `array`. */
bool tensor_read(tensor *self, PyObject *caller);
/* These two give the tensor a new array. */
bool tensor_allocate(tensor *self, const stitch_type *type, PyObject *caller);
bool tensor_compact(tensor *self, PyObject *caller);

static inline PyObject *tensor_owner(const tensor *self) {
  return self->capsule ? self->capsule : self->array;
}

void tensor_clear_foreign(tensor *self);
static inline void tensor_clear(tensor *self) {
  if (self->capsule) tensor_clear_foreign(self);
  Py_CLEAR(self->array);
}

/* ---- call.c ---- */

/* Operands, then keywords, of which the last are always these. */
enum { SLOT_OUT = -3, SLOT_STREAM = -2, SLOT_DEVICE = -1 };

/* Up to so many arguments need no allocation. */
enum { SMALL_CALL = 10 };

typedef struct py_signature {
  PyObject *title;
  PyObject *names;     /* a tuple: the name of each slot */
  PyObject *slots;     /* a dict: the slot of each name */
  PyObject *tail_name; /* of the variadic operands, or None */
  size_t operand_count, slot_count;
  PyObject *first_names[SMALL_CALL]; /* borrowed from `names` */
} py_signature;

/* From a tuple (title, names, operand count, tail name). */
bool signature_init(py_signature *self, PyObject *description);
void signature_clear(py_signature *self);

typedef struct py_call {
  /* Borrowed, and NULL where None or nothing was given. The keywords follow the operands. */
  PyObject **operands, **keywords, **end;
  size_t operand_count;
  tensor *inputs, *outs; /* one for each operand, and one for each entry of `out` */
  size_t out_count;
  PyObject *caller;
  void *stream;
  PyObject *small_slots[SMALL_CALL];
  tensor small_tensors[SMALL_CALL];
} py_call;

/* After call_parse, whatever it returned, call_clear must follow. */
bool call_parse(py_call *self, const py_signature *signature, arguments given);
/* `device` is a Device that is not the CPU, or NULL to follow the arguments. */
bool call_import(py_call *self, const py_signature *signature, PyObject *device);
void call_clear(py_call *self);

/* ---- executable.c ---- */

/* Runs with the inputs that are present. `scalars` has a value or NULL for each parameter, and
 * then for each dimension that no input sets. */
PyObject *executable_run(PyObject *executable, py_call *call, PyObject *const *scalars);

#endif
