/* Timing launches, and the file that --stats writes. */
#ifndef TOOLS_COMMON_STATS_H
#define TOOLS_COMMON_STATS_H

#include <stitch/stitch.h>

/* CLOCK_MONOTONIC, which traces use too. */
uint64_t clock_ns(void);

/* Start from zero. Past its capacity it keeps an even random sample, so memory stays flat. */
typedef struct timings {
  uint64_t count;
  uint64_t samples[8192];
} timings;

void timings_add(timings *times, uint64_t ns);
/* 0 if there are none. */
uint64_t timings_median(timings *times);

/* A key of the caller's own. */
typedef struct stats_figure {
  const char *key;
  uint64_t value;
} stats_figure;

/* One JSON object: the executable's statistics, `launch_ns`, and `extra`, which is NULL or ends
 * with a NULL key. */
stitch_status stats_write(FILE *stream, stitch_executable *executable, uint64_t launch_ns,
                          const stats_figure *extra, stitch_error *error);
/* The same to a file, whole or not at all. */
stitch_status stats_save(const char *path, stitch_executable *executable, uint64_t launch_ns,
                         const stats_figure *extra, stitch_error *error);

#endif
