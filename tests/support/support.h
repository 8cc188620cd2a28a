/* What the Criterion tests share: checked calls, and tensors on either device. A test program gets
 * it with `..._LDADD = $(TEST_LIBS)`. All that a test takes from here is freed by fixture_close. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <stitch/stitch.h>
#include <string.h>

/* Pass &last_error to the call inside these two. */
extern _Thread_local stitch_error last_error;

#define OK(call)                                                                                   \
  do {                                                                                             \
    stitch_status status_ = (call);                                                                \
    if (status_ != STITCH_OK)                                                                      \
      cr_assert_fail("%s gave %d: %s", #call, status_, last_error.message);                        \
  } while (0)

/* The call gives `status`, with a message that holds each of the strings. */
#define FAILS(call, status, ...)                                                                   \
  check_failure((last_error.message[0] = 0, call), status, STITCH_NAMES(__VA_ARGS__), __FILE__,    \
                __LINE__)
void check_failure(stitch_status got, stitch_status expected, const char *const *words,
                   const char *file, int line);

typedef struct fixture {
  stitch_registry *registry; /* the bundled plugins, and those given to fixture_open */
  stitch_device *device;
  bool is_cuda;
  struct fixture_tensor *tensors;
} fixture;

/* Skips the test if the device is "cuda" and there is none. `plugins` may be NULL. */
void fixture_open(fixture *f, const char *device, const stitch_plugin *const *plugins);
void fixture_close(fixture *f);

/* Defines the tests NAME_cpu and NAME_cuda, whose body gets an open `fixture *f`. */
#define TEST_ON_BOTH_WITH(suite, name, plugins)                                                    \
  static void suite##_##name##_body(fixture *f);                                                   \
  Test(suite, name##_cpu) {                                                                        \
    fixture_run("cpu", plugins, suite##_##name##_body);                                            \
  }                                                                                                \
  Test(suite, name##_cuda) {                                                                       \
    fixture_run("cuda", plugins, suite##_##name##_body);                                           \
  }                                                                                                \
  static void suite##_##name##_body(fixture *f)
#define TEST_ON_BOTH(suite, name) TEST_ON_BOTH_WITH(suite, name, NULL)
void fixture_run(const char *device, const stitch_plugin *const *plugins, void (*body)(fixture *));

/* A tensor on the fixture's device, of a type such as "f32[2,3]". It holds a copy of `data`, or
 * with NULL, bytes of 0xff. It ends where its allocation does, so that overruns show. */
DLTensor *tensor_new(fixture *f, const char *type, const void *data);
/* Likewise, starting `misalignment` bytes into its allocation. */
DLTensor *tensor_new_at(fixture *f, const stitch_type *type, const void *data, size_t misalignment);
void tensor_write(fixture *f, DLTensor *tensor, const void *data);
/* A copy on the host, valid until the tensor is read again or freed. */
const void *tensor_read(fixture *f, DLTensor *tensor);
void tensor_free(fixture *f, DLTensor *tensor);
stitch_type type_parse(const char *text);

/* A repeatable generator: start from any seed. */
uint64_t random_next(uint64_t *state);
uint32_t random_below(uint64_t *state, uint32_t limit);
float random_float(uint64_t *state, float low, float high);

#endif
