#include "tools/common/status.h"

void error_prefix(stitch_error *error, const char *format, ...) {
  if (!error) return;
  /* A long context must leave room for the cause. */
  char context[sizeof error->message / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);
  stitch_error cause = *error;
  if (snprintf(error->message, sizeof error->message, "%s: %s", context, cause.message) < 0)
    *error = cause;
}
