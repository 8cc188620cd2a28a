/* The settings of the host that a library's constructors are apt to change. */
#ifndef STITCH_LOADER_HOST_STATE_H
#define STITCH_LOADER_HOST_STATE_H

#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* The calling thread's settings are always kept. Restoring those of the process would also undo
 * what another thread did meanwhile, so they are kept only around code that may change them. */
enum { STITCH__KEEP_SIGNALS_AND_LOCALE = 1 << 0, STITCH__KEEP_DIRECTORY_AND_UMASK = 1 << 1 };

typedef struct stitch__host_state {
  unsigned kept;
  fenv_t floating_point;
  sigset_t blocked;
  cpu_set_t affinity;
  bool has_affinity;
  struct sigaction actions[NSIG];
  char *locale;
  int directory;
  mode_t umask;
} stitch__host_state;

void stitch__host_state_save(stitch__host_state *state, unsigned kept);
void stitch__host_state_restore(stitch__host_state *state);

#endif
