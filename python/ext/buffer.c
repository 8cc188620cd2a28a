/* Device memory of our own, and its export through DLPack. */
#include "ext.h"

#include "dlpack_versioned.h"

#include <stdlib.h>

#define BUFFER_CAPSULE "stitch_buffer" /* its context is the capsule of its device */

static void free_buffer(PyObject *capsule) {
  PyObject *device = PyCapsule_GetContext(capsule);
  stitch_device_free(HANDLE(stitch_device, device), PyCapsule_GetPointer(capsule, BUFFER_CAPSULE));
  Py_DECREF(device);
}

/* Gives the owner of the memory, and its address. */
static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule;
  Py_ssize_t bytes;
  if (!PyArg_ParseTuple(args, "On", &capsule, &bytes)) return NULL;
  stitch_device *device = HANDLE(stitch_device, capsule);
  void *memory;
  stitch_error error;
  if (!device || !succeeded(stitch_device_allocate(device, (size_t)bytes, &memory, &error), &error))
    return NULL;
  PyObject *buffer = PyCapsule_New(memory, BUFFER_CAPSULE, free_buffer);
  if (!buffer) {
    stitch_device_free(device, memory);
    return NULL;
  }
  PyCapsule_SetContext(buffer, Py_NewRef(capsule));
  return Py_BuildValue("NK", buffer, (unsigned long long)(uintptr_t)memory);
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule;
  unsigned long long to, from, bytes;
  if (!PyArg_ParseTuple(args, "OKKK", &capsule, &to, &from, &bytes)) return NULL;
  stitch_device *device = HANDLE(stitch_device, capsule);
  if (!device) return NULL;
  stitch_error error;
  stitch_status status;
  WITHOUT_GIL(status = stitch_device_copy(device, (void *)(uintptr_t)to, (void *)(uintptr_t)from,
                                          bytes, &error));
  return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

/* The consumer gets one of the first two members. */
typedef struct exported {
  DLManagedTensor legacy;
  versioned_tensor versioned;
  int64_t shape[STITCH_MAX_RANK], strides[STITCH_MAX_RANK];
  PyObject *buffer;
} exported;

/* A consumer may let go on any thread, and after Python has ended. */
static void free_exported(exported *self) {
  if (Py_IsInitialized()) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(self->buffer);
    PyGILState_Release(state);
  }
  free(self);
}

static void delete_legacy(DLManagedTensor *tensor) {
  free_exported(tensor->manager_ctx);
}

static void delete_versioned(versioned_tensor *tensor) {
  free_exported(tensor->manager);
}

/* A consumer that takes the tensor over renames the capsule. */
static void delete_unused(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE))
    delete_legacy(PyCapsule_GetPointer(capsule, LEGACY_CAPSULE));
  else if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE))
    delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
}

static bool set_shape(exported *self, PyObject *shape) {
  int64_t stride = 1;
  for (Py_ssize_t axis = PyTuple_Size(shape) - 1; axis >= 0; axis--) {
    self->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    self->strides[axis] = stride;
    stride *= self->shape[axis];
  }
  return !PyErr_Occurred();
}

static PyObject *export_buffer(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *buffer, *shape;
  int dtype, versioned;
  if (!PyArg_ParseTuple(args, "OiO!p", &buffer, &dtype, &PyTuple_Type, &shape, &versioned))
    return NULL;
  void *memory = PyCapsule_GetPointer(buffer, BUFFER_CAPSULE);
  if (!memory) return NULL;
  if (PyTuple_Size(shape) > STITCH_MAX_RANK)
    return raise_format(STITCH_OUT_OF_RANGE, "the rank is above %d", STITCH_MAX_RANK);
  exported *self = malloc(sizeof *self);
  if (!self) return PyErr_NoMemory();
  const stitch_device *device = HANDLE(stitch_device, PyCapsule_GetContext(buffer));
  DLTensor tensor = {memory,
                     stitch_device_describe(device)->device,
                     (int)PyTuple_Size(shape),
                     stitch_dtype_to_dlpack((stitch_dtype)dtype),
                     self->shape,
                     self->strides};
  *self = (exported){{tensor, self, delete_legacy},
                     {1, 0, self, delete_versioned, 0, tensor},
                     .buffer = Py_NewRef(buffer)};
  PyObject *capsule = NULL;
  if (set_shape(self, shape))
    capsule = versioned ? PyCapsule_New(&self->versioned, VERSIONED_CAPSULE, delete_unused)
                        : PyCapsule_New(&self->legacy, LEGACY_CAPSULE, delete_unused);
  if (!capsule) free_exported(self);
  return capsule;
}

PyMethodDef buffer_methods[] = {{"allocate", allocate, METH_VARARGS},
                                {"copy", copy, METH_VARARGS},
                                {"export", export_buffer, METH_VARARGS},
                                {0}};
