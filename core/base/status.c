#include "base/status.h"
#include "base/text.h"

void stitch__set_message(stitch_error *error, const char *format, ...) {
  if (!error) return;
  char raw[sizeof error->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(raw, sizeof raw, format, arguments);
  va_end(arguments);
  stitch__escape(error->message, sizeof error->message, raw);
}

void stitch__prefix(stitch_error *error, const char *format, ...) {
  if (!error) return;
  char context[sizeof error->message / 2]; /* the cause keeps at least half of the room */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);
  stitch__set_message(error, "%s: %s", context, error->message);
}

void stitch__append(stitch_error *error, const char *format, ...) {
  if (!error) return;
  char more[sizeof error->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(more, sizeof more, format, arguments);
  va_end(arguments);
  stitch__set_message(error, "%s%s", error->message, more);
}

stitch_status stitch__hook_failed(stitch_status status, const char *hook, stitch_error *error) {
  if (status < STITCH_OK || status > STITCH_FAILED)
    return STITCH__FAIL(error, STITCH_FAILED, "%s returned %d, which it may not", hook, status);
  if (!error) return status;
  error->message[sizeof error->message - 1] = '\0';
  if (error->message[0]) return STITCH__FAIL(error, status, "%s", error->message);
  return STITCH__FAIL(error, status, "%s failed with status %d and gave no message", hook, status);
}
