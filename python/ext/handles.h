/* The C objects behind Python's, for this extension and for others.
 *
 * The `handle` of a Registry, a Program or a Device is a capsule with the name of its C type. The
 * pointer is valid for as long as a reference to the capsule is held. */
#ifndef STITCH_PYTHON_HANDLES_H
#define STITCH_PYTHON_HANDLES_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <stitch/stitch.h>

/* NULL, with an exception, if it is no such capsule: HANDLE(stitch_program, capsule). */
#define HANDLE(type, capsule) ((type *)PyCapsule_GetPointer(capsule, #type))

#endif
