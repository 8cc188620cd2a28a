/* NumPy's arrays come through the buffer protocol, which is faster than DLPack and carries the
 * dtypes of ml_dtypes too. All others come through DLPack. */
#include "call.h"

#include "dlpack_versioned.h"

static struct {
  PyObject *ndarray, *empty, *dtype_attribute;
  PyObject *bits;       /* a dict that fills itself: dtype -> stitch_dtype, or 0 */
  PyObject *dtypes[32]; /* by bit, once needed */
} numpy;

bool tensors_init(void) {
  PyObject *module = PyImport_ImportModule("numpy");
  if (module) numpy.ndarray = PyObject_GetAttrString(module, "ndarray");
  if (numpy.ndarray) numpy.empty = PyObject_GetAttrString(module, "empty");
  if (numpy.empty) numpy.dtype_attribute = PyUnicode_InternFromString("dtype");
  if (numpy.dtype_attribute) numpy.bits = PyObject_GetAttrString(hooks(), "dtype_bits");
  Py_XDECREF(module);
  return numpy.bits != NULL;
}

bool is_ndarray(PyObject *object) {
  return PyObject_TypeCheck(object, (PyTypeObject *)numpy.ndarray);
}

void tensor_clear(tensor *self) {
  /* A producer's deleter may run Python code, which must not meet our exception. */
  PyObject *type = NULL, *value = NULL, *traceback = NULL;
  if (self->owner != self->array) PyErr_Fetch(&type, &value, &traceback);
  Py_CLEAR(self->array);
  Py_CLEAR(self->owner);
  if (type) PyErr_Restore(type, value, traceback);
}

static bool check_rank(const tensor *self, int rank) {
  if (rank >= 0 && rank <= STITCH_MAX_RANK) return true;
  return raise_format(STITCH_OUT_OF_RANGE, "%U has rank %d, expected at most %d", self->name, rank,
                      STITCH_MAX_RANK);
}

static stitch_dtype dtype_of(const tensor *self) {
  PyObject *dtype = PyObject_GetAttr(self->array, numpy.dtype_attribute);
  PyObject *bit = dtype ? PyObject_GetItem(numpy.bits, dtype) : NULL;
  stitch_dtype found = bit ? (stitch_dtype)PyLong_AsLong(bit) : 0;
  if (bit && !found)
    raise_format(STITCH_TYPE_MISMATCH, "%U has the dtype %S, which Stitch lacks", self->name,
                 dtype);
  Py_XDECREF(bit);
  Py_XDECREF(dtype);
  return found;
}

static void read_view(tensor *self, const Py_buffer *view, stitch_dtype dtype) {
  self->dl = (DLTensor){view->buf,   {kDLCPU, 0},  view->ndim, stitch_dtype_to_dlpack(dtype),
                        self->shape, self->strides};
  int shift = __builtin_ctzl((unsigned long)view->itemsize);
  uintptr_t odd = (uintptr_t)view->buf << (dtype & (STITCH_C64 | STITCH_C128) ? 1 : 0);
  for (int axis = 0; axis < view->ndim; axis++) {
    self->shape[axis] = view->shape[axis];
    self->strides[axis] = view->strides[axis] >> shift;
    if (view->shape[axis] > 1) odd |= (uintptr_t)view->strides[axis];
  }
  self->misaligned = view->len && odd & (uintptr_t)(view->itemsize - 1);
  self->read_only = view->readonly;
}

/* `dtype` is 0 if it is not known yet. */
static bool import_ndarray(tensor *self, stitch_dtype dtype) {
  if (!dtype) dtype = dtype_of(self);
  Py_buffer view;
  if (!dtype || PyObject_GetBuffer(self->array, &view, PyBUF_STRIDES)) return false;
  bool fits = check_rank(self, view.ndim);
  if (fits) read_view(self, &view, dtype);
  PyBuffer_Release(&view);
  self->owner = Py_NewRef(self->array);
  return fits;
}

/* The capsule is never renamed, so its own destructor frees the tensor. */
static const DLTensor *open_capsule(tensor *self) {
  if (PyCapsule_IsValid(self->owner, LEGACY_CAPSULE))
    return &((DLManagedTensor *)PyCapsule_GetPointer(self->owner, LEGACY_CAPSULE))->dl_tensor;
  if (!PyCapsule_IsValid(self->owner, VERSIONED_CAPSULE)) {
    raise_format(STITCH_TYPE_MISMATCH, "%U: __dlpack__ gave %R, expected an unused DLPack capsule",
                 self->name, self->owner);
    return NULL;
  }
  const versioned_tensor *managed = PyCapsule_GetPointer(self->owner, VERSIONED_CAPSULE);
  if (managed->major != 1) {
    raise_format(STITCH_INCOMPATIBLE, "%U is of DLPack %u, expected 1", self->name, managed->major);
    return NULL;
  }
  self->read_only |= (managed->flags & (VERSIONED_READ_ONLY | VERSIONED_IS_COPY)) != 0;
  return &managed->tensor;
}

static bool import_dlpack(tensor *self, PyObject *caller) {
  PyObject *answer = PyObject_CallMethod(caller, "export", "OO", self->array, self->name), *capsule;
  int immutable;
  if (answer && PyArg_Parse(answer, "(Op)", &capsule, &immutable)) {
    self->owner = Py_NewRef(capsule);
    self->read_only = immutable;
    self->misaligned = false;
  }
  Py_XDECREF(answer);
  const DLTensor *given = self->owner ? open_capsule(self) : NULL;
  if (!given || !check_rank(self, given->ndim)) return false;
  self->dl = *given;
  if (given->ndim && !given->shape)
    return raise_format(STITCH_INVALID_ARGUMENT, "%U has a NULL shape", self->name);
  if (stitch_dtype_from_dlpack(given->dtype)) return true;
  return raise_format(STITCH_TYPE_MISMATCH,
                      "%U has a dtype that Stitch lacks (DLPack code %d, %d bits, %d lanes)",
                      self->name, given->dtype.code, given->dtype.bits, given->dtype.lanes);
}

/* Takes over `array`, which may be NULL after a failure. */
static bool replace(tensor *self, PyObject *array, stitch_dtype dtype, PyObject *caller) {
  tensor_clear(self);
  self->array = array;
  if (!array) return false;
  return is_ndarray(array) ? import_ndarray(self, dtype) : import_dlpack(self, caller);
}

bool tensor_import(tensor *self, PyObject *array, PyObject *caller) {
  return replace(self, Py_NewRef(array), 0, caller);
}

static PyObject *compact_foreign(const tensor *self, PyObject *caller) {
  stitch_type type = stitch_type_of(&self->dl), strides = type;
  memcpy(strides.shape, self->dl.strides, (size_t)type.rank * sizeof(int64_t));
  unsigned long long address = (uintptr_t)self->dl.data + self->dl.byte_offset;
  return PyObject_CallMethod(caller, "compact", "OKNN", self->array, address, describe_type(&type),
                             describe_shape(&strides));
}

bool tensor_compact(tensor *self, PyObject *caller) {
  PyObject *copy = is_ndarray(self->array) ? PyObject_CallMethod(self->array, "copy", "s", "C")
                                           : compact_foreign(self, caller);
  return replace(self, copy, 0, caller);
}

static PyObject *new_ndarray(const stitch_type *type) {
  PyObject **dtype = &numpy.dtypes[__builtin_ctz(type->dtype)];
  if (!*dtype)
    *dtype = PyObject_CallMethod(hooks(), "numpy_dtype", "s", stitch_dtype_name(type->dtype));
  PyObject *shape = *dtype ? describe_shape(type) : NULL;
  PyObject *array = shape ? PyObject_CallFunctionObjArgs(numpy.empty, shape, *dtype, NULL) : NULL;
  Py_XDECREF(shape);
  return array;
}

bool tensor_allocate(tensor *self, const stitch_type *type, PyObject *caller) {
  PyObject *array =
      caller ? PyObject_CallMethod(caller, "empty", "N", describe_type(type)) : new_ndarray(type);
  return replace(self, array, type->dtype, caller);
}
