/* A program's report, for scripts. */
#include "tools/inspect/report.h"

static void write_names(json_out *out, const char *key, const stitch_program *program,
                        const uint32_t *values, size_t count) {
  out_open(out, key, '[', ONE_LINE);
  for (size_t i = 0; i < count; i++)
    out_string(out, NULL, name_of_value(program, values[i]));
  out_close(out, ']');
}

static void write_attrs(json_out *out, const char *key, const stitch_attr *attrs, size_t count) {
  out_attr(out, key, &(stitch_attr)STITCH_DICT(key, attrs, count));
}

static void write_needs(json_out *out, const report *r) {
  out_open(out, "needs", '[', MANY_LINES);
  for (const need *n = r->needs; n < r->needs + r->need_count; n++) {
    out_open(out, NULL, '{', ONE_LINE);
    out_string(out, "handler", n->handler);
    out_int(out, "version", n->version);
    out_int(out, "calls", n->calls);
    out_string(out, "status", n->status);
    if (n->at_hand)
      out_int(out, "version_at_hand", n->at_hand->version);
    else
      out_string(out, "detail", n->detail);
    out_close(out, '}');
  }
  out_close(out, ']');
}

static void write_values(json_out *out, const stitch_program *program) {
  out_open(out, "values", '[', MANY_LINES);
  for (size_t i = 0; i < program->values.count; i++) {
    const stitch__value *value = &program->values.items[i];
    out_open(out, NULL, '{', ONE_LINE);
    out_string(out, "name", value->name);
    out_string(out, "kind", stitch__kind_name(value->kind));
    out_string(out, "type", value->dtype ? type_of_value(value, &(stitch__text){0}) : NULL);
    if (value->kind == STITCH_KIND_INPUT)
      out_bool(out, "mutated", value->mutated);
    else if (value->kind != STITCH_KIND_RESULT)
      out_string(out, "base", name_of_value(program, value->source));
    out_pairs(out, "metadata", value->metadata);
    out_close(out, '}');
  }
  out_close(out, ']');
}

static void write_way(json_out *out, const char *platform, way w) {
  out_open(out, platform, '{', ONE_LINE);
  out_string(out, "entry", w.entry);
  out_string(out, "reason", w.reason);
  out_close(out, '}');
}

static void write_calls(json_out *out, const report *r) {
  const stitch_program *program = r->program;
  out_open(out, "calls", '[', MANY_LINES);
  for (size_t i = 0; i < program->calls.count; i++) {
    const stitch__call *call = &program->calls.items[i];
    out_open(out, NULL, '{', ONE_LINE);
    out_string(out, "handler", call->handler_name);
    out_int(out, "version", call->version);
    out_string(out, "name", call->name);
    write_names(out, "args", program, call->values, call->operand_count);
    write_names(out, "results", program, call->values + call->operand_count, call->result_count);
    write_attrs(out, "attrs", call->attrs, call->attr_count);
    out_pairs(out, "metadata", call->metadata);
    write_way(out, "cpu", way_of_call(r, call, false));
    write_way(out, "cuda", way_of_call(r, call, true));
    out_close(out, '}');
  }
  out_close(out, ']');
}

static void write_graph(json_out *out, const stitch_program *program, const graph *g) {
  out_open(out, "graph", '{', MANY_LINES);
  out_int(out, "width", g->width);
  out_open(out, "critical_path", '[', ONE_LINE);
  for (uint32_t i = 0; i < g->critical_length; i++)
    out_int(out, NULL, g->critical_path[i]);
  out_close(out, ']');
  out_open(out, "edges", '[', MANY_LINES);
  for (const edge *e = g->edges; e < g->edges + g->edge_count; e++) {
    out_open(out, NULL, '{', ONE_LINE);
    out_int(out, "from", e->from);
    out_int(out, "to", e->to);
    out_string(out, "cause", e->cause);
    write_names(out, "values", program, e->values, e->value_count);
    out_close(out, '}');
  }
  out_close(out, ']');
  out_close(out, '}');
}

static void write_memory(json_out *out, const graph *g) {
  out_open(out, "memory", '{', MANY_LINES);
  out_int(out, "input_bytes", (int64_t)g->input_bytes);
  out_int(out, "output_bytes", (int64_t)g->output_bytes);
  out_int(out, "intermediate_bytes", (int64_t)g->intermediate_bytes);
  out_int(out, "shared_bytes", (int64_t)g->shared_bytes);
  if (g->arena_bytes >= 0) out_int(out, "arena_bytes", g->arena_bytes);
  out_close(out, '}');
}

void report_write(json_out *out, const report *r) {
  const stitch_program *program = r->program;
  out_open(out, "program", '{', MANY_LINES);
  out_string(out, "file", r->path);
  out_bool(out, "complete", r->graph);
  out_string(out, "problem", r->problem);
  write_needs(out, r);
  out_pairs(out, "metadata", program->metadata);
  out_open(out, "dims", '{', ONE_LINE);
  for (size_t i = 0; i < program->dims.count; i++)
    out_int(out, program->dims.items[i].name, program->dims.items[i].bound);
  out_close(out, '}');
  write_attrs(out, "params", program->params.items, program->params.count);
  write_names(out, "inputs", program, program->inputs.items, program->inputs.count);
  write_names(out, "outputs", program, program->outputs.items, program->outputs.count);
  write_values(out, program);
  write_calls(out, r);
  if (r->graph) {
    write_graph(out, program, r->graph);
    write_memory(out, r->graph);
  }
  out_close(out, '}');
}
