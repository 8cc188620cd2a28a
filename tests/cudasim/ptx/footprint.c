/* The bytes of global memory that a kernel touches, as a hash table of 64-byte lines. */
#include "machine.h"

#define WRITTEN (UINT64_C(1) << 63)

struct line {
  uint64_t key;   /* the address over 64, plus WRITTEN */
  uint64_t bytes; /* a bit for each */
};

static LIST(struct line) lines;
static uint32_t *slots; /* a line's position plus one */
static size_t slot_count;

static uint32_t *slot_of(uint64_t key) {
  size_t i = (key ^ key >> 40) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
  for (;; i++) {
    uint32_t *slot = &slots[i & (slot_count - 1)];
    if (!*slot || lines.items[*slot - 1].key == key) return slot;
  }
}

static void grow(void) {
  free(slots);
  slot_count = slot_count ? 4 * slot_count : 256;
  slots = zeroed(slot_count, sizeof *slots);
  for (size_t i = 0; i < lines.count; i++)
    *slot_of(lines.items[i].key) = i + 1;
}

void footprint_add(uint64_t begin, uint64_t end, bool written) {
  for (; begin < end; begin = (begin | 63) + 1) {
    if (2 * lines.count >= slot_count) grow();
    uint64_t key = begin / 64 | (written ? WRITTEN : 0);
    uint32_t *slot = slot_of(key);
    if (!*slot) {
      APPEND(lines, (struct line){key});
      *slot = lines.count;
    }
    lines.items[*slot - 1].bytes |= low_bits(UINT64_MAX, end - begin) << begin % 64;
  }
}

static int by_key(const void *a, const void *b) {
  return three_way(((const struct line *)a)->key, ((const struct line *)b)->key);
}

/* Reports the longest runs of bytes among lines that are sorted and all read or all written. */
static void report_runs(const struct ptx_launch *launch, const struct line *line, size_t count) {
  uint64_t begin = 0, end = 0;
  bool written = count && line->key & WRITTEN;
  for (; count; count--, line++) {
    for (uint64_t rest = line->bytes; rest;) {
      unsigned first = __builtin_ctzll(rest);
      uint64_t later = rest & (rest + (UINT64_C(1) << first));
      uint64_t address = line->key * 64 + first;
      if (address != end) {
        if (end) launch->touched(launch->user, begin, end, written);
        begin = address;
      }
      end = address + (64 - __builtin_clzll(rest ^ later) - first);
      rest = later;
    }
  }
  if (end) launch->touched(launch->user, begin, end, written);
}

void footprint_drain(const struct ptx_launch *launch, bool report) {
  if (report && lines.count) {
    qsort(lines.items, lines.count, sizeof *lines.items, by_key);
    size_t reads = 0;
    while (reads < lines.count && !(lines.items[reads].key & WRITTEN))
      reads++;
    report_runs(launch, lines.items, reads);
    report_runs(launch, lines.items + reads, lines.count - reads);
  }
  lines.count = 0;
  slot_count = 0;
}
