/* One plugin that plays many. A test copies the file and overwrites `script` with "NAME ACT VALUE":
 * the plugin's name, what it does while it loads, and what its handler NAME.value reports. */
#include <signal.h>
#include <stdlib.h>
#include <stitch/plugin.h>
#include <string.h>
#include <unistd.h>

static char script[] = "@script.........................";
static char name[sizeof script], act[sizeof script], value[sizeof script];
static char handler_name[sizeof script + sizeof ".value"];

/* Every copy exports this, and must reach its own. */
const char *actor_value(void);
const char *actor_value(void) {
  return value;
}

static int plays(const char *wanted) {
  return !strcmp(act, wanted);
}

static stitch_status report_value(const stitch_call *call, stitch_error *error) {
  (void)call;
  return stitch_fail(error, plays("fails") ? STITCH_FAILED : STITCH_OK, "%s", actor_value());
}

static stitch_handler handler = {sizeof handler, handler_name, "Reports a value.",
                                 .cpu = STITCH_IMPL(.execute = report_value)};
static stitch_plugin plugin = {sizeof plugin, STITCH_ABI_VERSION, .name = name, .version = value,
                               .handlers = STITCH_HANDLERS(&handler)};
STITCH_EXPORT_PLUGIN(&plugin);

__attribute__((constructor)) static void enter(void) {
  sscanf(script, "%32s %32s %32s", name, act, value);
  snprintf(handler_name, sizeof handler_name, "%s.value", name);
  if (plays("prints") || plays("complains")) puts("hello\033[2J");
  if (plays("warns")) fputs("beware\n", stderr);
  if (plays("crashes")) raise(SIGSEGV);
  if (plays("exits") || plays("complains")) exit(3);
  if (plays("quits")) _exit(0);
  if (plays("closes")) closefrom(0);
  if (plays("reads")) getchar();
  while (plays("hangs"))
    pause();
  if (plays("future")) plugin.abi_required = plugin.abi_version = 99;
  if (plays("invalid")) handler.cpu = NULL;
  if (plays("wild")) handler.doc = (const char *)16;
}

__attribute__((destructor)) static void leave(void) {
  if (plays("aborts_last")) abort();
}
