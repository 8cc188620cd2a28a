#include "capture.h"

#include <pthread.h>
#include <stdarg.h>

struct entry_point {
  const char *name, *symbol;
  int version;
  void *function;
  uint64_t calls;
};

#define DESCRIBE(name, version, symbol) {#name, #symbol, version, (void *)(symbol)},
static struct entry_point entry_points[] = {ENTRY_POINTS(DESCRIBE)};
#define FOR_ENTRY_POINTS(e)                                                                        \
  for (struct entry_point *e = entry_points; (e) < entry_points + COUNT_OF(entry_points); (e)++)

struct settings settings;
_Thread_local struct thread thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static LIST(CUDA_HOST_NODE_PARAMS) due_at_unlock;

static struct {
  char prefix[64];
  uint64_t countdown;
  CUresult error;
  bool fired;
} planted;

enum { TEXT_SIZE = 640 };
static char violation_text[TEXT_SIZE], refusal_text[TEXT_SIZE];
static uint64_t violation_count;

static uint64_t number_setting(const char *name, uint64_t fallback) {
  const char *text = getenv(name);
  return text && *text ? strtoull(text, NULL, 10) : fallback;
}

/* "12.4" is 12 * major + 4 * minor. A number without a point is taken as already so scaled, unless
 * it is too small for that. */
static int version_setting(const char *name, int major, int minor, int fallback) {
  const char *text = getenv(name);
  if (!text || !*text) return fallback;
  char *end;
  int first = (int)strtol(text, &end, 10);
  if (*end == '.') return first * major + (int)strtol(end + 1, NULL, 10) * minor;
  return first < 20 ? first * major : first;
}

static void read_settings(void) {
  uint64_t devices = number_setting("CUDASIM_DEVICES", 2);
  settings.devices = devices < MAX_DEVICES ? (int)devices : MAX_DEVICES;
  settings.random = number_setting("CUDASIM_SEED", 1);
  settings.driver_version = version_setting("CUDASIM_DRIVER_VERSION", 1000, 10, CUDA_VERSION);
  settings.capability = version_setting("CUDASIM_CAPABILITY", 10, 1, 90);
  settings.ptx_version = version_setting("CUDASIM_PTX_VERSION", 10, 1, INT32_MAX);
}

void lock(void) {
  static uint64_t threads;
  pthread_mutex_lock(&mutex);
  if (!threads) read_settings();
  if (!thread.id) thread.id = ++threads;
}

void call_back(CUhostFn function, void *user) {
  bool was_in_callback = thread.in_callback;
  thread.in_callback = true;
  pthread_mutex_unlock(&mutex);
  function(user);
  pthread_mutex_lock(&mutex);
  thread.in_callback = was_in_callback;
}

void call_back_at_unlock(CUhostFn function, void *user) {
  APPEND(due_at_unlock, (CUDA_HOST_NODE_PARAMS){function, user});
}

void unlock(void) {
  while (due_at_unlock.count) {
    CUDA_HOST_NODE_PARAMS due = due_at_unlock.items[--due_at_unlock.count];
    call_back(due.fn, due.userData);
  }
  pthread_mutex_unlock(&mutex);
}

void await_progress(void) {
  pthread_cond_wait(&progress, &mutex);
}

void announce_progress(void) {
  pthread_cond_broadcast(&progress);
}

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

static CUresult planted_failure(const char *name) {
  if (!planted.countdown || !starts_with(name, planted.prefix) || --planted.countdown)
    return CUDA_SUCCESS;
  planted.fired = true;
  struct context *context = context_current();
  if (context && is_sticky(planted.error) && !context->error) context->error = planted.error;
  return planted.error;
}

static CUresult check_needs(const struct entry_point *entry, unsigned needs) {
  if (entry->version > settings.driver_version)
    return VIOLATION(CUDA_ERROR_NOT_SUPPORTED, "driver %d lacks %s", settings.driver_version,
                     entry->symbol);
  if (!(needs & NEEDS_NOTHING) && !settings.initialized)
    return VIOLATION(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  if (needs & NEEDS_CONTEXT) {
    if (!thread.depth) return VIOLATION(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    thread.context = context_current();
    if (!thread.context)
      return VIOLATION(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context is destroyed");
  }
  return needs & UNSAFE_IN_CAPTURE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

CUresult call_enter(struct entry_point **cache, const char *symbol, unsigned needs) {
  lock();
  for (struct entry_point *entry = entry_points; !*cache; entry++)
    if (strcmp(entry->symbol, symbol) == 0) *cache = entry;
  struct entry_point *entry = *cache;
  entry->calls++;
  if (thread.in_callback)
    return VIOLATION(CUDA_ERROR_NOT_PERMITTED, "a host function or destructor called %s",
                     entry->name);
  thread.call = entry->name;
  thread.context = NULL;
  CUresult error = planted_failure(entry->name);
  TRY(check_needs(entry, needs));
  if (!error && thread.context) error = thread.context->error;
  thread.late_error = error;
  return needs & FAILS_LATE ? CUDA_SUCCESS : error;
}

void call_leave(const CUresult *entered) {
  (void)entered;
  thread.capture = NULL;
  unlock();
}

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(symbol && pfn);
  if (flags > CU_GET_PROC_ADDRESS_LEGACY_STREAM)
    return VIOLATION(CUDA_ERROR_NOT_SUPPORTED, "the stand-in has only legacy-stream entry points");
  if (cudaVersion > settings.driver_version)
    return REFUSAL(CUDA_ERROR_INVALID_VALUE, "version %d of %s is above the driver's", cudaVersion,
                   symbol);
  const struct entry_point *best = NULL;
  CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  FOR_ENTRY_POINTS(entry) {
    if (strcmp(entry->name, symbol) != 0 || entry->version > settings.driver_version) continue;
    status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry->version <= cudaVersion && (!best || entry->version > best->version)) best = entry;
  }
  *pfn = best ? best->function : NULL;
  if (symbolStatus) *symbolStatus = best ? CU_GET_PROC_ADDRESS_SUCCESS : status;
  return CUDA_SUCCESS;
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

static void reset_counts(void) {
  lock();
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
    calls,    calls_with_prefix, reset_counts,   fail_call,    failure_fired,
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
