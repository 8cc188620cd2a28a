/* Binding the tensors of a call, and launching. */
#include "executable.h"

/* How a launch ends: see stitch_ffi._caller.Completion. */
enum { END_WAIT, END_ORDERED, END_HOLD };
/* Launches whose arrays are held before the next one waits for them. */
enum { MOST_PENDING = 256 };

static bool check_writable(const tensor *self) {
  if (!self->read_only && !self->misaligned) return true;
  return raise_format(STITCH_INVALID_ARGUMENT, "%U is written to, but it is %s", self->name,
                      self->read_only ? "read-only" : "not aligned to its elements");
}

static bool bind_input(py_runner *runner, input port, tensor *given, PyObject *caller) {
  if (port.mutated && !check_writable(given)) return false;
  stitch_error error;
  stitch_status status = STITCH_UNSUPPORTED;
  if (!given->misaligned)
    status = stitch_executable_bind_input(runner->handle, port.index, &given->dl, &error);
  if (status == STITCH_UNSUPPORTED && !port.mutated) {
    if (!tensor_compact(given, caller)) return false;
    status = stitch_executable_bind_input(runner->handle, port.index, &given->dl, &error);
  }
  return succeeded(status == STITCH_UNSUPPORTED ? STITCH_INVALID_ARGUMENT : status, &error);
}

bool bind_inputs(py_runner *runner, const input *inputs, py_call *call) {
  for (tensor *each = call->inputs; each < call->outs; each++)
    if (each->array && !bind_input(runner, *inputs++, each, call->caller)) return false;
  return true;
}

static py_runner *add_runner(py_executable *self) {
  py_runner *added = PyMem_Calloc(1, sizeof *added);
  if (!added) return (py_runner *)PyErr_NoMemory();
  stitch_error error;
  const input *bound = self->inputs + self->signature.operand_count;
  if (succeeded(stitch_executable_clone(self->first.handle, &added->handle, &error), &error) &&
      (!self->bound || bind_inputs(added, bound, self->bound))) {
    added->next = self->first.next;
    return self->first.next = added;
  }
  stitch_executable_release(added->handle);
  PyMem_Free(added);
  return NULL;
}

py_runner *claim_runner(py_executable *self) {
  py_runner *idle = &self->first;
  while (idle->busy && idle->next)
    idle = idle->next;
  if (idle->busy) idle = add_runner(self);
  if (idle) idle->busy = true;
  return idle;
}

static bool read_scalar(PyObject *value, const char *name, stitch_attr *out_value) {
  if (PyFloat_Check(value)) {
    *out_value = (stitch_attr)STITCH_FLOAT(name, PyFloat_AsDouble(value));
    return true;
  }
  if (PyLong_Check(value)) {
    int overflow;
    *out_value = (stitch_attr)STITCH_INT(name, PyLong_AsLongLongAndOverflow(value, &overflow));
    if (PyBool_Check(value)) out_value->type = STITCH_ATTR_BOOL;
    return !overflow || raise_format(STITCH_OUT_OF_RANGE, "%s does not fit in 64 bits", name);
  }
  PyObject *plain = PyObject_CallMethod(hooks(), "number", "Os", value, name);
  bool read = plain && read_scalar(plain, name, out_value);
  Py_XDECREF(plain);
  return read;
}

static bool set_scalar(py_runner *runner, const scalar *port, PyObject *given) {
  stitch_attr value = port->first_value;
  if (given && !read_scalar(given, value.name, &value)) return false;
  stitch_error error;
  if (!port->is_dim)
    return succeeded(stitch_executable_set_param(runner->handle, port->index, &value, &error),
                     &error);
  if (value.type != STITCH_ATTR_INT)
    return raise_format(STITCH_TYPE_MISMATCH, "%s is %R, expected an int", value.name, given);
  return succeeded(stitch_executable_set_dim(runner->handle, port->index, value.as.i, &error),
                   &error);
}

static bool allocate_output(const py_executable *self, py_runner *runner, size_t index,
                            PyObject *caller, tensor *made) {
  if (self->output_types) return tensor_allocate(made, &self->output_types[index], caller);
  stitch_type type;
  stitch_error error;
  return succeeded(stitch_executable_output_type(runner->handle, index, &type, &error), &error) &&
         tensor_allocate(made, &type, caller);
}

/* Fills `made` if `out` gives no array for the output. Returns the tensor that was bound. */
static const tensor *bind_output(const py_executable *self, py_runner *runner, size_t index,
                                 const py_call *call, tensor *made) {
  stitch_error error;
  const tensor *result = call->out_count && call->outs[index].array ? &call->outs[index] : made;
  if (result == made && !allocate_output(self, runner, index, call->caller, made)) return NULL;
  if (!check_writable(result)) return NULL;
  stitch_status status = stitch_executable_bind_output(runner->handle, index, &result->dl, &error);
  if (status == STITCH_UNSUPPORTED) status = STITCH_INVALID_ARGUMENT;
  return succeeded(status, &error) ? result : NULL;
}

/* Gives the arrays: a single one bare, else a tuple. `used` gets what keeps their memory alive. */
static PyObject *bind_outputs(const py_executable *self, py_runner *runner, const py_call *call,
                              PyObject *used) {
  if (call->end[SLOT_OUT] && call->out_count != self->output_count)
    return raise_format(STITCH_INVALID_ARGUMENT, "%U: out has %zu arrays, expected %zu",
                        self->signature.title, call->out_count, self->output_count);
  PyObject *results =
      self->output_count == 1 ? Py_NewRef(Py_None) : PyTuple_New((Py_ssize_t)self->output_count);
  for (size_t i = 0; results && i < self->output_count; i++) {
    tensor made;
    made.name = self->signature.title, made.array = made.capsule = NULL;
    const tensor *result = bind_output(self, runner, i, call, &made);
    if (!result || (used && PyList_Append(used, tensor_owner(result)))) {
      Py_CLEAR(results);
    } else if (self->output_count == 1) {
      Py_DECREF(results);
      results = Py_NewRef(result->array);
    } else {
      PyTuple_SetItem(results, (Py_ssize_t)i, Py_NewRef(result->array));
    }
    tensor_clear(&made);
  }
  return results;
}

/* On a GPU, a framework's own allocator may hold the intermediates. */
static bool bind_arena(py_runner *runner, PyObject *caller) {
  stitch_error error;
  size_t bytes;
  if (!succeeded(stitch_executable_arena_bytes(runner->handle, &bytes, &error), &error))
    return false;
  PyObject *address = PyObject_CallMethod(caller, "arena", "n", (Py_ssize_t)bytes);
  void *memory = address ? PyLong_AsVoidPtr(address) : NULL;
  Py_XDECREF(address);
  return !PyErr_Occurred() &&
         succeeded(stitch_executable_bind_arena(runner->handle, memory, bytes, &error), &error);
}

bool wait_for(py_runner *runner) {
  stitch_error error;
  stitch_status status;
  WITHOUT_GIL(status = stitch_executable_wait(runner->handle, &error));
  Py_CLEAR(runner->pending);
  return succeeded(status, &error);
}

static bool drop_finished(py_runner *runner) {
  if (!runner->pending) return true;
  if (PyList_Size(runner->pending) >= MOST_PENDING) return wait_for(runner);
  stitch_error error;
  bool finished = false;
  stitch_status status = stitch_executable_poll(runner->handle, &finished, &error);
  if (finished) Py_CLEAR(runner->pending);
  return succeeded(status, &error);
}

static bool hold(py_runner *runner, const py_call *call, PyObject *used) {
  for (const tensor *each = call->inputs; each < call->outs; each++)
    if (each->array && PyList_Append(used, tensor_owner(each))) return false;
  if (!runner->pending) runner->pending = PyList_New(0);
  return runner->pending && !PyList_Append(runner->pending, used);
}

static bool launch(py_runner *runner, void *stream) {
  stitch_error error;
  stitch_status status;
  WITHOUT_GIL(status = stitch_executable_launch(runner->handle, stream, &error));
  return succeeded(status, &error);
}

static bool launch_on_gpu(py_runner *runner, const py_call *call, PyObject *used) {
  PyObject *answer = PyObject_GetAttrString(call->caller, "completion");
  if (!answer) return false;
  long completion = PyLong_AsLong(answer);
  Py_DECREF(answer);
  return drop_finished(runner) && bind_arena(runner, call->caller) &&
         (completion != END_HOLD || hold(runner, call, used)) && launch(runner, call->stream) &&
         (completion != END_WAIT || wait_for(runner));
}

static PyObject *run(py_executable *self, py_runner *runner, py_call *call,
                     PyObject *const *scalars) {
  for (size_t i = 0; i < self->scalar_count; i++)
    if (!set_scalar(runner, &self->scalars[i], scalars[i])) return NULL;
  if (!bind_inputs(runner, self->inputs, call)) return NULL;
  PyObject *used = call->caller ? PyList_New(0) : NULL;
  if (call->caller && !used) return NULL;
  PyObject *results = bind_outputs(self, runner, call, used);
  if (results && !(self->gpu ? launch_on_gpu(runner, call, used) : launch(runner, NULL)))
    Py_CLEAR(results);
  Py_XDECREF(used);
  return results;
}

PyObject *executable_run(PyObject *object, py_call *call, PyObject *const *scalars) {
  py_executable *self = (py_executable *)object;
  py_runner *runner = claim_runner(self);
  if (!runner) return NULL;
  PyObject *results = run(self, runner, call, scalars);
  runner->busy = false;
  if (results && !self->output_count) {
    Py_DECREF(results);
    return Py_NewRef(Py_None);
  }
  return results && call->caller ? PyObject_CallMethod(call->caller, "finish", "(N)", results)
                                 : results;
}
