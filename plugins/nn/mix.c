/* Weighted sums of rows, of which the gradients are made. */
#include "products.h"

/* An item is STRIP columns of one row. It takes the matrix a few rows at a time, which keeps the
 * walk down each column in the cache and the rounding errors of a long sum small. */
enum { STRIP = 256, TERMS_AT_ONCE = 64 };

static void mix_strip(const struct mix_args *args, int64_t row, int64_t column) {
  static const float one = 1;
  float sums[STRIP] = {0};
  struct mix mix = {.factors = &one,
                    .sums = sums,
                    .width = min_i64(STRIP, args->width - column),
                    .factor_stride = args->term_stride,
                    .matrix_stride = args->width};
  for (int64_t term = 0; term < args->terms; term += TERMS_AT_ONCE) {
    if (args->factors)
      mix.factors = args->factors + row * args->row_stride + term * args->term_stride;
    mix.matrix = floats_from(args->matrix, term * args->width + column).data;
    mix.terms = min_i64(TERMS_AT_ONCE, args->terms - term);
    args->products->mix(&mix);
  }
  for (int64_t i = 0; i < mix.width; i++)
    floats_set(args->out, row * args->width + column + i, sums[i]);
}

static stitch_status run(const void *arguments, size_t tile, size_t worker, stitch_error *error) {
  (void)worker, (void)error;
  const struct mix_args *args = arguments;
  struct range items = nn_tile(&args->tiling, tile);
  for (int64_t item = items.begin; item < items.end; item++)
    mix_strip(args, item % args->rows, item / args->rows * STRIP);
  return STITCH_OK;
}

stitch_status nn_record_mix(const stitch_call *call, stitch_recorder *recorder,
                            struct mix_args args) {
  args.products = nn_products(isa_of(call), args.matrix.dtype, args.width);
  double strip = (double)min_i64(args.width, STRIP);
  return nn_record(call, recorder,
                   COMMAND(args, .task = run, .items = args.rows * ceil_div(args.width, STRIP),
                           .item_ns = 20 + strip / 2 + (double)args.terms * (0.5 + strip / 20),
                           .kernel = "nn_mix", .blocks = args.rows * ceil_div(args.width, 32),
                           .block = {32, nn_threads_for(args.terms / 8, 1, BLOCK_THREADS / 32)}));
}
