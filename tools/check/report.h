/* The verdicts, for people or as TAP. */
#ifndef TOOLS_CHECK_REPORT_H
#define TOOLS_CHECK_REPORT_H

#include "tools/check/session.h"

typedef struct report {
  bool tap, verbose;
  size_t counts[FAILED + 1];
} report;

/* Shows what is being checked, if a person is watching; NULL clears it. */
void report_progress(const session *s);
void report_session(report *r, const session *s, const journal *j);
/* For what no session covers. `device` may be NULL. */
void report_one(report *r, outcome result, const char *what, const char *device, const char *why);
void report_totals(const report *r);

#endif
