/* What tests see and steer through cudasim.h: reports, counts and planted failures. */
#include "capture.h"

#include <stdarg.h>

static struct {
  char prefix[64];
  uint64_t countdown;
  CUresult error;
  bool fired;
} planted;

enum { TEXT_SIZE = 640 };
static char violation_text[TEXT_SIZE], refusal_text[TEXT_SIZE];
static uint64_t violation_count;
uint64_t dependency_count;

__attribute__((format(printf, 2, 0))) static void describe(char text[TEXT_SIZE], const char *format,
                                                           va_list arguments) {
  int length = snprintf(text, TEXT_SIZE, "%s: ", thread.call);
  vsnprintf(text + length, TEXT_SIZE - length, format, arguments);
}

void report_violation(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(violation_text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "cudasim: %s\n", violation_text);
  violation_count++;
  if (thread.capture) thread.capture->spoiled = true;
}

void report_refusal(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  describe(refusal_text, format, arguments);
  va_end(arguments);
}

static bool starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

CUresult planted_failure(const char *name) {
  if (!planted.countdown || !starts_with(name, planted.prefix) || --planted.countdown)
    return CUDA_SUCCESS;
  struct context *context = context_current();
  bool sticks = is_sticky(planted.error);
  if (sticks && !context) {
    planted.countdown = 1;
    return CUDA_SUCCESS;
  }
  planted.fired = true;
  if (sticks && !context->error) context->error = planted.error;
  return planted.error;
}

static uint64_t count_calls(const char *text, bool as_prefix) {
  uint64_t total = 0;
  lock();
  FOR_ENTRY_POINTS(entry) {
    if (as_prefix ? starts_with(entry->name, text) : strcmp(entry->name, text) == 0)
      total += entry->calls;
  }
  unlock();
  return total;
}

static uint64_t calls(const char *name) {
  return count_calls(name, false);
}

static uint64_t calls_with_prefix(const char *prefix) {
  return count_calls(prefix, true);
}

static uint64_t dependencies(void) {
  lock();
  uint64_t count = dependency_count;
  unlock();
  return count;
}

static void reset_counts(void) {
  lock();
  dependency_count = 0;
  FOR_ENTRY_POINTS(entry) {
    entry->calls = 0;
  }
  unlock();
}

static void fail_call(const char *prefix, uint64_t n, int error) {
  lock();
  snprintf(planted.prefix, sizeof planted.prefix, "%s", prefix ? prefix : "");
  planted.countdown = n;
  planted.error = error;
  planted.fired = false;
  unlock();
}

static bool failure_fired(void) {
  lock();
  bool fired = planted.fired;
  unlock();
  return fired;
}

static void set_seed(uint64_t seed) {
  lock();
  settings.random = seed;
  unlock();
}

static uint64_t violations(void) {
  lock();
  uint64_t count = violation_count;
  unlock();
  return count;
}

static const char *last_violation(void) {
  return violation_text;
}

static const char *last_refusal(void) {
  return refusal_text;
}

static size_t live(enum cudasim_object kind) {
  lock();
  size_t count = live_objects[kind];
  unlock();
  return count;
}

__attribute__((visibility("default"))) const struct cudasim cudasim_control = {
    calls,    calls_with_prefix, dependencies,   reset_counts, fail_call, failure_fired,
    set_seed, violations,        last_violation, last_refusal, live};

__attribute__((destructor)) static void write_counts(void) {
  static const char *const kinds[CUDASIM_OBJECT_KINDS] = {
      "allocations", "graphs", "execs", "events", "streams", "modules", "user_objects", "contexts"};
  const char *path = getenv("CUDASIM_COUNTS");
  if (!path || !*path) return;
  FILE *file = fopen(path, "w");
  if (!file) {
    fprintf(stderr, "cudasim: cannot write %s\n", path);
    return;
  }
  FOR_ENTRY_POINTS(entry) {
    const struct entry_point *first = entry_points;
    while (strcmp(first->name, entry->name) != 0)
      first++;
    if (first == entry) fprintf(file, "%s %ju\n", entry->name, (uintmax_t)calls(entry->name));
  }
  fprintf(file, "violations %ju\n", (uintmax_t)violations());
  for (int kind = 0; kind < CUDASIM_OBJECT_KINDS; kind++)
    fprintf(file, "live_%s %zu\n", kinds[kind], live(kind));
  fclose(file);
}
