/* Short ways to run the fixture handlers. JSON is written with ' for ". */
#ifndef TESTS_XLA_RIG_H
#define TESTS_XLA_RIG_H

#include "tests/support/support.h"
#include "tests/xla/handlers.h"

#define SYMBOL(name)                                                                               \
  { #name, __extension__(void *) & (name) }

#define MANIFEST(handlers) "{'stitch_xla': 1, 'handlers': [" handlers "]}"
#define UNARY "'args': ['f32'], 'results': [{'like': 0}]"
#define SCALE "{'name': 'x.f', 'cpu': 'Scale', " UNARY ", 'attrs': {'factor': 'f32'}}"

/* Valid until the next call. */
const char *quoted(const char *json);

/* With the bundled plugins. NULL `symbols` are those of handlers.h; `allocator` may be NULL. */
stitch_status open_manifest(const char *manifest, const stitch_symbol *symbols,
                            const stitch_allocator *allocator, stitch_registry **out_registry);
/* Replaces the fixture's registry. */
void use_manifest(fixture *f, const char *manifest, const stitch_symbol *symbols);

/* A program of `calls`, with the input x, f32[n] for n up to 8, the float parameter k, at first 2,
 * and the output y. */
stitch_status try_compile(fixture *f, const char *calls, stitch_executable **out_executable);
stitch_executable *compile(fixture *f, const char *calls);
#define CALL(attrs) "{'handler': 'x.f', 'args': ['x'], 'results': ['y'], 'attrs': {" attrs "}}"

/* Binds new tensors, launches and waits. `out_y` may be NULL. */
stitch_status try_run(fixture *f, stitch_executable *executable, const float *x, int64_t count,
                      const float **out_y);
#define FLOATS(...)                                                                                \
  (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)
void expect_run(fixture *f, stitch_executable *executable, const float *x, size_t count,
                const float *expected, size_t expected_count);

#define ON(device, suite, name)                                                                    \
  static void suite##_##name##_body(fixture *f);                                                   \
  Test(suite, name, .timeout = 60) {                                                               \
    fixture_run(device, NULL, suite##_##name##_body);                                              \
  }                                                                                                \
  static void suite##_##name##_body(fixture *f)

#endif
