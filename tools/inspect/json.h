/* What every report for scripts starts with. */
#ifndef TOOLS_INSPECT_JSON_H
#define TOOLS_INSPECT_JSON_H

#include "tools/common/json_file.h"
#include "json/literal.h"

/* Opens the object that is the whole report on standard output, and writes its version. */
stitch__writer open_json_report(void);

#endif
