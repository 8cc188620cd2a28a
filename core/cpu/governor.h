/* Decides, launch by launch, whether to share the work with other threads. It goes by what launches
 * took, so that sharing never loses much to running alone, whatever else the machine does.
 *
 * It reads no clock and runs nothing: it is told the times. */
#ifndef STITCH_CPU_GOVERNOR_H
#define STITCH_CPU_GOVERNOR_H

#include "base/base.h"

/* A survey is the first few launches, and a few more whenever the times have moved far. */
typedef enum stitch__stage {
  STITCH__MEASURE,       /* each node is timed */
  STITCH__MEASURE_AGAIN, /* and again, since the first time may have been cold or interrupted */
  STITCH__CALIBRATE,     /* the whole is timed on one thread, if the nodes are short */
  STITCH__STEADY
} stitch__stage;

/* Zero it to start. */
typedef struct stitch__governor {
  stitch__stage stage;
  /* A pace is a launch's time over the sum of the estimates. */
  double alone_pace;              /* of late */
  double first_pace, shared_pace; /* of the first shared launch, and the lower of the first two */
  uint32_t unusual;               /* launches in a row that were far from the usual pace */
  uint32_t untimed;               /* launches to come that are too short to be worth timing */
  uint32_t since_survey;          /* timed launches */
  double since_survey_ns;
  double debt_ns;   /* what sharing has lost lately; negative for a gain */
  double pause_ns;  /* how long launches must run alone before sharing is tried again */
  uint32_t strikes; /* pauses since sharing last did well */
  /* An audit is a few launches alone, in case the time that sharing is held against was wrong. */
  uint32_t audit_launches, audits;
  double since_audit_ns;
} stitch__governor;

/* What the graph is thought to cost. */
typedef struct stitch__estimate {
  double total_ns;
  uint32_t nodes;
} stitch__estimate;

/* Whether the next launch may be shared, if the graph's shape allows. */
bool stitch__governor_allows_sharing(const stitch__governor *governor, stitch__estimate estimate);
/* Hears of a launch that succeeded. Gives a factor for all estimates, which is mostly 1. */
double stitch__governor_observe(stitch__governor *governor, stitch__estimate estimate, bool shared,
                                double took_ns);

#endif
