#include "exec/users.h"

/* Every use is noted twice: to count it, and once there is room, to store it. */
static void note(stitch__users *users, size_t key, stitch__user_kind kind, size_t index) {
  if (users->items)
    users->items[users->start[key + 1]++] = (stitch__user){kind, (uint32_t)index};
  else
    users->start[key + 2]++;
}

static void note_dims(stitch__users *users, const stitch_program *program,
                      const stitch__value *value, stitch__user_kind kind, size_t index) {
  for (size_t i = 0; i < stitch__extent_count(value); i++)
    if (value->extents[i].dim != STITCH__NONE)
      note(users, stitch__dim_key(program, value->extents[i].dim), kind, index);
}

static void note_site(stitch__users *users, const stitch_program *program, const stitch__call *call,
                      size_t site) {
  for (size_t i = 0; i < call->operand_count + call->result_count; i++) {
    uint32_t value = call->values[i];
    if (value == STITCH__NONE) continue;
    note(users, value, STITCH__USED_BY_SITE, site);
    if (i >= call->operand_count && value < program->values.count)
      note_dims(users, program, &program->values.items[value], STITCH__USED_BY_SITE, site);
  }
  for (size_t i = 0; i < call->attr_count; i++) {
    if (call->attrs[i].type != STITCH_ATTR_PARAM) continue;
    uint32_t param = stitch__names_find(&program->param_names, call->attrs[i].as.s);
    note(users, stitch__param_key(program, param), STITCH__USED_BY_SITE, site);
  }
}

static void note_all(stitch__users *users, const stitch__work *work) {
  const stitch_program *program = work->program;
  for (size_t i = 0; i < work->site_count; i++)
    note_site(users, program, work->sites[i].call, i);
  for (size_t i = 0; i < program->steps.count; i++) {
    if (!program->steps.items[i].is_view) continue;
    const stitch__value *view = &program->values.items[program->steps.items[i].index];
    note(users, view->source, STITCH__USED_BY_VIEW, i);
    note_dims(users, program, view, STITCH__USED_BY_VIEW, i);
  }
  for (size_t i = 0; i < program->inputs.count; i++)
    note_dims(users, program, &program->values.items[program->inputs.items[i]],
              STITCH__USED_BY_PORT, i);
  for (size_t i = 0; i < program->outputs.count; i++)
    note(users, program->outputs.items[i], STITCH__USED_BY_PORT, program->inputs.count + i);
}

bool stitch__users_build(stitch__users *users, const stitch__work *work, stitch__arena *arena) {
  size_t keys = stitch__param_key(work->program, work->program->params.count);
  *users = (stitch__users){STITCH__ARENA_NEW(arena, uint32_t, keys + 2)};
  if (!users->start) return false;
  note_all(users, work);
  for (size_t key = 0; key < keys; key++)
    users->start[key + 2] += users->start[key + 1];
  users->items = STITCH__ARENA_NEW(arena, stitch__user, users->start[keys + 1]);
  if (users->items) note_all(users, work);
  return users->items != NULL;
}
