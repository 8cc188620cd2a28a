/* Temporary files that go when a signal, such as that of Ctrl-C, ends the process. Call these
 * functions from one thread only. */
#ifndef TOOLS_COMMON_TEMPORARY_H
#define TOOLS_COMMON_TEMPORARY_H

#include <signal.h>
#include <stdbool.h>

typedef struct temporary {
  struct temporary *next, **link;
  char path[];
} temporary;

/* A new file in the directory of `beside`. Returns a descriptor, or -1 with errno. */
int temporary_create(const char *beside, temporary **out_file);
/* On success the file is released. A failure leaves its cause in errno. */
bool temporary_rename(temporary *file, const char *to);
/* Removes and releases the file. It does nothing to NULL. */
void temporary_remove(temporary *file);

/* Puts those signals off until the result is given back, for steps that belong together. */
sigset_t temporary_hold_signals(void);
void temporary_release_signals(const sigset_t *before);

#endif
