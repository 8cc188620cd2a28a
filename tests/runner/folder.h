/* An empty working directory for each test of a suite. */
#ifndef TESTS_RUNNER_FOLDER_H
#define TESTS_RUNNER_FOLDER_H

#include "tests/support/support.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

static char directory[] = "/tmp/stitch-XXXXXX";

static inline void enter_directory(void) {
  cr_assert(mkdtemp(directory) && chdir(directory) == 0);
}

static inline void remove_directory(void) {
  glob_t found;
  glob("*", GLOB_PERIOD, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++)
    unlink(found.gl_pathv[i]);
  globfree(&found);
  rmdir(directory);
}

#endif
