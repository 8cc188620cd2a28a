#include "cpu/governor.h"
#include "cpu/team.h"

#define UNTIMED_BELOW_NS 4000.0
/* Nodes this long gain from sharing whatever a hand-off costs, and need no launch alone to tell. */
#define COARSE_NODE_NS 100000.0
#define LONGEST_CALIBRATION_NS 5e7
#define MEASURING_NS_PER_NODE 100.0
#define SHARING_NS_PER_NODE 4.0 /* what sharing adds to the shortest of nodes */
#define FASTEST_RISE 1.1        /* of the pace alone, from one launch to the next */
#define WORTHWHILE 0.9          /* a shared launch must take at most this part of one alone */
#define TOLERATED_DEBT_NS 3e5   /* enough to wake the helpers and warm their caches */
#define MOST_SAVED_NS 1e7       /* enough to outlast a few lost time slices */
#define LONGEST_PAUSE_NS 2e9

enum {
  UNTIMED_LAUNCHES = 15,
  UNUSUAL_LAUNCHES = 3,
  SURVEY_SPACING = 16, /* in launches, and as a multiple of what measuring costs */
  FIRST_PAUSE_FACTOR = 4,
  MOST_STRIKES = 4, /* each doubles the pause */
  AUDIT_LAUNCHES = 3,
  FIRST_AUDIT_SPACING = 32, /* as a multiple of a launch alone; it grows with the first audits */
  GROWING_AUDITS = 2,
};

static bool needs_calibration(stitch__estimate estimate) {
  return estimate.total_ns < estimate.nodes * COARSE_NODE_NS &&
         estimate.total_ns < LONGEST_CALIBRATION_NS;
}

static double alone_ns(const stitch__governor *governor, stitch__estimate estimate) {
  return estimate.total_ns * (governor->stage == STITCH__STEADY ? governor->alone_pace : 1);
}

static bool is_long_enough(stitch__estimate estimate, double ns) {
  return ns >= STITCH__SHORTEST_SHARED_NS + SHARING_NS_PER_NODE * estimate.nodes;
}

bool stitch__governor_allows_sharing(const stitch__governor *governor, stitch__estimate estimate) {
  return governor->stage != STITCH__CALIBRATE && governor->pause_ns <= 0 &&
         !governor->audit_launches && is_long_enough(estimate, alone_ns(governor, estimate));
}

/* Once sharing has lost too much, launches run alone for many times that loss. */
static void keep_account(stitch__governor *governor, double instead_ns, double took_ns) {
  double most_saved_ns = MOST_SAVED_NS + instead_ns;
  governor->debt_ns += took_ns - WORTHWHILE * instead_ns;
  if (governor->debt_ns <= -most_saved_ns) {
    governor->debt_ns = -most_saved_ns;
    governor->strikes = 0;
  } else if (governor->debt_ns > TOLERATED_DEBT_NS + instead_ns / 2) {
    double pause_ns = governor->debt_ns * (FIRST_PAUSE_FACTOR << governor->strikes);
    governor->pause_ns = STITCH__MIN(pause_ns, LONGEST_PAUSE_NS);
    governor->debt_ns = 0;
    governor->strikes += governor->strikes < MOST_STRIKES;
  }
}

static void plan_audit(stitch__governor *governor, double instead_ns, double took_ns) {
  governor->since_audit_ns += took_ns;
  if (governor->since_audit_ns < instead_ns * (FIRST_AUDIT_SPACING << 2 * governor->audits)) return;
  governor->since_audit_ns = 0;
  governor->audit_launches = AUDIT_LAUNCHES;
  governor->audits += governor->audits < GROWING_AUDITS;
}

static bool is_far(double pace, double usual) {
  return pace > 2 * usual || pace < usual / 2;
}

/* Cold caches and interruptions only ever add time, so a low pace is believed sooner. */
static void follow_pace(stitch__governor *governor, bool shared, double pace) {
  double usual = 1;
  if (shared) {
    if (governor->shared_pace == 0) governor->shared_pace = STITCH__MIN(pace, governor->first_pace);
    if (governor->first_pace == 0) governor->first_pace = pace;
    usual = governor->shared_pace != 0 ? governor->shared_pace : pace;
  } else {
    governor->alone_pace = STITCH__MIN(pace, FASTEST_RISE * governor->alone_pace);
  }
  bool is_unusual = is_far(pace, usual) || is_far(governor->alone_pace, 1);
  governor->unusual = is_unusual ? governor->unusual + 1 : 0;
}

static bool should_survey(const stitch__governor *governor, stitch__estimate estimate, bool shared,
                          double took_ns) {
  bool matters = shared || is_long_enough(estimate, took_ns);
  bool is_affordable =
      (governor->since_survey >= SURVEY_SPACING || !needs_calibration(estimate) ||
       took_ns > SURVEY_SPACING * estimate.total_ns) &&
      governor->since_survey_ns >= SURVEY_SPACING * MEASURING_NS_PER_NODE * estimate.nodes;
  return governor->unusual >= UNUSUAL_LAUNCHES && matters && is_affordable;
}

static void observe_steady(stitch__governor *governor, stitch__estimate estimate, bool shared,
                           double took_ns) {
  if (shared) {
    keep_account(governor, alone_ns(governor, estimate), took_ns);
    if (needs_calibration(estimate)) plan_audit(governor, alone_ns(governor, estimate), took_ns);
  } else {
    governor->pause_ns = STITCH__MAX(governor->pause_ns - took_ns, 0.0);
    governor->audit_launches -= governor->audit_launches > 0;
  }
  follow_pace(governor, shared, took_ns / estimate.total_ns);
  governor->since_survey += governor->since_survey < SURVEY_SPACING;
  governor->since_survey_ns += took_ns;
  governor->untimed = !shared && took_ns < UNTIMED_BELOW_NS ? UNTIMED_LAUNCHES : 0;
  if (!should_survey(governor, estimate, shared, took_ns)) return;
  /* A debt that was counted against wrong estimates is void. Strikes stay, in case it was not. */
  *governor = (stitch__governor){.strikes = governor->strikes};
}

double stitch__governor_observe(stitch__governor *governor, stitch__estimate estimate, bool shared,
                                double took_ns) {
  estimate.total_ns = STITCH__MAX(estimate.total_ns, 1.0);
  took_ns = STITCH__MAX(took_ns, 1.0);
  if (governor->stage == STITCH__STEADY) {
    observe_steady(governor, estimate, shared, took_ns);
    return 1;
  }
  bool calibrated = governor->stage == STITCH__CALIBRATE;
  governor->stage++;
  if (governor->stage == STITCH__CALIBRATE && !needs_calibration(estimate)) governor->stage++;
  governor->alone_pace = 1;
  /* Measuring only makes nodes slower, so a much longer time is an interruption. */
  return calibrated ? STITCH__MIN(took_ns / estimate.total_ns, 1.25) : 1;
}
