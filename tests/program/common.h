#ifndef TESTS_PROGRAM_COMMON_H
#define TESTS_PROGRAM_COMMON_H

#include "tests/exec/rig.h"

/* The body gets `p`, which has the inputs x: u32[n], m: u32[4,6] (mutated) and v: f32[n,8]. */
#define PROGRAM_TEST(suite, name)                                                                  \
  static void name##_checks(fixture *f, stitch_program *p);                                        \
  ON_DEVICE("cpu", suite, name) {                                                                  \
    stitch_program *p = new_program(f);                                                            \
    add_input(p, "x", "u32[n]", 0);                                                                \
    add_input(p, "m", "u32[4,6]", STITCH_MUTATED);                                                 \
    add_input(p, "v", "f32[n,8]", 0);                                                              \
    name##_checks(f, p);                                                                           \
    stitch_program_release(p);                                                                     \
  }                                                                                                \
  static void name##_checks(__attribute__((unused)) fixture *f, stitch_program *p)

#define CALL(...) stitch_program_add_call(p, STITCH_CALL(__VA_ARGS__), &last_error)

static inline stitch_item item_of(const stitch_program *p, stitch_part part, size_t index) {
  stitch_item item = {sizeof item};
  OK(stitch_program_item(p, part, index, &item, &last_error));
  return item;
}

/* "[n,8]", with " strided" after it if the value is. */
static inline const char *known_of(const stitch_program *p, const char *name) {
  static char text[512];
  size_t index;
  OK(stitch_program_find(p, STITCH_PART_VALUES, name, &index, &last_error));
  stitch_item item = item_of(p, STITCH_PART_VALUES, index);
  FILE *stream = fmemopen(text, sizeof text, "w");
  fputc('[', stream);
  for (int axis = 0; axis < item.type.rank; axis++) {
    if (axis) fputc(',', stream);
    if (item.sizes[axis])
      fputs(item.sizes[axis], stream);
    else
      fprintf(stream, "%d", (int)item.type.shape[axis]);
  }
  fputs(item.flags & STITCH_STRIDED ? "] strided" : "]", stream);
  fclose(stream);
  return text;
}

/* "key=value key=value " */
static inline const char *pairs_text(const stitch_pair *pairs) {
  static char text[256];
  size_t used = 0;
  text[0] = '\0';
  for (; pairs->key; pairs++)
    used += (size_t)snprintf(text + used, sizeof text - used, "%s=%s ", pairs->key, pairs->value);
  return text;
}

#endif
