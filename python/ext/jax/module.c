/* The extension stitch_ffi._jax: the handler as capsules, and its way to Python's registries. */
#include "python/ext/handles.h"

#include "handler.h"
#include "site.h"

/* (registry: bytes) -> (Registry.handle, Device.handle) */
static PyObject *resolver;

static stitch_status take_exception(stitch_error *error) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *text = value ? PyObject_Str(value) : NULL;
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  stitch_fail(error, STITCH_FAILED, "cannot open the plugins: %s", message ? message : "");
  PyErr_Clear();
  Py_XDECREF(text);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return STITCH_FAILED;
}

/* Only compiling takes the GIL. Running and destroying a site never do. */
stitch_status load_program(xla_span registry, xla_span text, stitch_program **out_program,
                           stitch_device **out_cpu, stitch_error *error) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *pair = PyObject_CallFunction(resolver, "y#", registry.length ? registry.data : "",
                                         (Py_ssize_t)registry.length);
  stitch_registry *found = pair ? HANDLE(stitch_registry, PyTuple_GetItem(pair, 0)) : NULL;
  stitch_device *cpu = found ? HANDLE(stitch_device, PyTuple_GetItem(pair, 1)) : NULL;
  stitch_status status =
      cpu ? stitch_program_parse(found, text.data, text.length, NULL, out_program, error)
          : take_exception(error);
  if (out_cpu) *out_cpu = cpu;
  Py_XDECREF(pair);
  PyGILState_Release(gil);
  return status;
}

static PyObject *capsule_of(xla_handler *handler) {
  void *address;
  memcpy(&address, &handler, sizeof address);
  return PyCapsule_New(address, NULL, NULL);
}

static PyObject *handlers(PyObject *Py_UNUSED(module), PyObject *given) {
  resolver = Py_NewRef(given);
  return Py_BuildValue("{sNsN}", "cpu", capsule_of(handle_on_cpu), "CUDA",
                       capsule_of(handle_on_cuda));
}

static PyObject *list_of(const site_stats *stats, size_t count) {
  PyObject *list = PyList_New(0);
  for (const site_stats *each = stats; list && each < stats + count; each++) {
    PyObject *name = PyUnicode_DecodeUTF8(each->name, (Py_ssize_t)strlen(each->name), "replace");
    PyObject *row = Py_BuildValue("NKKKKK", name, each->clones, each->own_arenas, each->launches,
                                  each->node_updates, each->rebuilds);
    if (!row || PyList_Append(list, row)) Py_CLEAR(list);
    Py_XDECREF(row);
  }
  return list;
}

static PyObject *sites(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  size_t room = sites_describe(NULL, 0);
  site_stats *stats = PyMem_Calloc(room, sizeof *stats);
  if (!stats) return PyErr_NoMemory();
  size_t count = sites_describe(stats, room);
  PyObject *list = list_of(stats, count < room ? count : room);
  PyMem_Free(stats);
  return list;
}

static PyMethodDef methods[] = {{"handlers", handlers, METH_O}, {"sites", sites, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stitch_ffi._jax", NULL, -1, methods};

PyMODINIT_FUNC PyInit__jax(void) {
  return PyModule_Create(&definition);
}
