#include "loader/host_state.h"

#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void stitch__host_state_save(stitch__host_state *state, unsigned kept) {
  state->kept = kept;
  fegetenv(&state->floating_point);
  pthread_sigmask(SIG_SETMASK, NULL, &state->blocked);
  state->has_affinity = !sched_getaffinity(0, sizeof state->affinity, &state->affinity);
  if (kept & STITCH__KEEP_SIGNALS_AND_LOCALE) {
    for (int number = 1; number < NSIG; number++)
      sigaction(number, NULL, &state->actions[number]);
    state->locale = strdup(setlocale(LC_ALL, NULL));
  }
  if (kept & STITCH__KEEP_DIRECTORY_AND_UMASK) {
    state->directory = open(".", O_PATH | O_CLOEXEC);
    state->umask = umask(S_IWGRP | S_IRWXO); /* it cannot be read without being set */
    umask(state->umask);
  }
}

/* Each is set only if it differs, since setting has effects of its own. */
static void restore_signals_and_locale(stitch__host_state *state) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction now;
    if (!sigaction(number, NULL, &now) && now.sa_handler != state->actions[number].sa_handler)
      sigaction(number, &state->actions[number], NULL);
  }
  if (state->locale && strcmp(state->locale, setlocale(LC_ALL, NULL)) != 0)
    setlocale(LC_ALL, state->locale);
  free(state->locale);
}

void stitch__host_state_restore(stitch__host_state *state) {
  fesetenv(&state->floating_point);
  pthread_sigmask(SIG_SETMASK, &state->blocked, NULL);
  cpu_set_t now;
  if (state->has_affinity && !sched_getaffinity(0, sizeof now, &now) &&
      !CPU_EQUAL(&now, &state->affinity))
    sched_setaffinity(0, sizeof state->affinity, &state->affinity);
  if (state->kept & STITCH__KEEP_SIGNALS_AND_LOCALE) restore_signals_and_locale(state);
  if (state->kept & STITCH__KEEP_DIRECTORY_AND_UMASK) {
    umask(state->umask);
    if (state->directory >= 0) (void)!fchdir(state->directory), close(state->directory);
  }
}
