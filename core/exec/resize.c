/* Spreading a new size or address through views and calls, and to nothing else. */
#include "base/types.h"
#include "exec/executable.h"

static void touch_site(stitch_executable *exe, uint32_t index, bool reshaped) {
  stitch__worklist_add(&exe->stale_sites, index);
  if (!reshaped) return;
  stitch__site *site = &exe->work.sites[index];
  site->reshaped = true;
  if (site->call->step != STITCH__NONE) stitch__worklist_add(&exe->stale_steps, site->call->step);
}

void stitch__touch(stitch_executable *exe, size_t key, bool reshaped) {
  exe->ready = false;
  STITCH__FOR_USERS(user, &exe->users, key) {
    if (user->kind == STITCH__USED_BY_SITE)
      touch_site(exe, user->index, reshaped);
    else if (user->kind == STITCH__USED_BY_VIEW)
      stitch__worklist_add(&exe->stale_steps, user->index);
    else if (reshaped)
      stitch__worklist_add(&exe->stale_ports, user->index);
  }
}

void stitch__set_address(stitch_executable *exe, size_t key, void *data) {
  if (exe->tensors[key].dl.data == data) return;
  exe->tensors[key].dl.data = data;
  stitch__touch(exe, key, false);
}

static void set_type(stitch_executable *exe, uint32_t value, const stitch_type *type) {
  DLTensor *tensor = &exe->tensors[value].dl;
  if (!memcmp(tensor->shape, type->shape, (size_t)type->rank * sizeof *type->shape)) return;
  stitch__tensor_set_type(tensor, type);
  stitch__touch(exe, value, true);
}

void stitch__set_dim(stitch_executable *exe, size_t dim, int64_t size) {
  if (exe->dims[dim] == size) return;
  exe->dims[dim] = size;
  size_t key = stitch__dim_key(exe->program, dim);
  stitch__touch(exe, key, true);
  STITCH__FOR_USERS(user, &exe->users, key) {
    if (user->kind != STITCH__USED_BY_PORT) continue;
    uint32_t input = exe->program->inputs.items[user->index];
    stitch_type type = stitch__declared_type(&exe->program->values.items[input], exe->dims);
    set_type(exe, input, &type);
  }
}

static stitch_status resolve_view(stitch_executable *exe, uint32_t index, stitch_error *error) {
  const stitch__value *view = &exe->program->values.items[index];
  const stitch__tensor *base = &exe->tensors[view->source];
  stitch__tensor *tensor = &exe->tensors[index];
  if (view->dynamic) {
    stitch_type base_type = stitch_type_of(&base->dl), type;
    uint64_t offset;
    stitch_status status = stitch__infer_view(view, &base_type, exe->dims, &type, &offset, error);
    if (status != STITCH_OK) {
      stitch__prefix(error, "view \"%s\"", view->name);
      return status;
    }
    set_type(exe, index, &type);
    /* A view that moves may come to overlap a mutated operand, so its calls are checked again. */
    if (tensor->offset != base->offset + offset) stitch__touch(exe, index, true);
    tensor->offset = base->offset + offset;
  }
  stitch__set_address(exe, index,
                      (void *)((uintptr_t)base->dl.data + (tensor->offset - base->offset)));
  return STITCH_OK;
}

static stitch_status check_only_sizes_moved(const stitch__value *value, const stitch_type *type,
                                            stitch_error *error) {
  stitch_type bound = stitch__value_type(value);
  if (value->dynamic ? type->dtype == bound.dtype && type->rank == bound.rank
                     : stitch__type_equal(type, &bound))
    return STITCH_OK;
  return STITCH__FAIL(error, STITCH_TYPE_MISMATCH,
                      "result \"%s\" became %s, but is %s at the bounds; only sizes that follow "
                      "from a dimension may change",
                      value->name, stitch__type_text(type).text, stitch__type_text(&bound).text);
}

static stitch_status infer_again(stitch_executable *exe, uint32_t index, stitch_error *error) {
  stitch__site *site = &exe->work.sites[index];
  const stitch__call *call = site->call;
  stitch_call described = stitch__call_describe(call, site->tensors, site->attrs);
  STITCH__TRY(stitch__infer_call(exe->program, call, &described, exe->dims, exe->inferred, error));
  for (size_t i = 0; i < call->result_count; i++) {
    uint32_t value = call->values[call->operand_count + i];
    if (value == STITCH__NONE) continue;
    STITCH__TRY(
        check_only_sizes_moved(&exe->program->values.items[value], &exe->inferred[i], error));
    set_type(exe, value, &exe->inferred[i]);
  }
  STITCH__TRY(stitch__site_measure_scratch(site, error));
  exe->outgrown |= !stitch__site_fits(exe, index);
  return STITCH_OK;
}

stitch_status stitch__resolve_steps(stitch_executable *exe, stitch_error *error) {
  while (exe->stale_steps.count) {
    uint32_t next = stitch__worklist_first(&exe->stale_steps);
    stitch__step step = exe->program->steps.items[next];
    stitch_status status =
        step.is_view ? resolve_view(exe, step.index, error) : infer_again(exe, step.index, error);
    if (status != STITCH_OK) {
      if (!step.is_view) stitch__blame_site(&exe->work, step.index, error);
      return status;
    }
    stitch__worklist_remove(&exe->stale_steps, next);
  }
  return STITCH_OK;
}
