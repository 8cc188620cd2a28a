/* The grammar of sizes: a text in each form, and then as each kind of view. */
#include "base/expr.h"
#include "tests/fuzz/fuzz.h"

static stitch_error error;
#define SUCCEEDS(call) succeeded(call, &error)

static bool prints_as_it_parses(stitch__form form, const char *text) {
  stitch__region region = {&(const stitch_allocator){0}};
  const stitch__expr *expr;
  bool accepted = SUCCEEDS(stitch__expr_parse(&region, form, text, NULL, NULL, &expr, &error));
  if (accepted) {
    const char *printed = stitch__expr_print(&region, expr);
    DEMAND(SUCCEEDS(stitch__expr_parse(&region, form, printed, NULL, NULL, &expr, &error)));
    DEMAND(!strcmp(printed, stitch__expr_print(&region, expr)));
  }
  stitch__region_free(&region);
  return accepted;
}

static void check_known_sizes(stitch_program *program) {
  stitch_item view = {sizeof view};
  DEMAND(SUCCEEDS(stitch_program_item(program, STITCH_PART_STEPS, 0, &view, &error)));
  for (int axis = 0; axis < view.type.rank; axis++) {
    char condition[2048], fixed[24];
    snprintf(fixed, sizeof fixed, "%lld", (long long)view.type.shape[axis]);
    if (view.sizes[axis] && !strcmp(view.sizes[axis], "?")) continue;
    snprintf(condition, sizeof condition, "size(v,%d)==%s", axis,
             view.sizes[axis] ? view.sizes[axis] : fixed);
    DEMAND(stitch_program_add_check(program, condition, NULL, &error) != STITCH_TYPE_MISMATCH);
  }
  for (int n = 0; n <= 7; n++) {
    stitch_program *copy = NULL;
    const stitch_attr dims[] = {STITCH_INT("n", n), STITCH_INT("m", n * 3 % 5), {0}};
    stitch_status status = stitch_program_copy(
        program, STITCH_STRUCT(stitch_copy_options, .dims = dims), &copy, &error);
    DEMAND(status == STITCH_OK || !strstr(error.message, "does not hold"));
    stitch_program_release(copy);
  }
}

static void try_view(stitch_registry *registry, stitch_kind kind, const char *text) {
  stitch_program *program;
  DEMAND(SUCCEEDS(stitch_program_create(registry, &program, &error)) &&
         SUCCEEDS(stitch_program_add_dim(program, "n", 7, &error)) &&
         SUCCEEDS(stitch_program_add_dim(program, "m", 4, &error)) &&
         SUCCEEDS(stitch_program_add_input(program, "x", "f32[n,2*m+1,6]", 0, &error)));
  if (SUCCEEDS(stitch_program_add_view(program, "v", "x", kind, text, &error)))
    check_known_sizes(program);
  stitch_program_release(program);
}

bool fuzz_sizes(const uint8_t *bytes, size_t length) {
  static stitch_registry *registry;
  stitch_registry_options options = {sizeof options, STITCH_NAMES(NULL)};
  DEMAND(registry || SUCCEEDS(stitch_registry_open(&options, &registry, &error)));
  char *text = strndup((const char *)bytes, length);
  bool accepted = false;
  for (int form = STITCH__SIZE_FORM; form <= STITCH__ANY_FORM; form++)
    accepted |= prints_as_it_parses(form, text);
  for (int kind = STITCH_KIND_RESHAPE; accepted && kind <= STITCH_KIND_STRIDED; kind++)
    try_view(registry, kind, text);
  free(text);
  return accepted;
}
