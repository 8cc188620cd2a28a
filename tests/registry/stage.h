/* A scratch directory that is the test's working directory, and plugins to put into it. */
#ifndef TESTS_REGISTRY_STAGE_H
#define TESTS_REGISTRY_STAGE_H

#include "tests/support/support.h"

#include <sys/stat.h>
#include <unistd.h>

/* It starts with the empty directories "a" and "b". */
void stage_open(void);
void stage_close(void);
#define STAGED_SUITE(name) TestSuite(name, .init = stage_open, .fini = stage_close, .timeout = 60)

/* Puts a copy of a built fixture in place by rename, with each `from`, if not NULL, changed to `to`
 * of the same length. */
void put_fixture(const char *path, const char *built, const char *from, const char *to);
/* See plugins/actor.c. */
void put_actor(const char *path, const char *script);
void put_text(const char *path, const char *text);

stitch_registry *scan_paths(uint64_t flags, const char *const *paths);
#define SCAN(flags, ...) scan_paths(flags, STITCH_NAMES(__VA_ARGS__))

/* The file at `index` has this path and state, and a reason that holds each of the strings. */
#define EXPECT_FILE(registry, index, path, state, ...)                                             \
  expect_file(registry, index, path, STITCH_FILE_##state, STITCH_NAMES(__VA_ARGS__))
#define EXPECT_LOADED(registry, index, path) EXPECT_FILE(registry, index, path, LOADED, NULL)
void expect_file(const stitch_registry *registry, size_t index, const char *path,
                 stitch_file_state state, const char *const *words);

/* What a fixture's handler reports, until the next call. */
const char *value_of(const stitch_handler *handler);
const stitch_handler *handler_of(const stitch_registry *registry, const char *name);
bool is_loaded(const char *path);

#endif
