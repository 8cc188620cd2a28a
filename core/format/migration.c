#include "format/migration.h"
#include "base/attr.h"
#include "base/status.h"

/* A version of a handler that a call has been at. */
typedef struct stop {
  const char *handler;
  uint32_t version;
  const struct stop *earlier;
} stop;

/* One call on its way. */
typedef struct journey {
  const stitch__migrator *migrator;
  size_t index;
  stitch__saved_call *call;
  bool is_upgrade;
  const stop *stops;    /* the latest first */
  bool has_handed_over; /* until then, versions go one way and cannot repeat */
} journey;

static const char *file_of(const stitch__handler *handler) {
  return stitch__plugin_path(handler->plugin);
}

/* Hooks are promised attributes in canonical form. */
static stitch_status copy_attrs(const stitch__migrator *m, stitch__saved_call *call) {
  stitch_attr *attrs = STITCH__REGION_NEW(m->region, stitch_attr, call->attr_count + 1);
  if (!attrs) return STITCH__NO_MEMORY(m->error);
  for (size_t i = 0; i < call->attr_count; i++)
    STITCH__TRY(stitch__attr_copy(m->region, &call->attrs[i], &attrs[i], m->error));
  call->attrs = attrs;
  return STITCH_OK;
}

static stitch_status check_cycle(const journey *j) {
  const stitch__saved_call *call = j->call;
  stitch_error *error = j->migrator->error;
  const stop *first = j->has_handed_over ? j->stops : NULL;
  while (first && (first->version != call->version || strcmp(first->handler, call->handler) != 0))
    first = first->earlier;
  if (!first) return STITCH_OK;
  stitch__set_message(error, "the successors form a cycle: %s version %u", call->handler,
                      call->version);
  for (const stop *at = j->stops; at != first->earlier; at = at->earlier)
    stitch__append(error, " <- %s version %u", at->handler, at->version);
  return STITCH_INCOMPATIBLE;
}

static void report_step(const journey *j) {
  const stitch_format_options *options = j->migrator->options;
  if (!options->on_step) return;
  stitch_error line;
  stitch__set_message(&line, "call %zu: %s version %u -> %s version %u", j->index,
                      j->stops->handler, j->stops->version, j->call->handler, j->call->version);
  options->on_step(options->user, line.message);
}

static stitch_status run_hook(journey *j, const stitch__handler *handler) {
  const stitch_handler *descriptor = &handler->descriptor;
  const stitch__migrator *m = j->migrator;
  if (!(j->is_upgrade ? descriptor->upgrade : descriptor->downgrade))
    return STITCH__FAIL(m->error, STITCH_INCOMPATIBLE, "the handler has no `%s`",
                        j->is_upgrade ? "upgrade" : "downgrade");
  bool is_last = j->call->version == (j->is_upgrade ? descriptor->version : 1), handed_over;
  STITCH__TRY(stitch__run_step(handler, j->is_upgrade, j->call, m->region, &handed_over, m->error));
  j->has_handed_over |= handed_over;
  if (is_last && !handed_over)
    return STITCH__FAIL(m->error, STITCH_INCOMPATIBLE,
                        "the step does not hand the call over to another handler");
  return STITCH_OK;
}

static stitch_status take_step(journey *j, const stitch__handler *handler) {
  const stitch__migrator *m = j->migrator;
  if (!j->stops) STITCH__TRY(copy_attrs(m, j->call));
  stop here = {j->call->handler, j->call->version, j->stops};
  j->stops = stitch__region_copy(m->region, &here, 1, sizeof here);
  if (!j->stops) return STITCH__NO_MEMORY(m->error);

  stitch_status status = run_hook(j, handler);
  if (status != STITCH_OK) {
    stitch__prefix(m->error, "cannot %s %s from version %u to %u (%s has version %u)",
                   j->is_upgrade ? "upgrade" : "downgrade", here.handler, here.version,
                   j->is_upgrade ? here.version + 1 : here.version - 1, file_of(handler),
                   handler->descriptor.version);
    return status;
  }
  report_step(j);
  return check_cycle(j);
}

/* `what` has that version. */
static stitch_status check_known(const stitch__handler *handler, const char *what, uint32_t version,
                                 stitch_error *error) {
  const stitch_handler *descriptor = &handler->descriptor;
  if (version > descriptor->version)
    return STITCH__FAIL(error, STITCH_INCOMPATIBLE,
                        "%s is version %u of %s, which is newer than version %u in %s", what,
                        version, descriptor->name, descriptor->version, file_of(handler));
  if (version < descriptor->oldest_version)
    return STITCH__FAIL(error, STITCH_INCOMPATIBLE,
                        "%s is version %u of %s, but version %u in %s reads nothing older than "
                        "version %u",
                        what, version, descriptor->name, descriptor->version, file_of(handler),
                        descriptor->oldest_version);
  return STITCH_OK;
}

static stitch_status upgrade(journey *j) {
  const stitch__migrator *m = j->migrator;
  for (;;) {
    const stitch__handler *handler = stitch__registry_handler(m->registry, j->call->handler);
    if (!handler) return STITCH_OK;
    STITCH__TRY(check_known(handler, "the call", j->call->version, m->error));
    bool is_retired = handler->descriptor.flags & STITCH_RETIRED;
    if (j->call->version == handler->descriptor.version && !is_retired) return STITCH_OK;
    STITCH__TRY(take_step(j, handler));
  }
}

static const stitch_target *find_target(const stitch_target *targets, const char *handler) {
  for (; targets && targets->handler; targets++)
    if (!strcmp(targets->handler, handler)) return targets;
  return NULL;
}

static stitch_status downgrade(journey *j) {
  const stitch__migrator *m = j->migrator;
  for (;;) {
    const stitch__saved_call *call = j->call;
    const stitch_target *target = find_target(m->options->targets, call->handler);
    if (!target) return STITCH_OK;
    const stitch__handler *handler = stitch__registry_handler(m->registry, call->handler);
    if (handler) STITCH__TRY(check_known(handler, "the call", call->version, m->error));
    if (handler && target->version)
      STITCH__TRY(check_known(handler, "the target", target->version, m->error));
    if (call->version <= target->version) return STITCH_OK;
    if (!handler)
      return STITCH__FAIL(m->error, STITCH_NOT_FOUND,
                          "cannot downgrade %s from version %u to %u: its plugin is not at hand",
                          call->handler, call->version, target->version);
    stitch_status status = take_step(j, handler);
    if (status != STITCH_OK && !target->version)
      stitch__prefix(m->error, "the target has no %s", target->handler);
    STITCH__TRY(status);
  }
}

stitch_status stitch__upgrade(const stitch__migrator *migrator, size_t index,
                              stitch__saved_call *call) {
  return upgrade(&(journey){migrator, index, call, .is_upgrade = true});
}

stitch_status stitch__downgrade(const stitch__migrator *migrator, size_t index,
                                stitch__saved_call *call) {
  return downgrade(&(journey){migrator, index, call, .is_upgrade = false});
}
