/* The lines that a benchmark prints for the runner: see README.md. C and C++. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include <stdio.h>
#include <time.h>

static inline double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline void report_sample(const char *work, const char *contender, double amount,
                                 const char *unit) {
  printf("sample\t%s\t%s\t%.6g\t%s\n", work, contender, amount, unit);
}

static inline void report_target(const char *work, const char *a, const char *b,
                                 const char *limit) {
  printf("target\t%s\t%s\t%s\t%s\n", work, a, b, limit);
}

static inline void report_skip(const char *work, const char *reason) {
  printf("skip\t%s\t%s\n", work, reason);
}

#endif
