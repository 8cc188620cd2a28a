/* A plugin that wraps FFTW, whose plans are made for one size. Both handlers give the discrete
 * Hartley transform of a vector, and differ in who keeps the plan. */
#include <fftw3.h>
#include <stdlib.h>
#include <stitch/plugin.h>

typedef struct job {
  fftw_plan plan;
  double *x, *y;
} job;

static stitch_status transform(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker, (void)error;
  const job *j = args;
  fftw_execute_r2r(j->plan, j->x, j->y);
  return STITCH_OK;
}

/* With FFTW_ESTIMATE the planner leaves the arrays alone. An empty vector gets no plan. */
static job plan_job(const stitch_call *call) {
  job j = {NULL, call->operands[0]->data, call->results[0]->data};
  int count = (int)stitch_elements(call->operands[0]);
  if (count)
    j.plan = fftw_plan_r2r_1d(count, j.x, j.y, FFTW_DHT,
                              FFTW_ESTIMATE | FFTW_UNALIGNED | FFTW_PRESERVE_INPUT);
  return j;
}

static stitch_status record_job(stitch_recorder *recorder, job j) {
  return recorder->task(recorder, STITCH_TASK(transform, &j, sizeof j, .tiles = j.plan != NULL));
}

static void release_plan(void *plan) {
  if (plan) fftw_destroy_plan(plan);
}

static stitch_status record_owned(const stitch_call *call, stitch_recorder *recorder,
                                  stitch_error *error) {
  (void)error;
  job j = plan_job(call);
  recorder->own(recorder, j.plan, release_plan);
  return record_job(recorder, j);
}

static stitch_status record_replaced(const stitch_call *call, stitch_recorder *recorder,
                                     stitch_error *error) {
  (void)error;
  job *last = call->state;
  release_plan(last->plan);
  *last = plan_job(call);
  return record_job(recorder, *last);
}

static stitch_status instantiate(const stitch_call *call, void **out_state, stitch_error *error) {
  (void)call;
  *out_state = calloc(1, sizeof(job));
  return *out_state ? STITCH_OK : stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
}

static void destroy(const void *data, void *state) {
  (void)data;
  release_plan(((job *)state)->plan);
  free(state);
}

static stitch_status infer(const stitch_call *call, stitch_type *out_results, stitch_error *error) {
  (void)error;
  *out_results = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

/* FFTW's planner serves one thread at a time. */
#define HANDLER(name, ...)                                                                         \
  STITCH_HANDLER(name, "Transforms.",                                                              \
                 .operands = STITCH_OPERANDS(STITCH_OPERAND("x", STITCH_F64, STITCH_RANK(1))),     \
                 .results = STITCH_OPERANDS(STITCH_OPERAND("y")), .infer = infer,                  \
                 .cpu = STITCH_IMPL(__VA_ARGS__), .flags = STITCH_NOT_REENTRANT)

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN(
    "fftw", .handlers = STITCH_HANDLERS(HANDLER("fftw.owned", .record = record_owned),
                                        HANDLER("fftw.replaced", .record = record_replaced,
                                                .instantiate = instantiate, .destroy = destroy))));
