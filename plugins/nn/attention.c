/* nn.attention: one command stores the keys and values of all rows, and a second one attends. So
 * the rows may be different sequences, or the tokens of one prompt. */
#include <float.h>

#include "products.h"

enum { Q, K, V, KEY_CACHE, VALUE_CACHE, POSITIONS, SEQUENCES };
enum { QUERIES = 4, CHUNK = 256 };

/* The greatest score so far, and the sum of the weights relative to it. */
struct running {
  float peak, sum;
};

static stitch_status fail_place(const struct attention_args *args, int64_t row,
                                stitch_error *error) {
  struct place place = place_of(args, row);
  if (!in_range(place.sequence, args->sequence_count))
    return nn_fail_index("sequences", row, place.sequence, args->sequence_count,
                         "the sequences of the caches", error);
  return nn_fail_index("positions", row, place.position, args->capacity,
                       "the capacity of the caches", error);
}

#define ISA_BODY "plugins/nn/attention_loops.h"
#include "plugins/common/each_isa.h"

/* An item is a head. Its rows go in order, so the last of several for one place stays. */
static stitch_status run_store(const void *arguments, size_t tile, size_t worker,
                               stitch_error *error) {
  (void)worker;
  const struct attention_args *args = arguments;
  const size_t bytes = (size_t)args->size * sizeof(float);
  struct range heads = nn_tile(&args->tiling, tile);
  for (int64_t row = 0; row < args->rows; row++) {
    struct place place = place_of(args, row);
    if (!place_exists(args, place)) return fail_place(args, row, error);
    for (int64_t head = heads.begin; head < heads.end; head++) {
      int64_t from = (row * args->kv_heads + head) * args->size;
      int64_t to = cache_start(args, place.sequence, head) + place.position * args->size;
      memcpy(args->keys + to, args->k + from, bytes);
      memcpy(args->values + to, args->v + from, bytes);
    }
  }
  return STITCH_OK;
}

static stitch_status infer(const stitch_call *call, stitch_type *results, stitch_error *error) {
  const DLTensor *const *operands = call->operands;
  const int64_t rows = operands[Q]->shape[0], sequences = operands[KEY_CACHE]->shape[0];
  const int64_t heads = operands[Q]->shape[1], kv_heads = operands[K]->shape[1];
  results[0] = stitch_type_of(operands[Q]);
  if (kv_heads ? heads % kv_heads : heads)
    return stitch_fail(error, STITCH_TYPE_MISMATCH,
                       "q has %" PRId64 " heads, expected a multiple of the %" PRId64 " of k",
                       heads, kv_heads);
  if (!operands[SEQUENCES] && rows > sequences)
    return stitch_fail(error, STITCH_TYPE_MISMATCH,
                       "the caches hold %" PRId64
                       " sequences, expected one for each of the %" PRId64
                       " rows of q, or the operand sequences",
                       sequences, rows);
  return STITCH_OK;
}

static struct attention_args args_of(const stitch_call *call) {
  const DLTensor *const *operands = call->operands;
  const int64_t *q = operands[Q]->shape, *cache = operands[KEY_CACHE]->shape;
  const double scale = call->attrs[0].as.f;
  return (struct attention_args){.products = nn_products(isa_of(call), STITCH_F32, q[2]),
                                 .q = operands[Q]->data,
                                 .k = operands[K]->data,
                                 .v = operands[V]->data,
                                 .keys = operands[KEY_CACHE]->data,
                                 .values = operands[VALUE_CACHE]->data,
                                 .y = call->results[0]->data,
                                 .positions = nn_indices(operands[POSITIONS]),
                                 .sequences = nn_indices(operands[SEQUENCES]),
                                 .rows = stitch_elements(operands[K]) ? q[0] : 0,
                                 .kv_heads = cache[1],
                                 .group = q[1] / max_i64(cache[1], 1),
                                 .size = q[2],
                                 .sequence_count = cache[0],
                                 .capacity = cache[2],
                                 .scale = scale != 0 ? scale : 1 / sqrt((double)q[2]),
                                 .error_slot = call->error_slot};
}

static stitch_status record(const stitch_call *call, stitch_recorder *recorder,
                            stitch_error *error) {
  (void)error;
  static stitch_task_fn *const tasks[ISA_COUNT] = ISA_VARIANTS(run_attend);
  struct attention_args args = args_of(call);
  nn_record(call, recorder,
            COMMAND(args, .task = run_store, .items = args.rows ? args.kv_heads : 0,
                    .item_ns = (double)args.rows * (5 + (double)args.size * 0.2),
                    .kernel = "nn_attention_store", .blocks = args.rows,
                    .block = {nn_threads_for(args.kv_heads * args.size, 32, BLOCK_THREADS)}));

  /* Positions are data, so the cost is that of half-filled caches. */
  const double query_ns = 30 + (double)args.capacity / 2 * (0.5 + (double)args.size / 20);
  const uint32_t lanes = nn_threads_for(ceil_div(args.size, LANE_ELEMENTS), 1, 32);
  const int64_t queries = args.rows * args.kv_heads * args.group;
  return nn_record(
      call, recorder,
      COMMAND(args, .task = tasks[isa_of(call)], .items = args.rows * args.kv_heads,
              .item_ns = (double)args.group * query_ns, .kernel = "nn_attention",
              .blocks = queries * ceil_div(args.size, ATTENTION_SLICE),
              .block = {lanes, nn_threads_for(16 * lanes, 32, BLOCK_THREADS) / lanes}));
}

#define CACHE(name)                                                                                \
  STITCH_OPERAND(name, STITCH_F32, 0, STITCH_MUTATED, .type = "[sequences,kv_heads,length,size]")

const stitch_handler nn_attention = {
    .size = sizeof nn_attention,
    .name = "nn.attention",
    .doc = "Stores k and v in the caches, then lets each row of q attend up to its own position.",
    .operands = STITCH_OPERANDS(
        STITCH_OPERAND("q", STITCH_F32, .type = "[rows,heads,size]"),
        STITCH_OPERAND("k", STITCH_F32, .type = "[rows,kv_heads,size]"),
        STITCH_OPERAND("v", STITCH_F32, .type = "[rows,kv_heads,size]"), CACHE("key_cache"),
        CACHE("value_cache"), STITCH_OPERAND("positions", INDEX_DTYPES, .type = "[rows]"),
        STITCH_OPERAND("sequences", INDEX_DTYPES, 0, STITCH_OPTIONAL, .type = "[rows]")),
    .results = STITCH_OPERANDS(STITCH_OPERAND("y", STITCH_F32, .type = "[rows,heads,size]")),
    .attrs = STITCH_ATTRS(STITCH_ATTR(STITCH_FLOAT("scale", 0), STITCH_PARAMETER,
                                      "multiplies the scores; 0 for 1/sqrt(head size)")),
    .infer = infer,
    .cpu = STITCH_IMPL(.record = record),
    .cuda = CUDA_IMPL(.record = record,
                      .kernel_error = "a position or a sequence is outside the caches"),
    .samples = STITCH_SAMPLES(
        STITCH_SAMPLE(.operands = STITCH_NAMES("f32[2,4,8]", "f32[2,2,8]", "f32[2,2,8]",
                                               "f32[2,2,5,8]", "f32[2,2,5,8]", "i32[2]", ""),
                      .high = 4),
        STITCH_SAMPLE(.operands =
                          STITCH_NAMES("f32[5,3,19]", "f32[5,1,19]", "f32[5,1,19]", "f32[3,1,4,19]",
                                       "f32[3,1,4,19]", "i64[5]", "i32[5]"),
                      .high = 3)),
};
