/* Correct handlers that a checker could take for broken ones. */
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stitch/plugin.h>

typedef struct job {
  const float *x;
  float *y;
  int64_t count;
} job;

static job job_of(const stitch_call *call) {
  return (job){call->operands[0]->data, call->results[0]->data, stitch_elements(call->results[0])};
}

static stitch_status like_x(const stitch_call *call, stitch_type *out, stitch_error *error) {
  (void)error;
  *out = stitch_type_of(call->operands[0]);
  return STITCH_OK;
}

/* ---- A result that grows as an operand shrinks ----------------------------------------------- */

static stitch_status infer_sums(const stitch_call *call, stitch_type *out, stitch_error *error) {
  *out = stitch_type_of(call->operands[0]);
  out->shape[0] -= call->operands[1]->shape[0] - 1;
  return out->shape[0] > 0 ? STITCH_OK : stitch_fail(error, STITCH_TYPE_MISMATCH, "x is too short");
}

static stitch_status convolve(const stitch_call *call, stitch_error *error) {
  (void)error;
  job j = job_of(call);
  const float *window = call->operands[1]->data;
  for (int64_t i = 0; i < j.count; i++) {
    j.y[i] = 0;
    for (int64_t k = 0; k < call->operands[1]->shape[0]; k++)
      j.y[i] += j.x[i + k] * window[k];
  }
  return STITCH_OK;
}

/* ---- Functions with poles and jumps, and their gradients ------------------------------------- */

typedef enum curve { RECIPROCAL, TANGENT, FRACTION } curve;

static stitch_status evaluate(const stitch_call *call, stitch_error *error) {
  (void)error;
  job j = job_of(call);
  for (int64_t i = 0; i < j.count; i++) {
    float x = j.x[i], values[] = {1 / x, tanf(x), x - floorf(x)};
    j.y[i] = values[*(const curve *)call->data];
  }
  return STITCH_OK;
}

static stitch_status differentiate(const stitch_call *call, stitch_error *error) {
  (void)error;
  job j = job_of(call);
  const float *dy = call->operands[2]->data;
  for (int64_t i = 0; i < j.count; i++) {
    float x = j.x[i], slopes[] = {-1 / (x * x), 1 / (cosf(x) * cosf(x)), 1};
    j.y[i] = dy[i] * slopes[*(const curve *)call->data];
  }
  return STITCH_OK;
}

/* ---- One that refuses some of the guessed data ----------------------------------------------- */

static stitch_status copy_picky(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)tile, (void)worker;
  const job *j = args;
  if (j->count && j->x[0] > 1) return stitch_fail(error, STITCH_OUT_OF_RANGE, "x starts too high");
  for (int64_t i = 0; i < j->count; i++)
    j->y[i] = j->x[i];
  return STITCH_OK;
}

static stitch_status execute_picky(const stitch_call *call, stitch_error *error) {
  job j = job_of(call);
  return copy_picky(&j, 0, 0, error);
}

static stitch_status record_picky(const stitch_call *call, stitch_recorder *to,
                                  stitch_error *error) {
  (void)error;
  job j = job_of(call);
  return to->task(to, STITCH_TASK(copy_picky, &j, sizeof j, 1));
}

/* ---- A thread that starts when the plugin is loaded ------------------------------------------ */

static struct {
  pthread_t thread;
  sem_t start, done;
  job job;
  bool must_stop;
} pool;

static void *serve(void *unused) {
  for (sem_wait(&pool.start); !pool.must_stop; sem_wait(&pool.start)) {
    for (int64_t i = 0; i < pool.job.count; i++)
      pool.job.y[i] = -pool.job.x[i];
    sem_post(&pool.done);
  }
  return unused;
}

__attribute__((constructor)) static void start_pool(void) {
  sem_init(&pool.start, 0, 0);
  sem_init(&pool.done, 0, 0);
  pthread_create(&pool.thread, NULL, serve, NULL);
}

__attribute__((destructor)) static void stop_pool(void) {
  pool.must_stop = true;
  sem_post(&pool.start);
  pthread_join(pool.thread, NULL);
}

static stitch_status negate_in_pool(const stitch_call *call, stitch_error *error) {
  (void)error;
  pool.job = job_of(call);
  sem_post(&pool.start);
  sem_wait(&pool.done);
  return STITCH_OK;
}

/* ---- Descriptors ----------------------------------------------------------------------------- */

#define F32(name, ...) STITCH_OPERAND(name, STITCH_F32, __VA_ARGS__)
#define HANDLER(name, ...)                                                                         \
  STITCH_HANDLER("unusual." name, .results = STITCH_OPERANDS(F32("out", 0)), __VA_ARGS__)
#define UNARY(name, operand_flags, ...)                                                            \
  HANDLER(name, .operands = STITCH_OPERANDS(F32("x", 0, operand_flags)), .infer = like_x,          \
          __VA_ARGS__)
#define CURVE(name, which)                                                                         \
  UNARY(name, STITCH_DIFFERENTIABLE, .cpu = STITCH_IMPL(.execute = evaluate),                      \
        .gradient = "unusual." name "_grad", .data = &(const curve){which}),                       \
      HANDLER(name "_grad", .operands = STITCH_OPERANDS(F32("x", 0), F32("y", 0), F32("dy", 0)),   \
              .infer = like_x, .cpu = STITCH_IMPL(.execute = differentiate),                       \
              .data = &(const curve){which})

static const stitch_handler *const handlers[] = {
    HANDLER("convolve",
            .operands = STITCH_OPERANDS(F32("x", STITCH_RANK(1)), F32("window", STITCH_RANK(1))),
            .infer = infer_sums, .cpu = STITCH_IMPL(.execute = convolve),
            .samples = STITCH_SAMPLES(STITCH_SAMPLE(STITCH_NAMES("f32[37]", "f32[5]")))),
    CURVE("reciprocal", RECIPROCAL),
    CURVE("tangent", TANGENT),
    CURVE("fraction", FRACTION),
    UNARY("picky", 0, .cpu = STITCH_IMPL(record_picky, execute_picky)),
    UNARY("pooled", 0, .cpu = STITCH_IMPL(.execute = negate_in_pool),
          .flags = STITCH_NOT_REENTRANT),
    NULL};

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("unusual", .handlers = handlers));
