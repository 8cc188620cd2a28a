/* A plugin of the first release. It is built against the headers beside it, and is never edited. */
#include <stitch/plugin.h>

#include <stdlib.h>

typedef struct job {
  float *y;
  const float *x, *offset;
  double gain;
} job;

static stitch_status run(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  const job *j = args;
  j->y[tile] = (float)j->gain * j->x[tile] + *j->offset;
  return STITCH_OK;
}

static job job_of(const stitch_call *call) {
  return (job){call->results[0]->data, call->operands[0]->data, call->state, call->attrs[0].as.f};
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  job args = job_of(call);
  return recorder->task(
      recorder, STITCH_TASK(run, &args, sizeof args, (size_t)stitch_elements(call->results[0]), 1));
}

static stitch_status update(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  *(job *)recorder->edit_args(recorder, 0) = job_of(call);
  return STITCH_OK;
}

static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  float *offset = *out_state = malloc(sizeof *offset);
  if (!offset) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  *offset = *(const float *)call->data;
  return STITCH_OK;
}

static void destroy(const void *data, void *state) {
  (void)data;
  free(state);
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  out_results[0] = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

static stitch_status upgrade(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->rename(step, "factor", "gain");
}

static stitch_status downgrade(stitch_migration *step, stitch_error *error) {
  (void)error;
  return step->rename(step, "gain", "factor");
}

static const float offset = 0.5F;

STITCH_EXPORT_PLUGIN(
    STITCH_PLUGIN("first", "1.0", "A plugin of the first release.",
                  STITCH_HANDLERS(STITCH_HANDLER(
                      "first.affine", "gain * x + 0.5", .version = 2,
                      .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F32)),
                      .results = STITCH_OPERANDS(STITCH_OPERAND("y", STITCH_F32, .reuses = "x")),
                      .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("gain", 1), STITCH_PARAMETER)),
                      .infer = infer,
                      .cpu = STITCH_IMPL(.record = record, .update = update,
                                         .instantiate = instantiate, .destroy = destroy),
                      .upgrade = upgrade, .downgrade = downgrade, .data = &offset))));
