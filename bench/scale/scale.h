/* How Stitch's own costs grow with a program. */
#ifndef BENCH_SCALE_H
#define BENCH_SCALE_H

#include <stitch/stitch.h>

/* Values are vectors of floats. `scale.sum` sets the first element of a result of `length` elements
 * to 1 plus the first elements of its operands. `scale.bump` adds 1 to that of a mutated operand.
 */
extern const stitch_plugin *const scale_plugin;

/* Adds a `scale.sum` of `args`, whose result is named for `index`. */
void add_sum(stitch_program *program, const char *const *args, uint32_t index, int64_t length);
void expect(float got, double expected, const char *what);

void measure_growth(void);
void measure_rebinding(void);
void measure_arena(void);
void measure_idleness(void);

#endif
