#include "tools/check/sample.h"
#include "base/attr.h"
#include "base/status.h"
#include "program/program.h"

#include <inttypes.h>
#include <math.h>

sample *sample_new(checker *c, const stitch__handler *handler, size_t operand_count,
                   size_t result_count, const stitch_attr *attrs) {
  size_t count = operand_count + result_count, attr_count = stitch__attrs_length(attrs);
  sample *s = NEW(c, sample, 1);
  *s = (sample){handler, NEW(c, stitch_type, count), operand_count, count,
                NEW(c, stitch_attr, attr_count + 1)};
  if (attr_count) memcpy(s->attrs, attrs, attr_count * sizeof *attrs);
  for (size_t i = operand_count; i < count; i++)
    s->types[i].dtype = STITCH_F32;
  return s;
}

sample *sample_copy(checker *c, const sample *s) {
  sample *copy = sample_new(c, s->handler, s->operand_count, s->count - s->operand_count, s->attrs);
  memcpy(copy->types, s->types, s->count * sizeof *s->types);
  copy->low = s->low;
  copy->high = s->high;
  copy->is_guess = s->is_guess;
  return copy;
}

const stitch_operand *sample_declared(const sample *s, size_t tensor) {
  static const stitch_operand surplus = {.name = "(surplus)", .flags = STITCH_VARIADIC};
  if (tensor < s->operand_count)
    return s->handler->operand_count ? stitch__declared_operand(s->handler, tensor) : &surplus;
  return s->handler->result_count ? stitch__declared_result(s->handler, tensor - s->operand_count)
                                  : &surplus;
}

bool sample_writes(const sample *s, size_t tensor) {
  return tensor >= s->operand_count || sample_declared(s, tensor)->flags & STITCH_MUTATED;
}

const char *sample_label(checker *c, const sample *s, size_t tensor) {
  bool is_operand = tensor < s->operand_count;
  const char *role = is_operand ? "operand" : "result", *name = sample_declared(s, tensor)->name;
  size_t position = is_operand ? tensor : tensor - s->operand_count;
  size_t declared = is_operand ? s->handler->operand_count : s->handler->result_count;
  if (position < declared && !(sample_declared(s, tensor)->flags & STITCH_VARIADIC))
    return format_text(c, "%s %s", role, name);
  return format_text(c, "%s %s[%zu]", role, name, position + 1 - declared);
}

static void append_attr(stitch_error *text, const stitch_attr *attr) {
  stitch__append(text, ", %s=", attr->name);
  switch (attr->type) {
  case STITCH_ATTR_BOOL: stitch__append(text, attr->as.i ? "true" : "false"); break;
  case STITCH_ATTR_INT: stitch__append(text, "%" PRId64, attr->as.i); break;
  case STITCH_ATTR_FLOAT: stitch__append(text, "%g", attr->as.f); break;
  case STITCH_ATTR_STRING: stitch__append(text, "\"%.40s\"", attr->as.s); break;
  case STITCH_ATTR_INTS:
    for (size_t i = 0; i < attr->count; i++)
      stitch__append(text, "%s%" PRId64, i ? "," : "[", attr->as.ints[i]);
    stitch__append(text, attr->count ? "]" : "[]");
    break;
  default: stitch__append(text, "(%s)", stitch__attr_type_name(attr->type));
  }
}

void sample_note(checker *c, const sample *s, const char *how) {
  stitch_error *text = &c->journal->call;
  const char *separator = "";
  stitch__set_message(text, "%s(", s->handler->descriptor.name);
  FOR_OPERANDS(i, s) {
    stitch__append(text, "%s%s: %s", separator, sample_declared(s, i)->name,
                   stitch__type_text(&s->types[i]).text);
    separator = ", ";
  }
  stitch__append(text, ")");
  for (const stitch_attr *attr = s->attrs; attr->name; attr++)
    append_attr(text, attr);
  for (size_t i = s->operand_count; i < s->count; i++)
    if (!s->types[i].dtype)
      stitch__append(text, ", without result %s", sample_declared(s, i)->name);
  if (how) stitch__append(text, ", %s", how);
}

static const char *declaration(checker *c, const stitch_type *type, int64_t dynamic_size) {
  stitch_error text;
  stitch__set_message(&text, "%s[", stitch_dtype_name(type->dtype));
  for (int axis = 0; axis < type->rank; axis++) {
    if (dynamic_size && type->shape[axis] == dynamic_size)
      stitch__append(&text, "%sn", axis ? "," : "");
    else
      stitch__append(&text, "%s%" PRId64, axis ? "," : "", type->shape[axis]);
  }
  return format_text(c, "%s]", text.message);
}

bool infers_results(const stitch__handler *handler) {
  const stitch_operand *const *result = handler->descriptor.results;
  while (*result && (*result)->type)
    result++;
  return handler->descriptor.infer || !*result;
}

static stitch_status add_call(checker *c, const sample *s, const stitch_attr *attrs,
                              int64_t dynamic_size, stitch_program *program) {
  const stitch_handler *handler = &s->handler->descriptor;
  size_t result_count = s->count - s->operand_count;
  const char **args = NEW(c, const char *, s->operand_count + 1);
  const char **results = NEW(c, const char *, result_count + 1);
  const char **stated = NEW(c, const char *, result_count + 1);
  for (size_t i = 0; i < s->count; i++) {
    bool is_present = s->types[i].dtype;
    const char *name = is_present ? sample_label(c, s, i) : "";
    const char *type = is_present ? declaration(c, &s->types[i], dynamic_size) : "";
    if (i >= s->operand_count) {
      results[i - s->operand_count] = name;
      stated[i - s->operand_count] = type;
      continue;
    }
    args[i] = name;
    uint64_t flags = sample_declared(s, i)->flags & STITCH_MUTATED;
    if (is_present) STITCH__TRY(stitch_program_add_input(program, name, type, flags, &c->error));
  }
  STITCH__TRY(stitch_program_add_call(
      program,
      STITCH_CALL(handler->name, args, results, attrs, infers_results(s->handler) ? NULL : stated),
      &c->error));
  FOR_RESULTS(i, s) {
    STITCH__TRY(stitch_program_add_output(program, results[i - s->operand_count], &c->error));
  }
  return STITCH_OK;
}

stitch_status sample_build(checker *c, const sample *s, int64_t dynamic_size,
                           stitch_program **out_program) {
  STITCH__TRY(stitch_program_create(c->registry, out_program, &c->error));
  if (dynamic_size) STITCH__TRY(stitch_program_add_dim(*out_program, "n", dynamic_size, &c->error));
  stitch_attr *attrs = sample_copy(c, s)->attrs;
  for (size_t i = 0; attrs[i].name; i++) {
    if (!(s->handler->descriptor.attrs[i]->flags & STITCH_PARAMETER)) continue;
    STITCH__TRY(stitch_program_add_param(*out_program, &attrs[i], &c->error));
    attrs[i] = (stitch_attr)STITCH_PARAM(attrs[i].name, attrs[i].name);
  }
  return add_call(c, s, attrs, dynamic_size, *out_program);
}

bool sample_infer(checker *c, sample *s) {
  sample_note(c, s, NULL);
  stitch_program *program;
  require(c, stitch_program_create(c->registry, &program, &c->error));
  stitch_status status = add_call(c, s, s->attrs, 0, program);
  bool is_valid = status == STITCH_OK;
  if (is_valid) {
    const stitch__call *call = &program->calls.items[0];
    const uint32_t *results = call->values + call->operand_count;
    FOR_RESULTS(i, s) {
      s->types[i] = stitch__value_type(&program->values.items[results[i - s->operand_count]]);
    }
    s->attrs = NEW(c, stitch_attr, call->attr_count + 1);
    for (size_t i = 0; i < call->attr_count; i++)
      require(c, stitch__attr_copy(c->region, &call->attrs[i], &s->attrs[i], &c->error));
  }
  stitch_program_release(program);
  /* Any other failure is the refusal of a call that we made up. */
  if (status == STITCH_INCOMPATIBLE && s->handler->types) fail(c, "%s", c->error.message);
  return is_valid;
}

const int64_t *sample_sizes(checker *c, const sample *s) {
  int64_t *sizes = NEW(c, int64_t, s->operand_count * STITCH_MAX_RANK + 1);
  FOR_OPERANDS(i, s) {
    for (int axis = 0; axis < s->types[i].rank; axis++) {
      int64_t size = s->types[i].shape[axis], *place = sizes;
      while (*place && *place != size)
        place++;
      if (size > 1) *place = size;
    }
  }
  return sizes;
}

sample *sample_resized(checker *c, const sample *s, int64_t from, int64_t to) {
  if (!infers_results(s->handler)) return NULL;
  sample *resized = sample_copy(c, s);
  FOR_OPERANDS(i, s) {
    for (int axis = 0; axis < s->types[i].rank; axis++)
      if (s->types[i].shape[axis] == from) resized->types[i].shape[axis] = to;
  }
  return sample_infer(c, resized) ? resized : NULL;
}

sample *sample_enlarged(checker *c, const sample *s, int64_t from, int64_t elements) {
  for (int64_t to = 2 * from + 1; to < 4 * elements; to = 2 * to + 1) {
    sample *resized = sample_resized(c, s, from, to);
    if (!resized) return NULL;
    resized->is_guess = true;
    FOR_ALL(i, resized) {
      if (element_count(&resized->types[i]) >= (size_t)elements) return resized;
    }
  }
  return NULL;
}

/* The second variation stays closer, for a handler that refuses the first. */
sample *sample_varied(checker *c, const sample *s, size_t index, int variation) {
  sample *varied = sample_copy(c, s);
  stitch_attr *attr = &varied->attrs[index];
  switch (attr->type) {
  case STITCH_ATTR_BOOL: attr->as.i = !attr->as.i; break;
  case STITCH_ATTR_INT:
    attr->as.i = (int64_t)((uint64_t)attr->as.i + (variation ? -1ULL : 1));
    break;
  case STITCH_ATTR_FLOAT:
    attr->as.f = isfinite(attr->as.f) ? attr->as.f / 2 + (variation ? 0 : 0.375) : 1;
    break;
  default: return NULL;
  }
  return attr->as.i != s->attrs[index].as.i && sample_infer(c, varied) ? varied : NULL;
}
