/* Runs a call's tasks in orders that the scheduler may choose, and seldom does. */
#include "base/status.h"
#include "tools/check/rules.h"

static bool is_ready(const stitch__command *commands, const bool *done, size_t index) {
  const stitch__command *command = &commands[index];
  if (!command->after) return !index || done[index - 1];
  for (size_t i = 0; i < command->after_count; i++)
    if (!done[command->after[i]]) return false;
  return true;
}

/* Backwards, or shuffled. */
static void run_tiles(checker *c, const stitch__command *command, size_t count, bool is_shuffled) {
  size_t *order = NEW(c, size_t, count),
         threads = (size_t)stitch_device_describe(c->device)->threads;
  for (size_t i = 0; i < count; i++) {
    size_t other = is_shuffled ? random_bits(c) % (i + 1) : i;
    order[i] = order[other];
    order[other] = count - 1 - i;
  }
  for (size_t i = 0; i < count; i++) {
    c->error.message[0] = '\0';
    stitch_status status =
        stitch__command_run_tile(command, order[i], threads - 1 - i % threads, &c->error);
    if (status != STITCH_OK) require(c, stitch__hook_failed(status, "a task", &c->error));
  }
}

/* Always takes the last command that is ready. False if the order left no choice. */
static bool run_out_of_order(rig *r, bool is_shuffled) {
  const stitch__site *site = rig_site(r);
  bool *done = NEW(r->c, bool, site->command_count), had_choice = false;
  for (size_t step = 0; step < site->command_count; step++) {
    size_t next = site->command_count - 1;
    while (done[next] || !is_ready(site->commands, done, next))
      next--;
    done[next] = true;
    const stitch__command *command = &site->commands[next];
    size_t tiles = !command->enabled               ? 0
                   : command->kind == STITCH__TASK ? command->as.task.tiles
                                                   : 1;
    had_choice |= next != step || tiles > 1;
    run_tiles(r->c, command, tiles, is_shuffled);
  }
  return had_choice;
}

static contents run_in_order(rig *r, const sample *s, contents operands) {
  if (rig_prepare(r, s, operands) != STITCH_OK ||
      stitch__commands_run(rig_site(r)->commands, rig_site(r)->command_count, &r->c->error))
    return NULL;
  return rig_collect(r, s, operands);
}

static bool are_same(const sample *s, contents a, contents b) {
  FOR_ALL(i, s) {
    if (memcmp(a[i], b[i], stitch__type_bytes(&s->types[i])) != 0) return false;
  }
  return true;
}

static bool try_orders(checker *c, const sample *s) {
  contents operands = contents_random(c, s);
  rig *r = rig_open(c, c->device, s, GRAPH, 0);
  note_step(c, "with its tiles in order");
  contents expected = run_in_order(r, s, operands);
  contents again = run_in_order(r, s, operands);
  /* If even equal runs differ, the order is not at fault, and a later rule says what is. */
  if (!expected || !again || !are_same(s, again, expected)) return false;
  for (int is_shuffled = 0; is_shuffled < 2; is_shuffled++) {
    note_step(c, "with its tiles and commands %s", is_shuffled ? "shuffled" : "backwards");
    require(c, rig_prepare(r, s, operands));
    if (!run_out_of_order(r, is_shuffled)) return false;
    expect_same(c, s, rig_collect(r, s, operands), expected, "depends on their order");
  }
  return true;
}

bool check_tiles(checker *c, const sample *s) {
  if (on_cuda(c) || !c->impl->record) return false;
  need_repeatable(c);
  bool had_choice = try_orders(c, s);
  for (const int64_t *size = sample_sizes(c, s); *size; size++) {
    const sample *large = sample_enlarged(c, s, *size, MANY_TILES);
    if (large) had_choice |= try_orders(c, large);
  }
  if (!had_choice) skip(c, "no sample makes a second tile, even when it is enlarged");
  return true;
}
