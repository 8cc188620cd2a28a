#include "cpu/crew.h"

#include <fenv.h>

#if defined(__SSE__)
static uint64_t float_mode(void) {
  return __builtin_ia32_stmxcsr() & ~0x3fU; /* without the flags of past exceptions */
}

static void set_float_mode(uint64_t mode) {
  __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
static uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static void set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
static uint64_t float_mode(void) {
  return (uint64_t)fegetround();
}

static void set_float_mode(uint64_t mode) {
  fesetround((int)mode);
}
#endif

void stitch__crew_begin(stitch__crew *crew, size_t unfinished) {
  crew->float_mode = float_mode();
  atomic_store(&crew->unfinished, unfinished);
}

void stitch__crew_join(const stitch__crew *crew) {
  if (float_mode() != crew->float_mode) set_float_mode(crew->float_mode);
}

static bool has_ended(stitch__crew *crew) {
  return atomic_load(&crew->unfinished) == 0;
}

static void rest(stitch__crew *crew) {
  stitch__lie_down(&crew->leader);
  if (has_ended(crew) || crew->job.has_work(&crew->job))
    stitch__get_up(&crew->leader);
  else
    stitch__sleep(&crew->leader);
}

void stitch__crew_lead(stitch__crew *crew) {
  for (stitch__spinner spinner = {0}; !has_ended(crew);) {
    if (!crew->job.help(&crew->job, 0)) {
      if (stitch__spin(&spinner)) continue;
      rest(crew);
    }
    spinner = (stitch__spinner){0};
  }
}

void stitch__crew_finish(stitch__crew *crew, size_t count) {
  if (atomic_fetch_sub(&crew->unfinished, count) == count) stitch__wake(&crew->leader);
}

bool stitch__crew_has_sleepers(stitch__crew *crew) {
  return atomic_load(&crew->leader) || stitch__pool_has_sleepers(crew->pool);
}

void stitch__crew_call(stitch__crew *crew, size_t pieces) {
  if (pieces && stitch__wake(&crew->leader)) pieces--;
  if (pieces) stitch__pool_call(crew->pool, pieces);
}

void stitch__tiles_price(stitch__tiles *tiles, double tile_ns) {
  size_t least = (size_t)(STITCH__SHORTEST_PIECE_NS / STITCH__MAX(tile_ns, 1.0));
  atomic_store_explicit(&tiles->least, STITCH__MAX(least, (size_t)1), memory_order_relaxed);
}

/* Large shares first cost few hand-offs, and small ones last let all threads end together. */
stitch__claim stitch__tiles_claim(stitch__tiles *tiles, size_t threads) {
  for (size_t unclaimed = atomic_load(&tiles->unclaimed); unclaimed;) {
    size_t least = atomic_load_explicit(&tiles->least, memory_order_relaxed);
    size_t count = STITCH__MIN(STITCH__MAX(unclaimed / (2 * threads), least), unclaimed);
    if (atomic_compare_exchange_weak(&tiles->unclaimed, &unclaimed, unclaimed - count))
      return (stitch__claim){count, unclaimed - count};
  }
  return (stitch__claim){0, 0};
}

size_t stitch__tiles_pieces(stitch__tiles *tiles, size_t count) {
  return count ? (count - 1) / atomic_load_explicit(&tiles->least, memory_order_relaxed) + 1 : 0;
}
