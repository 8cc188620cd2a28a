/* Reads memory as fast as one thread can, for the benchmark to time. */
#include <stddef.h>
#include <stdint.h>

/* Without AVX-512, GCC keeps a vector of a whole line on the stack, which halves the speed. */
typedef uint64_t half_line __attribute__((vector_size(32)));

/* The sum of the words of `lines` cache lines, read as `streams` equal parts side by side. Some
 * prefetchers keep more in flight for several. */
uint64_t read_memory(const half_line *memory, size_t lines, size_t streams) {
  const size_t part = lines / streams;
  half_line low = {0}, high = {0};
  for (size_t i = 0; i < part; i++)
    for (size_t stream = 0; stream < streams; stream++) {
      const half_line *line = memory + 2 * (stream * part + i);
      low += line[0];
      high += line[1];
    }
  low += high;
  return low[0] + low[1] + low[2] + low[3];
}
