/* Reads memory as fast as one thread can, for the benchmark to time. */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t line __attribute__((vector_size(64)));

/* The sum of the words of `lines` cache lines, read as `streams` equal parts side by side. Some
 * prefetchers keep more in flight for several. */
uint64_t read_memory(const line *memory, size_t lines, size_t streams) {
  const size_t part = lines / streams;
  line sums = {0};
  for (size_t i = 0; i < part; i++)
    for (size_t stream = 0; stream < streams; stream++)
      sums += memory[stream * part + i];
  uint64_t sum = 0;
  for (int i = 0; i < 8; i++)
    sum += sums[i];
  return sum;
}
