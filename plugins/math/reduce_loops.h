/* The inner loops of reductions. Read once for each instruction set; loops of a fixed length are
 * left to the compiler to vectorise. Sums take the same order on all. */

static void ISA(sum_along)(struct partial *partial, const float *x, int64_t count, int64_t first) {
  (void)first;
  double sum = 0;
  int64_t at = 0;
  if (count >= LANES) {
    double sums[LANES] = {0};
    for (; at + LANES <= count; at += LANES)
      for (int lane = 0; lane < LANES; lane++)
        sums[lane] += x[at + lane];
    for (int lane = 0; lane < LANES / 4; lane++)
      sum += (sums[lane] + sums[lane + LANES / 2]) +
             (sums[lane + LANES / 4] + sums[lane + 3 * LANES / 4]);
  }
  for (; at < count; at++)
    sum += x[at];
  partial->value += sum;
}

static void ISA(sum_across)(struct columns *restrict columns, const float *restrict x,
                            int64_t count, int64_t index) {
  (void)index;
  int64_t at = 0;
  for (; at + FEW_LANES <= count; at += FEW_LANES)
    for (int lane = 0; lane < FEW_LANES; lane++)
      columns->value[at + lane] += x[at + lane];
  for (; at < count; at++)
    columns->value[at] += x[at];
}

/* Finds the best block, by its maximum alone, and then the place within it. */
static void ISA(argmax_along)(struct partial *partial, const float *x, int64_t count,
                              int64_t first) {
  int32_t best = (int32_t)partial->value;
  int64_t at = 0, place = -1;
  for (; at + ARGMAX_BLOCK <= count; at += ARGMAX_BLOCK) {
    int32_t top = INT32_MIN;
    for (int lane = 0; lane < ARGMAX_BLOCK; lane++) {
      int32_t key = argmax_key(x[at + lane]);
      top = key > top ? key : top;
    }
    if (top > best) best = top, place = at;
  }
  for (; at < count; at++)
    if (argmax_key(x[at]) > best) best = argmax_key(x[at]), place = at;
  if (place < 0) return;
  while (argmax_key(x[place]) != best)
    place++;
  *partial = (struct partial){best, first + place};
}

VEC_INLINE void ISA(argmax_column)(struct columns *columns, int64_t at, float x, int64_t index) {
  double key = argmax_key(x), best = columns->value[at];
  int64_t change = -(int64_t)(key > best);
  columns->index[at] ^= (columns->index[at] ^ index) & change;
  columns->value[at] = key > best ? key : best;
}

static void ISA(argmax_across)(struct columns *restrict columns, const float *restrict x,
                               int64_t count, int64_t index) {
  int64_t at = 0;
  for (; at + FEW_LANES <= count; at += FEW_LANES)
    for (int lane = 0; lane < FEW_LANES; lane++)
      ISA(argmax_column)(columns, at + lane, x[at + lane], index);
  for (; at < count; at++)
    ISA(argmax_column)(columns, at, x[at], index);
}

static const struct loops ISA(sum_loops) = {ISA(sum_along), ISA(sum_across)};
static const struct loops ISA(argmax_loops) = {ISA(argmax_along), ISA(argmax_across)};
