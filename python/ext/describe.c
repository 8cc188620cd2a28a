/* Descriptors and the parts of programs as plain tuples, of which Python makes its records. */
#include "ext.h"

static PyObject *text(const char *bytes) {
  if (!bytes) return Py_NewRef(Py_None);
  return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "replace");
}

PyObject *describe_shape(const stitch_type *type) {
  PyObject *shape = PyTuple_New(type->rank);
  for (int axis = 0; shape && axis < type->rank; axis++) {
    PyObject *size = PyLong_FromLongLong(type->shape[axis]);
    if (!size || PyTuple_SetItem(shape, axis, size)) Py_CLEAR(shape);
  }
  return shape;
}

PyObject *describe_type(const stitch_type *type) {
  return Py_BuildValue("sN", stitch_dtype_name(type->dtype), describe_shape(type));
}

static PyObject *describe_value(const stitch_attr *attr);

static PyObject *describe_element(const stitch_attr *attr, size_t index) {
  if (attr->type == STITCH_ATTR_INTS) return PyLong_FromLongLong(attr->as.ints[index]);
  if (attr->type == STITCH_ATTR_FLOATS) return PyFloat_FromDouble(attr->as.floats[index]);
  const stitch_attr *item = &attr->as.items[index];
  return Py_BuildValue("NN", text(item->name), describe_value(item));
}

static PyObject *describe_elements(const stitch_attr *attr) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < attr->count; i++)
    list_add(&list, describe_element(attr, i));
  PyTypeObject *container = attr->type == STITCH_ATTR_DICT ? &PyDict_Type : &PyTuple_Type;
  return PyObject_CallFunction((PyObject *)container, "N", list);
}

static PyObject *describe_value(const stitch_attr *attr) {
  switch (attr->type) {
  case STITCH_ATTR_BOOL: return PyBool_FromLong(attr->as.i != 0);
  case STITCH_ATTR_INT: return PyLong_FromLongLong(attr->as.i);
  case STITCH_ATTR_FLOAT: return PyFloat_FromDouble(attr->as.f);
  case STITCH_ATTR_STRING: return text(attr->as.s);
  case STITCH_ATTR_BYTES: return PyBytes_FromStringAndSize(attr->as.bytes, (Py_ssize_t)attr->count);
  case STITCH_ATTR_INTS:
  case STITCH_ATTR_FLOATS:
  case STITCH_ATTR_DICT: return describe_elements(attr);
  default: return Py_NewRef(Py_None);
  }
}

static PyObject *describe_operands(const stitch_operand *const *operands) {
  PyObject *list = PyList_New(0);
  for (; list && *operands; operands++)
    list_add(&list, Py_BuildValue("NIII", text((*operands)->name), (*operands)->dtypes,
                                  (*operands)->ranks, (unsigned)(*operands)->flags));
  return list;
}

static PyObject *describe_attrs(const stitch_attr_spec *const *specs) {
  PyObject *list = PyList_New(0);
  for (; list && *specs; specs++) {
    const stitch_attr_spec *spec = *specs;
    PyObject *value =
        spec->flags & STITCH_REQUIRED ? Py_NewRef(Py_None) : describe_value(&spec->value);
    list_add(&list, Py_BuildValue("NiNIN", text(spec->value.name), (int)spec->value.type, value,
                                  (unsigned)spec->flags, text(spec->doc)));
  }
  return list;
}

static PyObject *find_handler(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *registry;
  const char *name;
  if (!PyArg_ParseTuple(args, "Os", &registry, &name) || !HANDLE(stitch_registry, registry))
    return NULL;
  const stitch_handler *h;
  stitch_error error;
  if (!succeeded(stitch_registry_find(HANDLE(stitch_registry, registry), name, &h, &error), &error))
    return NULL;
  return Py_BuildValue("NNINNNNiIiii", text(h->name), text(h->doc), h->version,
                       describe_operands(h->operands), describe_operands(h->results),
                       describe_attrs(h->attrs), text(h->gradient), (int)h->batching,
                       (unsigned)h->flags, h->infer != NULL, h->cpu != NULL, h->cuda != NULL);
}

static PyObject *callable_handlers(const stitch_plugin *plugin) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && plugin && plugin->handlers[i]; i++)
    if (!(plugin->handlers[i]->flags & STITCH_RETIRED))
      list_add(&list, text(plugin->handlers[i]->name));
  return list;
}

static PyObject *list_files(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stitch_registry *registry = HANDLE(stitch_registry, capsule);
  PyObject *list = registry ? PyList_New(0) : NULL;
  for (size_t i = 0; list && stitch_registry_file(registry, i); i++) {
    const stitch_file *file = stitch_registry_file(registry, i);
    list_add(&list, Py_BuildValue("NiNN", PyUnicode_DecodeFSDefault(file->path), (int)file->state,
                                  text(file->reason), callable_handlers(file->plugin)));
  }
  return list;
}

static PyObject *describe_pairs(const stitch_pair *pairs) {
  PyObject *list = PyList_New(0);
  for (; list && pairs && pairs->key; pairs++)
    list_add(&list, Py_BuildValue("NN", text(pairs->key), text(pairs->value)));
  return PyObject_CallFunction((PyObject *)&PyDict_Type, "N", list);
}

static PyObject *describe_item(const stitch_item *item) {
  PyObject *dims = PyList_New(0);
  for (int axis = 0; dims && axis < item->type.rank; axis++)
    list_add(&dims, text(item->dims[axis]));
  return Py_BuildValue("NNNNINN", text(item->name), describe_pairs(item->metadata),
                       describe_type(&item->type), dims, (unsigned)item->flags,
                       describe_value(&item->value), text(item->handler));
}

static PyObject *list_items(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule;
  int part;
  if (!PyArg_ParseTuple(args, "Oi", &capsule, &part)) return NULL;
  const stitch_program *program = HANDLE(stitch_program, capsule);
  PyObject *list = program ? PyList_New(0) : NULL;
  for (size_t i = 0; list && i < stitch_program_count(program, part); i++) {
    stitch_item item = {sizeof item};
    stitch_error error;
    bool found = succeeded(stitch_program_item(program, part, i, &item, &error), &error);
    list_add(&list, found ? describe_item(&item) : NULL);
  }
  return list;
}

static PyObject *program_metadata(PyObject *Py_UNUSED(module), PyObject *capsule) {
  const stitch_program *program = HANDLE(stitch_program, capsule);
  return program ? describe_pairs(stitch_program_metadata(program, NULL)) : NULL;
}

PyMethodDef describe_methods[] = {{"handler", find_handler, METH_VARARGS},
                                  {"files", list_files, METH_O},
                                  {"items", list_items, METH_VARARGS},
                                  {"metadata", program_metadata, METH_O},
                                  {0}};
