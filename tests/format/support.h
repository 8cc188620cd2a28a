/* What the tests of program files share. */
#ifndef TESTS_FORMAT_SUPPORT_H
#define TESTS_FORMAT_SUPPORT_H

#include "tests/support/support.h"

/* A program's text as a string. It cannot hold an apostrophe that is unpaired. */
#define JSON(...) #__VA_ARGS__

/* Handlers that compute nothing:
 *   t.all(x, [y]) -> out, [extra]   with an attribute of each type
 *   t.stated(xs...) -> outs...      with no `infer`
 *   t.poke(mutated x)
 *   t.three(a, [b], [c]) -> p, [q]  at version 3, reading from 1, with the int attribute `n`
 *   t.recent()                      at version 5, reading from 4, with no hooks
 *   t.old, t.older                  retired at version 1
 * The hooks of t.three, t.old and t.older are `step_hook`. */
extern const stitch_plugin *const test_plugin;
extern stitch_status (*step_hook)(stitch_migration *step, stitch_error *error);

/* These are for a suite's .init and .fini. Closing frees all that the functions below gave. */
extern stitch_registry *with_plugin, *without_plugin;
void open_registries(void);
void close_registries(void);

/* `out_program` may be NULL. */
stitch_status parse(const char *text, stitch_program **out_program);
stitch_program *program_of(stitch_registry *registry, const char *text);
stitch_status write_for(const stitch_program *program, const stitch_target *targets,
                        const char **out_text);
const char *text_of(const stitch_program *program);
/* The lines that `on_step` got in the last parse or write. */
extern char steps_told[4096];

__attribute__((format(printf, 1, 2))) char *format(const char *pattern, ...);
char *read_file(const char *path);
void write_file(const char *path, const char *text);
char *golden(const char *name);
/* In a directory of this test's own. */
char *scratch_path(const char *name);
size_t scratch_file_count(void);

#define HAS(text, part) cr_assert(strstr(text, part), "%s is not in: %s", part, text)

#endif
