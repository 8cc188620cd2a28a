/* What a test may ask of the stand-in driver. See docs/testing-cuda.md. */
#ifndef CUDASIM_H
#define CUDASIM_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cudasim_object {
  CUDASIM_ALLOCATIONS, /* device and page-locked */
  CUDASIM_GRAPHS,
  CUDASIM_EXECS,
  CUDASIM_EVENTS,
  CUDASIM_STREAMS,
  CUDASIM_MODULES,
  CUDASIM_USER_OBJECTS,
  CUDASIM_CONTEXTS, /* created ones, and references to primary ones */
  CUDASIM_OBJECT_KINDS
};

/* Entry points go by their names without a version suffix: "cuMemAlloc". Any thread may call. */
struct cudasim {
  /* Calls since the start or the last reset. The prefix "" counts them all. */
  uint64_t (*calls)(const char *name);
  uint64_t (*calls_with_prefix)(const char *prefix);
  uint64_t (*dependencies)(void); /* likewise, those of all nodes that were added to graphs */
  void (*reset_counts)(void);

  /* Makes the n-th call from now whose name starts with `prefix` return `error`, a CUresult.
   * 1 is the next call, and 0 cancels. A call that releases, restores or waits does its work before
   * it fails, as its caller has no second try. A sticky error waits for a call that has a current
   * context, and ruins that. */
  void (*fail_call)(const char *prefix, uint64_t n, int error);
  bool (*failure_fired)(void);

  /* Restarts the random order of nodes, blocks and warps. */
  void (*set_seed)(uint64_t seed);

  /* A violation is a broken rule. A refusal is an answer that a correct caller must expect, such as
   * a patch that the driver cannot make. A text is "" at first, and lasts until the next one. */
  uint64_t (*violations)(void);
  const char *(*last_violation)(void);
  const char *(*last_refusal)(void);

  /* Objects created and not yet released. Those that died with their context still count. */
  size_t (*live)(enum cudasim_object kind);
};

/* Loads libcuda.so.1. Returns NULL if it is a real driver, or if there is none. */
static inline const struct cudasim *cudasim_find(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!driver) return NULL;
  const struct cudasim *control = (const struct cudasim *)dlsym(driver, "cudasim_control");
  dlclose(driver);
  return control;
}

#endif
