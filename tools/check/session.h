/* Checks one handler against one list of rules, in a child process with a time limit. */
#ifndef TOOLS_CHECK_SESSION_H
#define TOOLS_CHECK_SESSION_H

#include "tools/check/rules.h"

typedef struct session {
  stitch_registry *registry;
  const stitch__handler *handler;
  const char *device; /* NULL for the static rules */
  int64_t threads, seed, limit_s;
} session;

static inline const rule *session_rules(const session *s) {
  return s->device ? device_rules : static_rules;
}

/* It stops at the first rule that fails. A child that dies fails the rule that it was at. */
stitch_status session_run(const session *s, journal *out_journal, stitch_error *error);

/* Gives the device's name, or why it cannot be opened. The driver would not survive a fork, so it
 * is a child that tries. */
stitch_status session_probe(const session *s, verdict *out_verdict, stitch_error *error);

#endif
