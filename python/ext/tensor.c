/* NumPy's arrays are read directly, which is faster than DLPack and carries the dtypes of ml_dtypes
 * too. All others come through DLPack. */
#include "call.h"

#include "dlpack_versioned.h"
#include "ndarray.h"

enum { DTYPE_COUNT = 32 };

PyTypeObject *ndarray_type;
static numpy_new_array_fn *new_array;
static struct {
  PyObject *object; /* NULL until it is first needed */
  DLDataType dl;
} dtypes[DTYPE_COUNT]; /* by bit */

bool tensors_init(void) {
  PyObject *capsule = PyObject_CallMethod(hooks(), "numpy_interface", NULL);
  void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  Py_XDECREF(capsule);
  if (!table) return false;
  if (((numpy_abi_version_fn *)table[NUMPY_ABI_VERSION_SLOT])() > NUMPY_NEWEST_ABI)
    return PyErr_Format(PyExc_ImportError, "this release of stitch_ffi needs NumPy 1 or 2");
  ndarray_type = table[NUMPY_ARRAY_TYPE_SLOT];
  new_array = (numpy_new_array_fn *)table[NUMPY_NEW_ARRAY_SLOT];
  return true;
}

void tensor_clear_foreign(tensor *self) {
  /* A producer's deleter may run Python code, which must not meet our exception. */
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_CLEAR(self->capsule);
  Py_CLEAR(self->array);
  PyErr_Restore(type, value, traceback);
}

static bool check_rank(const tensor *self, int rank) {
  if (rank >= 0 && rank <= STITCH_MAX_RANK) return true;
  return raise_format(STITCH_OUT_OF_RANGE, "%U has rank %d, expected at most %d", self->name, rank,
                      STITCH_MAX_RANK);
}

static bool learn_dtype(int bit) {
  stitch_dtype dtype = 1U << bit;
  dtypes[bit].dl = stitch_dtype_to_dlpack(dtype);
  dtypes[bit].object = PyObject_CallMethod(hooks(), "numpy_dtype", "s", stitch_dtype_name(dtype));
  return dtypes[bit].object != NULL;
}

/* -1 after a failure. Nearly all arrays of a dtype share one object. */
static int find_dtype(const tensor *self, PyObject *dtype) {
  for (int bit = 0; bit < DTYPE_COUNT; bit++)
    if (dtypes[bit].object == dtype) return bit;
  PyObject *found = PyObject_CallMethod(hooks(), "dtype_bit", "OO", dtype, self->name);
  if (!found) return -1;
  int bit = (int)PyLong_AsLong(found);
  Py_DECREF(found);
  return dtypes[bit].object || learn_dtype(bit) ? bit : -1;
}

static bool read_ndarray(tensor *self) {
  const ndarray *array = (const ndarray *)self->array;
  int bit = find_dtype(self, array->dtype);
  if (bit < 0 || !check_rank(self, array->rank)) return false;
  self->dl =
      (DLTensor){array->data, {kDLCPU, 0}, array->rank, dtypes[bit].dl, self->shape, self->strides};
  int shift = __builtin_ctz(dtypes[bit].dl.bits / 8U);
  bool is_complex = 1U << bit & (STITCH_C64 | STITCH_C128), empty = false;
  uintptr_t offsets = (uintptr_t)array->data << is_complex;
  for (int axis = 0; axis < array->rank; axis++) {
    self->shape[axis] = array->shape[axis];
    self->strides[axis] = array->strides[axis] >> shift;
    if (array->shape[axis] > 1) offsets |= (uintptr_t)array->strides[axis];
    empty |= !array->shape[axis];
  }
  self->misaligned = !empty && offsets & ((1U << shift) - 1);
  self->read_only = !(array->flags & NDARRAY_WRITEABLE);
  return true;
}

/* The capsule is never renamed, so its own destructor frees the tensor. */
static const DLTensor *open_capsule(tensor *self) {
  if (PyCapsule_IsValid(self->capsule, LEGACY_CAPSULE))
    return &((DLManagedTensor *)PyCapsule_GetPointer(self->capsule, LEGACY_CAPSULE))->dl_tensor;
  if (!PyCapsule_IsValid(self->capsule, VERSIONED_CAPSULE)) {
    raise_format(STITCH_TYPE_MISMATCH, "%U: __dlpack__ gave %R, expected an unused DLPack capsule",
                 self->name, self->capsule);
    return NULL;
  }
  const versioned_tensor *managed = PyCapsule_GetPointer(self->capsule, VERSIONED_CAPSULE);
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
    self->capsule = Py_NewRef(capsule);
    self->read_only = immutable;
    self->misaligned = false;
  }
  Py_XDECREF(answer);
  const DLTensor *given = self->capsule ? open_capsule(self) : NULL;
  if (!given || !check_rank(self, given->ndim)) return false;
  self->dl = *given;
  if (given->ndim && !given->shape)
    return raise_format(STITCH_INVALID_ARGUMENT, "%U has a NULL shape", self->name);
  if (stitch_dtype_from_dlpack(given->dtype)) return true;
  return raise_format(STITCH_TYPE_MISMATCH,
                      "%U has a dtype that Stitch lacks (DLPack code %d, %d bits, %d lanes)",
                      self->name, given->dtype.code, given->dtype.bits, given->dtype.lanes);
}

bool tensor_read(tensor *self, PyObject *caller) {
  return is_ndarray(self->array) ? read_ndarray(self) : import_dlpack(self, caller);
}

/* Takes over `array`, which may be NULL after a failure. */
static bool replace(tensor *self, PyObject *array, PyObject *caller) {
  tensor_clear(self);
  self->array = array;
  return array && tensor_read(self, caller);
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
  return replace(self, copy, caller);
}

static PyObject *new_ndarray(const stitch_type *type) {
  int bit = __builtin_ctz(type->dtype);
  if (!dtypes[bit].object && !learn_dtype(bit)) return NULL;
  _Static_assert(sizeof *type->shape == sizeof(Py_ssize_t), "sizes have 64 bits");
  return new_array(ndarray_type, Py_NewRef(dtypes[bit].object), type->rank, type->shape, NULL, NULL,
                   0, NULL);
}

bool tensor_allocate(tensor *self, const stitch_type *type, PyObject *caller) {
  PyObject *array =
      caller ? PyObject_CallMethod(caller, "empty", "N", describe_type(type)) : new_ndarray(type);
  return replace(self, array, caller);
}
