#include "files.h"

#include <unistd.h>

llama_path llama_path_of(const char *folder, const char *name) {
  llama_path path;
  snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
  return path;
}

bool llama_has_file(const char *folder, const char *name) {
  return access(llama_path_of(folder, name).text, F_OK) == 0;
}

stitch_status llama_read_json(const char *folder, const char *name, stitch__json **out_json,
                              stitch_error *error) {
  return json_file_read(llama_path_of(folder, name).text, STITCH__JSON_ALLOW_NUL, out_json, error);
}
