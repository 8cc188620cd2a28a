#include "tools/inspect/json.h"

/* Raised when a key is removed or changes its meaning; a new key leaves it alone. */
enum { REPORT_VERSION = 1 };

stitch__writer open_json_report(void) {
  stitch__writer out = JSON_WRITER(stdout);
  stitch__put_open(&out, NULL, '{', STITCH__MANY_LINES);
  stitch__put_integer(&out, "stitch_inspect", REPORT_VERSION);
  return out;
}
