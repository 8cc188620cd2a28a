/* Checks one handler against one list of rules, in a child process with a time limit. Only children
 * load the plugin and the driver, since their threads would not survive a fork. */
#ifndef TOOLS_CHECK_SESSION_H
#define TOOLS_CHECK_SESSION_H

#include "base/attr.h"
#include "tools/check/rules.h"
#include "tools/common/options.h"

/* What the parent knows of a handler. */
typedef struct subject {
  char name[STITCH__MAX_NAME_BYTES + 1];
  bool is_retired, has_cpu;
} subject;

typedef struct session {
  const char *plugin_path;
  tool_list other_paths, only;
  bool allow_writable;
  FILE *subjects; /* from session_list */
  subject handler;
  const char *device; /* NULL for the static rules */
  int64_t threads, seed, limit_s;
} session;

static inline const rule *session_rules(const session *s) {
  return s->device ? device_rules : static_rules;
}

/* Loads the plugin, and makes s->subjects a file of the handlers to check, which the caller closes.
 * The verdict says whether the plugin loads. */
stitch_status session_list(session *s, verdict *out_verdict, stitch_error *error);

/* It stops at the first rule that fails. A child that dies fails the rule that it was at. */
stitch_status session_run(const session *s, journal *out_journal, stitch_error *error);

/* Gives the device's name, or why it cannot be opened. */
stitch_status session_probe(const session *s, verdict *out_verdict, stitch_error *error);

#endif
