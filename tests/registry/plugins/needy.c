/* A plugin that needs libneeded.so, and looks for it in $ORIGIN/lib. */
#include <stitch/plugin.h>

int needed_answer(void);

static stitch_status report_value(const stitch_call *call, stitch_error *error) {
  (void)call;
  return stitch_fail(error, STITCH_OK, "%d", needed_answer());
}

STITCH_EXPORT_PLUGIN(STITCH_PLUGIN("needy", .handlers = STITCH_HANDLERS(STITCH_HANDLER(
                                                "needy.value",
                                                .cpu = STITCH_IMPL(.execute = report_value)))));
