/* The task of embedding.c, for one instruction set. An item is an id. */
#include "lanes.h"

static stitch_status ISA(run)(const void *arguments, size_t tile, size_t worker,
                              stitch_error *error) {
  (void)worker;
  const struct embedding_args args = *(const struct embedding_args *)arguments;
  struct range rows = nn_tile(&args.tiling, tile);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    int64_t id = indices_get(args.ids, row);
    if (!in_range(id, args.vocabulary))
      return nn_fail_index("ids", row, id, args.vocabulary, "the rows of weight", error);
    for (int64_t i = 0, left = args.width; left > 0; i += VEC_LANES, left -= VEC_LANES)
      store_lanes(args.y + row * args.width + i,
                  load_floats(args.weight, id * args.width + i, left), left);
  }
  return STITCH_OK;
}
