#include "tools/common/json_file.h"
#include "tools/common/file_kind.h"
#include "tools/common/in_file.h"
#include "tools/common/status.h"
#include "json/tokens.h"

/* A comment counts, so that the parser gets to name it. */
static bool starts_as_json(const char *text, size_t length) {
  const char *at = stitch__skip_byte_order_mark(text, length), *end = text + length;
  while (at < end && stitch__is_space(*at))
    at++;
  return at < end && stitch__is_one_of(*at, "{[/#");
}

stitch_status json_file_read(const char *path, unsigned flags, stitch__json **out_json,
                             stitch_error *error) {
  in_file file;
  RETURN_IF_FAILED(in_file_open(&file, path, error));
  const char *text = (const char *)file.bytes;
  *out_json = NULL;
  stitch_status status = starts_as_json(text, file.length)
                             ? stitch__json_parse(text, file.length, flags, out_json, error)
                             : refuse_file_kind(file.bytes, file.length, "a JSON file", error);
  in_file_close(&file);
  if (status != STITCH_OK) error_prefix(error, "%s", path);
  return status;
}

bool write_to_stream(void *stream, const char *text, size_t length) {
  return fwrite(text, 1, length, stream) == length;
}
