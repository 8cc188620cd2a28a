/* From Python's arguments to tensors. */
#include "call.h"

bool signature_init(py_signature *self, PyObject *description) {
  PyObject *title, *names, *tail_name;
  Py_ssize_t operands;
  if (!PyArg_Parse(description, "(UO!nO)", &title, &PyTuple_Type, &names, &operands, &tail_name))
    return false;
  *self = (py_signature){Py_NewRef(title),     Py_NewRef(names), PyDict_New(),
                         Py_NewRef(tail_name), (size_t)operands, (size_t)PyTuple_Size(names)};
  for (Py_ssize_t i = 0; self->slots && i < PyTuple_Size(names); i++) {
    PyObject *name = PyTuple_GetItem(names, i), *slot = PyLong_FromSsize_t(i);
    if (!slot || (name != Py_None && PyDict_SetItem(self->slots, name, slot)))
      Py_CLEAR(self->slots);
    Py_XDECREF(slot);
  }
  return self->slots != NULL;
}

void signature_clear(py_signature *self) {
  Py_CLEAR(self->title);
  Py_CLEAR(self->names);
  Py_CLEAR(self->slots);
  Py_CLEAR(self->tail_name);
}

static bool take_keywords(py_call *self, const py_signature *signature, size_t given,
                          PyObject *kwargs) {
  PyObject *name, *value;
  for (Py_ssize_t position = 0; PyDict_Next(kwargs, &position, &name, &value);) {
    PyObject *found = PyDict_GetItem(signature->slots, name);
    if (!found) {
      Py_XDECREF(PyObject_CallMethod(hooks(), "refuse_keyword", "OOO", signature->title, name,
                                     signature->slots));
      return false;
    }
    size_t slot = PyLong_AsSize_t(found);
    if (slot >= signature->operand_count)
      slot += self->operand_count - signature->operand_count;
    else if (slot < given)
      return PyErr_Format(PyExc_TypeError, "%U got multiple values for %R", signature->title, name);
    self->operands[slot] = value == Py_None ? NULL : value;
  }
  return true;
}

bool call_parse(py_call *self, const py_signature *signature, PyObject *args, PyObject *kwargs) {
  memset(self, 0, offsetof(py_call, small_tensors));
  size_t given = (size_t)PyTuple_Size(args);
  size_t tail = given > signature->operand_count ? given - signature->operand_count : 0;
  if (tail && signature->tail_name == Py_None)
    return PyErr_Format(PyExc_TypeError, "%U got %zu positional arguments, expected at most %zu",
                        signature->title, given, signature->operand_count);
  size_t slots = signature->slot_count + tail;
  self->operands =
      slots <= SMALL_CALL ? self->small_slots : PyMem_Calloc(slots, sizeof(PyObject *));
  if (!self->operands) return PyErr_NoMemory();
  self->operand_count = signature->operand_count + tail;
  self->keywords = self->operands + self->operand_count;
  self->end = self->operands + slots;
  for (size_t i = 0; i < given; i++) {
    PyObject *value = PyTuple_GetItem(args, (Py_ssize_t)i);
    self->operands[i] = value == Py_None ? NULL : value;
  }
  return !kwargs || take_keywords(self, signature, given, kwargs);
}

static bool is_several(PyObject *out) {
  return !is_ndarray(out) && (PyTuple_Check(out) || PyList_Check(out));
}

static PyObject *out_entry(PyObject *out, size_t index) {
  if (!is_several(out)) return Py_NewRef(out);
  PyObject *entry = PySequence_GetItem(out, (Py_ssize_t)index);
  if (entry == Py_None) Py_CLEAR(entry);
  return entry;
}

/* Gives each tensor its name and its array, which is not read yet. */
static bool list_tensors(py_call *self, const py_signature *signature) {
  PyObject *out = self->end[SLOT_OUT];
  self->out_count = !out ? 0 : is_several(out) ? (size_t)PySequence_Size(out) : 1;
  size_t count = self->operand_count + self->out_count;
  self->inputs = count <= SMALL_CALL ? self->small_tensors : PyMem_Malloc(count * sizeof(tensor));
  if (!self->inputs) return PyErr_NoMemory();
  self->outs = self->inputs + self->operand_count;
  for (size_t i = 0; i < count; i++) {
    tensor *each = &self->inputs[i];
    bool is_out = i >= self->operand_count;
    Py_ssize_t slot = is_out ? (Py_ssize_t)signature->slot_count + SLOT_OUT : (Py_ssize_t)i;
    each->name = is_out || i < signature->operand_count ? PyTuple_GetItem(signature->names, slot)
                                                        : signature->tail_name;
    each->array = is_out ? out_entry(out, i - self->operand_count) : Py_XNewRef(self->operands[i]);
    each->owner = NULL;
  }
  return !out || !PyErr_Occurred();
}

static bool find_caller(py_call *self, PyObject *device) {
  PyObject *arrays = PyList_New(0), *stream = self->end[SLOT_STREAM];
  for (const tensor *each = self->inputs; each < self->outs + self->out_count; each++)
    if (each->array) list_add(&arrays, Py_NewRef(each->array));
  self->caller = PyObject_CallMethod(hooks(), "Caller", "NOO", arrays, device ? device : Py_None,
                                     stream ? stream : Py_None);
  PyObject *handle = self->caller ? PyObject_GetAttrString(self->caller, "stream") : NULL;
  if (handle) self->stream = PyLong_AsVoidPtr(handle);
  Py_XDECREF(handle);
  return !PyErr_Occurred();
}

bool call_import(py_call *self, const py_signature *signature, PyObject *device) {
  if (!list_tensors(self, signature)) return false;
  tensor *end = self->outs + self->out_count;
  bool plain = !device && !self->end[SLOT_STREAM];
  for (const tensor *each = self->inputs; plain && each < end; each++)
    plain = !each->array || is_ndarray(each->array);
  if (!plain && !find_caller(self, device)) return false;
  for (tensor *each = self->inputs; each < end; each++)
    if (each->array && !tensor_import(each, each->array, self->caller)) return false;
  return true;
}

void call_clear(py_call *self) {
  for (size_t i = 0; self->inputs && i < self->operand_count + self->out_count; i++)
    tensor_clear(&self->inputs[i]);
  Py_XDECREF(self->caller);
  if (self->inputs != self->small_tensors) PyMem_Free(self->inputs);
  if (self->operands != self->small_slots) PyMem_Free(self->operands);
}
