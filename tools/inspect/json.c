#include "tools/inspect/json.h"
#include "base/attr.h"
#include "tools/common/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void new_line(const json_out *out) {
  fprintf(out->stream, "\n%*s", 2 * out->depth, "");
}

static void start_item(json_out *out, const char *key) {
  if (out->has_items) fputs(out->one_line_from ? ", " : ",", out->stream);
  if (out->depth && !out->one_line_from) new_line(out);
  out->has_items = true;
  if (!key) return;
  terminal_print_json(out->stream, key);
  fputs(": ", out->stream);
}

void out_open(json_out *out, const char *key, char bracket, json_layout layout) {
  start_item(out, key);
  fputc(bracket, out->stream);
  out->depth++;
  out->has_items = false;
  if (layout == ONE_LINE && !out->one_line_from) out->one_line_from = out->depth;
}

void out_close(json_out *out, char bracket) {
  out->depth--;
  if (out->has_items && !out->one_line_from) new_line(out);
  if (out->depth < out->one_line_from) out->one_line_from = 0;
  out->has_items = true;
  fputc(bracket, out->stream);
}

void out_open_report(json_out *out) {
  out_open(out, NULL, '{', MANY_LINES);
  out_int(out, "stitch_inspect", REPORT_VERSION);
}

void out_close_report(json_out *out) {
  out_close(out, '}');
  fputc('\n', out->stream);
}

void out_string(json_out *out, const char *key, const char *text) {
  start_item(out, key);
  if (text)
    terminal_print_json(out->stream, text);
  else
    fputs("null", out->stream);
}

void out_bool(json_out *out, const char *key, bool value) {
  start_item(out, key);
  fputs(value ? "true" : "false", out->stream);
}

void out_int(json_out *out, const char *key, int64_t value) {
  start_item(out, key);
  fprintf(out->stream, "%" PRId64, value);
}

void out_float(json_out *out, const char *key, double value) {
  char text[32];
  for (int digits = 15; digits <= 17; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtod(text, NULL) == value) break;
  }
  start_item(out, key);
  fprintf(out->stream, isfinite(value) ? "%s" : "\"%s\"", isnan(value) ? "nan" : text);
}

static void out_bytes(json_out *out, const char *key, const unsigned char *bytes, size_t count) {
  start_item(out, key);
  fputc('"', out->stream);
  for (size_t i = 0; i < count; i++)
    fprintf(out->stream, "%02x", bytes[i]);
  fputc('"', out->stream);
}

static void out_items(json_out *out, const char *key, const stitch_attr *attr) {
  const char *brackets = attr->type == STITCH_ATTR_DICT ? "{}" : "[]";
  out_open(out, key, brackets[0], ONE_LINE);
  for (size_t i = 0; i < attr->count; i++)
    if (attr->type == STITCH_ATTR_DICT)
      out_attr(out, attr->as.items[i].name, &attr->as.items[i]);
    else if (attr->type == STITCH_ATTR_INTS)
      out_int(out, NULL, attr->as.ints[i]);
    else
      out_float(out, NULL, attr->as.floats[i]);
  out_close(out, brackets[1]);
}

void out_attr(json_out *out, const char *key, const stitch_attr *attr) {
  switch (attr->type) {
  case STITCH_ATTR_BOOL: out_bool(out, key, attr->as.i); break;
  case STITCH_ATTR_INT: out_int(out, key, attr->as.i); break;
  case STITCH_ATTR_FLOAT: out_float(out, key, attr->as.f); break;
  case STITCH_ATTR_STRING: out_string(out, key, attr->as.s); break;
  case STITCH_ATTR_BYTES: out_bytes(out, key, attr->as.bytes, attr->count); break;
  case STITCH_ATTR_PARAM:
  case STITCH_ATTR_SIZE:
    out_open(out, key, '{', ONE_LINE);
    out_string(out, stitch__attr_type_name(attr->type), attr->as.s);
    out_close(out, '}');
    break;
  default: out_items(out, key, attr);
  }
}

void out_pairs(json_out *out, const char *key, const stitch_pair *pairs) {
  out_open(out, key, '{', ONE_LINE);
  for (; pairs->key; pairs++)
    out_string(out, pairs->key, pairs->value);
  out_close(out, '}');
}
