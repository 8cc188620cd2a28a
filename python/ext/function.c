/* A handler as a function. It finds an executable of one call by a key: the device, the types and
 * the bits of the attributes. On a miss, the Python subclass makes one. */
#include "call.h"

typedef struct function {
  PyObject ob_base;
  py_signature signature;
  PyObject *parameters;  /* bytes: for each attribute, whether it may be a parameter */
  PyObject *executables; /* a dict */
} function;

/* Traces and metadata blocks that are open, in any thread. */
static Py_ssize_t open_scopes;

typedef struct key_builder {
  char *bytes;
  size_t length, capacity;
  char small[512];
} key_builder;

static bool grow(key_builder *self, size_t needed) {
  char *bytes = PyMem_Malloc(2 * needed);
  if (!bytes) return PyErr_NoMemory();
  memcpy(bytes, self->bytes, self->length);
  if (self->bytes != self->small) PyMem_Free(self->bytes);
  self->bytes = bytes;
  self->capacity = 2 * needed;
  return true;
}

static inline bool add_bytes(key_builder *self, const void *bytes, size_t count) {
  if (self->length + count > self->capacity && !grow(self, self->length + count)) return false;
  if (count) memcpy(self->bytes + self->length, bytes, count);
  self->length += count;
  return true;
}

static inline bool add_word(key_builder *self, int64_t word) {
  return add_bytes(self, &word, sizeof word);
}

static inline bool add_tag(key_builder *self, char tag) {
  return add_bytes(self, &tag, 1);
}

static bool add_text(key_builder *self, char tag, PyObject *text) {
  Py_ssize_t length;
  const char *bytes = PyUnicode_AsUTF8AndSize(text, &length);
  return bytes && add_tag(self, tag) && add_word(self, length) &&
         add_bytes(self, bytes, (size_t)length);
}

static bool add_rare_value(key_builder *self, PyObject *value) {
  PyObject *text = PyObject_CallMethod(hooks(), "attribute_text", "(O)", value);
  bool added = text && add_text(self, 'r', text);
  Py_XDECREF(text);
  return added;
}

static bool add_number(key_builder *self, PyObject *value) {
  if (PyFloat_CheckExact(value)) {
    double real = PyFloat_AsDouble(value);
    return add_tag(self, 'f') && add_bytes(self, &real, sizeof real);
  }
  int overflow = !PyLong_CheckExact(value) && !PyBool_Check(value);
  int64_t integer = overflow ? 0 : PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow) return add_rare_value(self, value);
  return add_tag(self, PyBool_Check(value) ? 'b' : 'i') && add_word(self, integer);
}

static bool add_value(key_builder *self, PyObject *value) {
  if (PyUnicode_CheckExact(value)) return add_text(self, 's', value);
  if (!PyTuple_CheckExact(value)) return add_number(self, value);
  bool added = add_tag(self, '(');
  for (Py_ssize_t i = 0; added && i < PyTuple_Size(value); i++)
    added = add_number(self, PyTuple_GetItem(value, i));
  return added && add_tag(self, ')');
}

static bool add_device(key_builder *self, PyObject *caller) {
  if (!caller) return add_word(self, 0);
  PyObject *number = PyObject_GetAttrString(caller, "device_key");
  bool added = number && add_word(self, PyLong_AsLongLong(number));
  Py_XDECREF(number);
  return added;
}

static bool add_types(key_builder *self, const tensor *tensors, size_t count) {
  bool added = add_word(self, (int64_t)count);
  for (const tensor *each = tensors; added && each < tensors + count; each++)
    added = each->array ? add_tag(self, (char)each->dl.ndim) &&
                              add_bytes(self, &each->dl.dtype, sizeof each->dl.dtype) &&
                              add_bytes(self, each->dl.shape, each->dl.ndim * sizeof(int64_t))
                        : add_tag(self, '-');
  return added;
}

static PyObject *make_key(const function *self, const py_call *call) {
  key_builder key;
  key.bytes = key.small, key.length = 0, key.capacity = sizeof key.small;
  bool added = add_device(&key, call->caller) &&
               add_types(&key, call->inputs, call->operand_count) &&
               add_types(&key, call->outs, call->out_count);
  const char *is_parameter = PyBytes_AsString(self->parameters);
  for (PyObject **attr = call->keywords; added && attr < call->end + SLOT_OUT; attr++) {
    bool in_key = *attr && !is_parameter[attr - call->keywords];
    added = in_key ? add_value(&key, *attr) : add_tag(&key, *attr ? 'p' : '-');
  }
  PyObject *bytes = added ? PyBytes_FromStringAndSize(key.bytes, (Py_ssize_t)key.length) : NULL;
  if (key.bytes != key.small) PyMem_Free(key.bytes);
  return bytes;
}

static PyObject *types_of(const tensor *tensors, size_t count) {
  PyObject *list = PyList_New(0);
  for (const tensor *each = tensors; list && each < tensors + count; each++) {
    stitch_type type = each->array ? stitch_type_of(&each->dl) : (stitch_type){0};
    list_add(&list, each->array ? describe_type(&type) : Py_NewRef(Py_None));
  }
  return list;
}

static PyObject *specialise(function *self, const py_call *call, PyObject *key) {
  PyObject *attrs = PyList_New(0);
  for (PyObject **attr = call->keywords; attr < call->end + SLOT_OUT; attr++)
    list_add(&attrs, Py_NewRef(*attr ? *attr : Py_None));
  PyObject *inputs = attrs ? types_of(call->inputs, call->operand_count) : NULL;
  PyObject *outs = inputs ? types_of(call->outs, call->out_count) : NULL;
  return PyObject_CallMethod((PyObject *)self, "_specialise", "ONNNO", key, inputs, outs, attrs,
                             call->caller ? call->caller : Py_None);
}

/* The parameters of the executable are those that were given, so they move to the front. */
static void gather_parameters(const function *self, py_call *call) {
  const char *is_parameter = PyBytes_AsString(self->parameters);
  PyObject **next = call->keywords;
  for (PyObject **attr = call->keywords; attr < call->end + SLOT_OUT; attr++)
    if (*attr && is_parameter[attr - call->keywords]) *next++ = *attr;
}

static PyObject *dispatch(function *self, py_call *call) {
  PyObject *key = make_key(self, call);
  if (!key) return NULL;
  PyObject *executable = Py_XNewRef(PyDict_GetItemWithError(self->executables, key));
  if (!executable) executable = specialise(self, call, key);
  Py_DECREF(key);
  if (!executable) return NULL;
  gather_parameters(self, call);
  PyObject *results = executable_run(executable, call, call->keywords);
  Py_DECREF(executable);
  return results;
}

static PyObject *function_call(PyObject *object, PyObject *args, PyObject *kwargs) {
  function *self = (function *)object;
  PyObject *results = NULL;
  if (open_scopes) {
    results = PyObject_CallMethod(object, "_in_scope", "OO", args, kwargs ? kwargs : Py_None);
    if (results != Py_NotImplemented) return results;
    Py_CLEAR(results);
  }
  py_call call;
  if (call_parse(&call, &self->signature, args, kwargs) &&
      call_import(&call, &self->signature, call.end[SLOT_DEVICE]))
    results = dispatch(self, &call);
  call_clear(&call);
  return results;
}

static PyObject *function_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
  PyObject *description, *parameters, *executables;
  if (!PyArg_ParseTuple(args, "OSO!", &description, &parameters, &PyDict_Type, &executables))
    return NULL;
  function *self = (function *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->parameters = Py_NewRef(parameters);
  self->executables = Py_NewRef(executables);
  if (!signature_init(&self->signature, description)) Py_CLEAR(self);
  return (PyObject *)self;
}

static void function_dealloc(PyObject *object) {
  function *self = (function *)object;
  signature_clear(&self->signature);
  Py_XDECREF(self->parameters);
  Py_XDECREF(self->executables);
  free_instance(object);
}

static PyType_Slot slots[] = {
    {Py_tp_new, function_new}, {Py_tp_dealloc, function_dealloc}, {Py_tp_call, function_call}, {0}};

PyType_Spec function_spec = {"stitch_ffi._core.Function", sizeof(function), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

static PyObject *count_scope(PyObject *Py_UNUSED(module), PyObject *opened) {
  open_scopes += opened == Py_True ? 1 : -1;
  return Py_NewRef(Py_None);
}

PyMethodDef function_methods[] = {{"count_scope", count_scope, METH_O}, {0}};
