/* The frame of a command-line tool: its options, messages and exit code, its registry and device.
 *
 *   static int run(tool *t) {
 *     TOOL_TRY(t, tool_open_registry(t, 0));
 *     return TOOL_OK;
 *   }
 *
 *   int main(int argc, char **argv) {
 *     bool json = false;
 *     const tool_option options[] = {{"json", NULL, "print JSON", .flag = &json}, {0}};
 *     tool t = {.name = "list", .usage = "[OPTION]...", .options = options, .user = &json};
 *     return tool_main(&t, argc, argv, run);
 *   } */
#ifndef TOOLS_COMMON_TOOL_H
#define TOOLS_COMMON_TOOL_H

#include "tools/common/options.h"

#include <stitch/stitch.h>

/* Exit codes. */
enum { TOOL_OK = 0, TOOL_FAILED = 1, TOOL_USAGE = 2 };

/* Options that several tools take. All take --help and --version. */
enum { TOOL_PLUGINS = 1 << 0, TOOL_DEVICE = 1 << 1, TOOL_THREADS = 1 << 2 };

typedef struct tool {
  const char *name;           /* "ffi-run" */
  const char *usage;          /* what follows the name */
  const char *summary;        /* for --help, above the options; whole lines */
  const char *examples;       /* for --help, below them; whole lines, indented by two */
  const tool_option *options; /* ends with a NULL name */
  unsigned shared_options;
  const char *operand;  /* "PROGRAM.json", if the tool needs at least one */
  size_t most_operands; /* that it takes */
  void *user;

  /* From the command line. */
  tool_list operands;
  tool_list plugin_paths;
  const char *device_name; /* NULL for the default */
  int64_t threads;         /* 0 for the default */
  bool allow_writable;

  /* Set by the tool_open functions, and released by tool_main. */
  stitch_registry *registry;
  stitch_device *device;

  stitch_error error;
} tool;

/* Reads the command line, calls `run` and returns its exit code, which becomes TOOL_FAILED if
 * standard output could not be written. */
int tool_main(tool *t, int argc, char **argv, int (*run)(tool *t));

/* Each prints one message to standard error, safe for a terminal, after the tool's name. */
__attribute__((format(printf, 2, 3))) void tool_note(const tool *t, const char *format, ...);
/* These two return TOOL_FAILED and TOOL_USAGE. */
__attribute__((format(printf, 2, 3))) int tool_fail(const tool *t, const char *format, ...);
__attribute__((format(printf, 2, 3))) int tool_usage_error(const tool *t, const char *format, ...);

/* The exit code for a status. A failure prints t->error. */
int tool_exit_code(const tool *t, stitch_status status);

/* In a function that returns an exit code, for a call that fills t->error. */
#define TOOL_TRY(t, call)                                                                          \
  do {                                                                                             \
    if (tool_exit_code((t), (call)) != TOOL_OK) return TOOL_FAILED;                                \
  } while (0)

/* Scans --plugins, or else the default directories. `flags` are those of the registry's options. */
stitch_status tool_open_registry(tool *t, uint64_t flags);
/* Names each file that the registry refused, with the reason. */
void tool_note_refused_files(const tool *t);
/* Opens --device with --threads, and says on standard error which device that is. */
stitch_status tool_open_device(tool *t);

#endif
