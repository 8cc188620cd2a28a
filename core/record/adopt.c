/* Fitting a new recording onto the commands that a site holds, which are nodes of its graph.
 *
 * Held commands that the recording leaves out are disabled. If both lists are plain chains, the
 * recording may be any subsequence of the held one; what does not fit is appended, so a handler
 * that moves between a few forms causes a rebuild only when it first takes each. */
#include "base/status.h"
#include "record/recorder.h"

enum { ARGS_ALIGNMENT = 16 };

typedef struct list {
  stitch__command *items;
  size_t count;
} list;

/* What a driver lets a patch change: anything but the kind and the launch attributes. */
static bool can_become(const stitch__command *held, const stitch__command *fresh) {
  if (held->kind != fresh->kind) return false;
  return held->kind != STITCH__KERNEL || (held->as.kernel.flags == fresh->as.kernel.flags &&
                                          !memcmp(held->as.kernel.cluster, fresh->as.kernel.cluster,
                                                  sizeof held->as.kernel.cluster));
}

static bool same_order(const stitch__command *a, const stitch__command *b) {
  if (!a->after || !b->after) return a->after == b->after;
  return a->after_count == b->after_count &&
         !memcmp(a->after, b->after, a->after_count * sizeof *a->after);
}

static bool can_be_disabled(const stitch__command *command) {
  return command->kind != STITCH__CHILD && command->kind != STITCH__HOST;
}

static bool is_plain_chain(list commands) {
  for (size_t i = 0; i < commands.count; i++)
    if (commands.items[i].after || !can_be_disabled(&commands.items[i])) return false;
  return true;
}

static bool is_prefix(list fresh, list held) {
  if (fresh.count > held.count) return false;
  for (size_t i = 0; i < held.count; i++)
    if (i < fresh.count ? !can_become(&held.items[i], &fresh.items[i]) ||
                              !same_order(&held.items[i], &fresh.items[i])
                        : !can_be_disabled(&held.items[i]))
      return false;
  return true;
}

static bool differs(const stitch__command *held, const stitch__command *fresh) {
  if (!held->enabled || !fresh->enabled) return held->enabled != fresh->enabled;
  /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the union is zeroed first */
  return memcmp(&held->as, &fresh->as, sizeof held->as) != 0 ||
         held->args_bytes != fresh->args_bytes ||
         memcmp(held->args, fresh->args, held->args_bytes) != 0;
}

static stitch__command left_out(stitch__command held) {
  held.changed |= held.enabled;
  held.enabled = false;
  held.number = STITCH__NONE;
  return held;
}

/* Each fresh command takes the next held one that can become it. `merged` has room for both. */
static list merge(list held, list fresh, stitch__command *merged) {
  size_t count = 0, taken = 0;
  for (; count < held.count; count++) {
    const stitch__command *old = &held.items[count];
    if (taken < fresh.count && can_become(old, &fresh.items[taken])) {
      merged[count] = fresh.items[taken++];
      merged[count].changed = old->changed || differs(old, &merged[count]);
    } else {
      merged[count] = left_out(*old);
    }
  }
  while (taken < fresh.count)
    merged[count++] = fresh.items[taken++];
  return (list){merged, count};
}

static bool fits_in_place(list held, list merged) {
  if (held.count != merged.count) return false;
  for (size_t i = 0; i < held.count; i++)
    if (held.items[i].args_bytes != merged.items[i].args_bytes) return false;
  return true;
}

static void store_in_place(list held, list merged) {
  for (size_t i = 0; i < held.count; i++) {
    stitch__command *to = &held.items[i], from = merged.items[i];
    STITCH__ASSERT(can_become(to, &from));
    stitch__object_retain(stitch__command_object(&from));
    stitch__commands_release(to, 1);
    if (from.args != to->args) memcpy(to->args, from.args, from.args_bytes);
    from.args = to->args;
    from.after = to->after;
    *to = from;
  }
}

static size_t padded(size_t bytes) {
  return stitch__align_up(bytes, ARGS_ALIGNMENT);
}

/* Moves the commands, their arguments and their dependencies into one new block. */
static bool store_anew(stitch__site *site, list merged, const stitch_allocator *allocator) {
  size_t head_bytes = padded(merged.count * sizeof *merged.items), bytes = head_bytes;
  for (size_t i = 0; i < merged.count; i++)
    bytes +=
        padded(merged.items[i].args_bytes) + padded(merged.items[i].after_count * sizeof(uint32_t));
  stitch__command *commands = stitch__allocate_aligned(allocator, bytes, ARGS_ALIGNMENT);
  if (!commands) return false;
  char *tail = (char *)commands + head_bytes;
  for (size_t i = 0; i < merged.count; i++) {
    stitch__command command = merged.items[i];
    command.changed = true;
    command.args = memcpy(tail, command.args, command.args_bytes);
    tail += padded(command.args_bytes);
    if (command.after)
      command.after = memcpy(tail, command.after, command.after_count * sizeof(uint32_t));
    tail += padded(command.after_count * sizeof(uint32_t));
    stitch__object_retain(stitch__command_object(&command));
    commands[i] = command;
  }
  stitch__commands_release(site->commands, site->command_count);
  stitch__free(allocator, site->commands);
  site->commands = commands;
  site->command_count = (uint32_t)merged.count;
  return true;
}

stitch_status stitch__site_adopt(stitch__site *site, stitch__recorder *recorder,
                                 const char **out_restructured, stitch_error *error) {
  list held = {site->commands, site->command_count};
  list fresh = {recorder->commands.items, recorder->commands.count}, merged = fresh;
  bool mergeable = is_prefix(fresh, held) || (is_plain_chain(held) && is_plain_chain(fresh));
  if (mergeable && held.count) {
    stitch__command *room =
        STITCH__REGION_NEW(&recorder->region, stitch__command, held.count + fresh.count);
    if (!room) return STITCH__NO_MEMORY(error);
    merged = merge(held, fresh, room);
  }
  const char *change = NULL;
  if (!mergeable)
    change = "it recorded other commands, or other dependencies between them";
  else if (merged.count > held.count)
    change = "it recorded a command, or launch attributes, that it had no node for";
  if (change && recorder->keeps_structure) return STITCH__REFUSE_REBUILD(error, change);
  if (mergeable && fits_in_place(held, merged))
    store_in_place(held, merged);
  else if (!store_anew(site, merged, recorder->region.allocator))
    return STITCH__NO_MEMORY(error);
  if (change) *out_restructured = change;
  return STITCH_OK;
}
