/* The little of NumPy's C interface that a call needs. NumPy 1 and 2 agree on it, and declaring it
 * here lets the extension build with no NumPy at hand. */
#ifndef STITCH_PYTHON_NDARRAY_H
#define STITCH_PYTHON_NDARRAY_H

#include "handles.h"

typedef struct ndarray {
  PyObject ob_base;
  char *data;
  int rank;
  Py_ssize_t *shape, *strides; /* the strides in bytes */
  PyObject *base, *dtype;
  int flags;
} ndarray;

enum { NDARRAY_WRITEABLE = 0x400 };

/* Places in the table of the capsule _ARRAY_API. */
enum { NUMPY_ABI_VERSION_SLOT = 0, NUMPY_ARRAY_TYPE_SLOT = 2, NUMPY_NEW_ARRAY_SLOT = 94 };
enum { NUMPY_NEWEST_ABI = 0x02000000 };

typedef unsigned numpy_abi_version_fn(void);
/* PyArray_NewFromDescr, which takes over `dtype`. */
typedef PyObject *numpy_new_array_fn(PyTypeObject *type, PyObject *dtype, int rank,
                                     const Py_ssize_t *shape, const Py_ssize_t *strides, void *data,
                                     int flags, PyObject *parent);

#endif
