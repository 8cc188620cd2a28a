/* Comes before the source of each plugin of loader.sh, in C or C++, and makes the handler NAME.f
 * report what that source's value() returns. */
#include <stitch/plugin.h>

static long value(void);

static stitch_status report(const stitch_call *call, stitch_error *error) {
  (void)call;
  return stitch_fail(error, STITCH_OK, "%ld", value());
}

static const stitch_impl impl = {sizeof impl, NULL, report};
static const stitch_handler handler = {.size = sizeof handler, .name = NAME ".f", .cpu = &impl};
static const stitch_handler *const handlers[] = {&handler, NULL};
static const stitch_plugin plugin = {
    .size = sizeof plugin, .abi_version = STITCH_ABI_VERSION, .name = NAME, .handlers = handlers};
STITCH_EXPORT_PLUGIN(&plugin);
