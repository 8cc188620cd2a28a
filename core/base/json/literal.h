/* The values of attributes and parameters, from JSON and to it. */
#ifndef STITCH_BASE_JSON_LITERAL_H
#define STITCH_BASE_JSON_LITERAL_H

#include "base/json/node.h"
#include "base/json/output.h"

/* Takes a bare value or a typed one. The attribute gets the node's key as its name. */
stitch_status stitch__read_literal(stitch__node node, stitch_attr *out_attr);
/* An object of them, which may be absent, as a list that ends with a NULL name. */
stitch_status stitch__read_literals(stitch__node node, const stitch_attr **out_attrs);

/* Writes `"name": {"type": value}`. */
void stitch__write_literal(stitch__output *output, const stitch_attr *attr);

#endif
