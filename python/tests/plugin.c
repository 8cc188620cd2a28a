/* "acme": a third party's plugin, with a handler for each thing that a binding can get wrong. */
#include <stitch/plugin.h>

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#define REAL (STITCH_F32 | STITCH_F64)
#define EXECUTE(name) static stitch_status name(const stitch_call *call, stitch_error *error)
#define INFER(name)                                                                                \
  static stitch_status name(const stitch_call *call, stitch_type *types, stitch_error *error)
#define EACH(i, tensor) for (int64_t i = 0, count = stitch_elements(tensor); (i) < count; (i)++)
#define CPU(function) .cpu = STITCH_IMPL(.execute = (function))
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static double get(const DLTensor *tensor, int64_t i) {
  return tensor->dtype.bits == 32 ? ((float *)tensor->data)[i] : ((double *)tensor->data)[i];
}

static void set(const DLTensor *tensor, int64_t i, double value) {
  if (tensor->dtype.bits == 32)
    ((float *)tensor->data)[i] = (float)value;
  else
    ((double *)tensor->data)[i] = value;
}

INFER(like_first) {
  for (size_t i = 0; i < call->result_count; i++)
    types[i] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

INFER(integer) {
  types[0] = (stitch_type){STITCH_I32};
  return STITCH_OK;
}

EXECUTE(cube) {
  EACH(i, call->operands[0])
  set(call->results[0], i, call->attrs[0].as.f * pow(get(call->operands[0], i), 3));
  return STITCH_OK;
}

EXECUTE(cube_grad) {
  EACH(i, call->operands[0])
  set(call->results[0], i,
      3 * call->attrs[0].as.f * pow(get(call->operands[0], i), 2) * get(call->operands[2], i));
  return STITCH_OK;
}

EXECUTE(sin_cos) {
  EACH(i, call->operands[0]) {
    set(call->results[0], i, sin(get(call->operands[0], i)));
    set(call->results[1], i, cos(get(call->operands[0], i)));
  }
  return STITCH_OK;
}

EXECUTE(sin_cos_grad) {
  const DLTensor *const *in = call->operands;
  EACH(i, in[0])
  set(call->results[0], i, get(in[2], i) * get(in[3], i) - get(in[1], i) * get(in[4], i));
  return STITCH_OK;
}

INFER(infer_accumulate) {
  stitch_type state = stitch_type_of(call->operands[0]), x = stitch_type_of(call->operands[1]);
  if (memcmp(&state, &x, sizeof x) != 0)
    return stitch_fail(error, STITCH_TYPE_MISMATCH, "state and x differ in type");
  return like_first(call, types, error);
}

EXECUTE(accumulate) {
  EACH(i, call->operands[0]) {
    if (call->result_count) set(call->results[0], i, get(call->operands[0], i));
    set(call->operands[0], i, get(call->operands[0], i) + get(call->operands[1], i));
  }
  return STITCH_OK;
}

static atomic_int ticks;

EXECUTE(tick) {
  *(int32_t *)call->results[0]->data = ++ticks;
  return STITCH_OK;
}

EXECUTE(noisy_cube) {
  ticks++;
  return cube(call, error);
}

EXECUTE(iota) {
  EACH(i, call->results[0]) set(call->results[0], i, (double)i);
  return STITCH_OK;
}

static stitch_status no_state(const stitch_call *call, void **out_state, stitch_error *error) {
  return STITCH_OK;
}

EXECUTE(powers) {
  for (size_t r = 0; r < call->result_count; r++)
    EACH(i, call->operands[0]) set(call->results[r], i, pow(get(call->operands[0], i), r + 1.0));
  return STITCH_OK;
}

EXECUTE(stride) {
  *(int32_t *)call->results[0]->data = (int32_t)call->operands[0]->strides[0];
  return STITCH_OK;
}

EXECUTE(fail) {
  return stitch_fail(error, (stitch_status)call->attrs[0].as.i, "as asked \xff");
}

EXECUTE(await) {
  atomic_int *flags = call->operands[0]->data;
  flags[0]++;
  for (int waited_ms = 0; waited_ms < 20000; waited_ms++) {
    if (flags[1]) return STITCH_OK;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
  return stitch_fail(error, STITCH_FAILED, "nobody answered");
}

static void print_attr(FILE *out, const stitch_attr *attr) {
  fprintf(out, "%s=", attr->name);
  if (attr->type == STITCH_ATTR_BOOL) fputs(attr->as.i ? "true" : "false", out);
  if (attr->type == STITCH_ATTR_INT) fprintf(out, "%lld", (long long)attr->as.i);
  if (attr->type == STITCH_ATTR_FLOAT) fprintf(out, "%#.3g", attr->as.f);
  if (attr->type == STITCH_ATTR_STRING) fputs(attr->as.s, out);
  for (size_t i = 0; i < attr->count; i++) {
    if (attr->type == STITCH_ATTR_BYTES) fprintf(out, "%02x", ((const uint8_t *)attr->as.bytes)[i]);
    if (attr->type == STITCH_ATTR_INTS) fprintf(out, "%lld,", (long long)attr->as.ints[i]);
    if (attr->type == STITCH_ATTR_FLOATS) fprintf(out, "%#.3g,", attr->as.floats[i]);
    if (attr->type == STITCH_ATTR_DICT) print_attr(out, &attr->as.items[i]);
  }
  fputc(';', out);
}

enum { ECHO_BYTES = 512, ECHO_ATTRS = 8 };

INFER(infer_echo) {
  types[0] = (stitch_type){STITCH_U8, 1, {ECHO_BYTES}};
  return STITCH_OK;
}

EXECUTE(echo) {
  FILE *out = fmemopen(memset(call->results[0]->data, 0, ECHO_BYTES), ECHO_BYTES, "w");
  if (!out) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "no stream");
  for (size_t i = 0; i < ECHO_ATTRS; i++)
    print_attr(out, &call->attrs[i]);
  for (const stitch_pair *pair = call->metadata; pair->key; pair++)
    fprintf(out, "call.%s=%s;", pair->key, pair->value);
  for (const stitch_pair *pair = call->operand_metadata[0]; pair->key; pair++)
    fprintf(out, "x.%s=%s;", pair->key, pair->value);
  fclose(out);
  return STITCH_OK;
}
/* NOLINTEND(misc-unused-parameters) */

#define ONE(...) STITCH_OPERANDS(STITCH_OPERAND(__VA_ARGS__))
#define REALS(name) STITCH_OPERAND(name, REAL)
#define X ONE("x", REAL, .flags = STITCH_DIFFERENTIABLE)
#define STATE_AND_X STITCH_OPERANDS(STITCH_OPERAND("state", REAL, 0, STITCH_MUTATED), REALS("x"))
#define K STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("k", 1), STITCH_PARAMETER, "The factor."))

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "acme",
    .handlers = STITCH_HANDLERS(
        STITCH_HANDLER("acme.cube", "k times the cube of x.", .operands = X, ONE("y"), K,
                       like_first, CPU(cube), .gradient = "acme.cube_grad",
                       .batching = STITCH_BATCH_ELEMENTWISE),
        STITCH_HANDLER("acme.cube_grad", "The gradient of acme.cube.",
                       .operands = STITCH_OPERANDS(REALS("x"), REALS("y"), REALS("dy")), ONE("dx"),
                       K, like_first, CPU(cube_grad), .batching = STITCH_BATCH_BROADCAST_ALL),
        STITCH_HANDLER("acme.noisy_cube", "acme.cube, with a tick.", .operands = X, ONE("y"), K,
                       like_first, CPU(noisy_cube), .flags = STITCH_SIDE_EFFECTS,
                       .gradient = "acme.cube_grad"),
        STITCH_HANDLER("acme.sin_cos", "Two results.", .operands = X,
                       STITCH_OPERANDS(REALS("sin"), REALS("cos")), .infer = like_first,
                       CPU(sin_cos), .gradient = "acme.sin_cos_grad"),
        STITCH_HANDLER("acme.sin_cos_grad", "The gradient of acme.sin_cos, with no `infer`.",
                       .operands = STITCH_OPERANDS(REALS("x"), REALS("sin"), REALS("cos"),
                                                   REALS("dsin"), REALS("dcos")),
                       ONE("dx"), CPU(sin_cos_grad)),
        STITCH_HANDLER("acme.accumulate", "Adds x to state.", .operands = STATE_AND_X,
                       .infer = infer_accumulate, CPU(accumulate),
                       .batching = STITCH_BATCH_BROADCAST_ALL),
        STITCH_HANDLER("acme.exchange", "Adds x to state, and gives the old state.",
                       .operands = STATE_AND_X, ONE("old"), .infer = infer_accumulate,
                       CPU(accumulate)),
        STITCH_HANDLER("acme.tick", "Counts the ticks of this process.", .operands = ONE("x"),
                       ONE("ticks"), .infer = integer, CPU(tick), .flags = STITCH_SIDE_EFFECTS),
        STITCH_HANDLER("acme.iota", "0, 1, 2 and so on, in a type that the caller states.",
                       .results = ONE("y", REAL), CPU(iota)),
        STITCH_HANDLER("acme.ramp", "acme.iota with declared types, and with `instantiate`.",
                       .operands = ONE("x", REAL, .type = "T[n,_]"),
                       ONE("y", .type = "T[2*n,columns]"),
                       STITCH_ATTRS(STITCH_ATTR(STITCH_INT("columns", 1))),
                       .cpu = STITCH_IMPL(.execute = iota, .instantiate = no_state)),
        STITCH_HANDLER("acme.powers", "As many powers of x as there are results.",
                       .operands = ONE("x", REAL), ONE("y", .flags = STITCH_VARIADIC),
                       .infer = like_first, CPU(powers)),
        STITCH_HANDLER("acme.stride", "The first stride that it is given.",
                       .operands = ONE("x", 0, STITCH_RANKS_FROM(1), STITCH_STRIDED), ONE("stride"),
                       .infer = integer, CPU(stride)),
        STITCH_HANDLER("acme.fail", "Fails with a status.", .operands = ONE("x"),
                       .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_INT("status", 0), STITCH_REQUIRED)),
                       CPU(fail), .flags = STITCH_SIDE_EFFECTS),
        STITCH_HANDLER("acme.await_flag", "Counts up flags[0], and waits for flags[1].",
                       .operands = ONE("flags", STITCH_I32, STITCH_RANK(1), STITCH_MUTATED),
                       CPU(await)),
        STITCH_HANDLER(
            "acme.echo", "Its attributes and metadata as text.", .operands = ONE("x"), ONE("text"),
            STITCH_ATTRS(STITCH_ATTR(STITCH_BOOL("on", 0), STITCH_PARAMETER),
                         STITCH_ATTR(STITCH_INT("out", 0)), STITCH_ATTR(STITCH_FLOAT("lambda", 0)),
                         STITCH_ATTR(STITCH_STRING("mode", "a \"b\"")),
                         STITCH_ATTR(STITCH_BYTES("blob", "", 0)),
                         STITCH_ATTR(STITCH_INTS("sizes", NULL, 0)),
                         STITCH_ATTR(STITCH_FLOATS("weights", NULL, 0)),
                         STITCH_ATTR(STITCH_DICT("config", NULL, 0))),
            infer_echo, CPU(echo)))));
