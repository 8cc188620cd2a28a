/* acme.axpy computes alpha * x + y, on the CPU and on CUDA. */
#include "axpy.h"

#include <stitch/plugin.h>

enum { TILE = 16384, BLOCK = 256 };

static axpy_args args_of(const stitch_call *call) {
  return (axpy_args){call->operands[0]->data, call->operands[1]->data, call->results[0]->data,
                     stitch_elements(call->results[0]), (float)call->attrs[0].as.f};
}

static stitch_status run_tile(const void *args, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  const axpy_args *a = args;
  int64_t first = (int64_t)tile * TILE, end = first + TILE < a->count ? first + TILE : a->count;
  for (int64_t i = first; i < end; i++)
    a->out[i] = a->alpha * a->x[i] + a->y[i];
  return STITCH_OK;
}

static stitch_status record_cpu(const stitch_call *call, stitch_recorder *recorder,
                                stitch_error *error) {
  (void)error;
  axpy_args a = args_of(call);
  size_t tiles = (size_t)((a.count + TILE - 1) / TILE);
  return recorder->task(
      recorder, STITCH_TASK(.run = run_tile, .args = &a, .args_bytes = sizeof a, .tiles = tiles));
}

#ifdef HAVE_KERNELS
STITCH_EMBED(kernels, "kernels.fatbin");

static stitch_status record_cuda(const stitch_call *call, stitch_recorder *recorder,
                                 stitch_error *error) {
  (void)error;
  axpy_args a = args_of(call);
  uint32_t blocks = (uint32_t)((a.count + BLOCK - 1) / BLOCK);
  return recorder->kernel(recorder,
                          STITCH_KERNEL(.image = kernels, .name = "axpy", .grid = {blocks},
                                        .block = {BLOCK}, .args = &a, .args_bytes = sizeof a));
}
#endif

/* Version 1 called the attribute `scale`. A saved call may have left it out. */
static stitch_status upgrade(stitch_migration *step, stitch_error *error) {
  if (step->from_version != 1) return stitch_fail(error, STITCH_INCOMPATIBLE, "no such step");
  return step->get(step, "scale") ? step->rename(step, "scale", "alpha") : STITCH_OK;
}

static stitch_status downgrade(stitch_migration *step, stitch_error *error) {
  if (step->from_version != 2) return stitch_fail(error, STITCH_INCOMPATIBLE, "no such step");
  return step->rename(step, "alpha", "scale");
}

static const stitch_handler axpy = {
    .size = sizeof axpy,
    .name = "acme.axpy",
    .doc = "Computes alpha * x + y",
    .version = 2,
    .operands = STITCH_OPERANDS(STITCH_OPERAND("x", .type = "f32[...]"),
                                STITCH_OPERAND("y", .type = "f32[...]")),
    .results = STITCH_OPERANDS(STITCH_OPERAND("out", .type = "f32[...]", .reuses = "y")),
    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("alpha", 1), .flags = STITCH_PARAMETER)),
    .cpu = STITCH_IMPL(.record = record_cpu),
#ifdef HAVE_KERNELS
    .cuda = STITCH_IMPL(.record = record_cuda),
#endif
    .batching = STITCH_BATCH_BROADCAST_ALL,
    .upgrade = upgrade,
    .downgrade = downgrade,
};

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("acme", .abi_required = 2, .version = "2.0", .doc = "A template",
                                   .handlers = STITCH_HANDLERS(&axpy)));
