/* The files of --output-dir. */
#include "tools/common/npy.h"
#include "tools/run/run.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Returns 0 or an errno. */
static int make_directory(const char *path) {
  if (!mkdir(path, 0777)) return 0;
  int cause = errno;
  struct stat about;
  if (stat(path, &about)) return cause;
  return S_ISDIR(about.st_mode) ? 0 : ENOTDIR;
}

stitch_status make_directories(const char *path, stitch_error *error) {
  int cause = 0;
  for (const char *end = path; *end && !cause;) {
    end = strchrnul(end + 1, '/');
    char *prefix = strndup(path, (size_t)(end - path));
    cause = prefix ? make_directory(prefix) : ENOMEM;
    free(prefix);
  }
  if (!cause) return STITCH_OK;
  return FAILURE(error, STITCH_IO_ERROR, "cannot make the directory %s: %s", path, strerror(cause));
}

/* FNV-1a. Folders that are already saved depend on it. */
static uint64_t hash_of(const char *name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; *name; name++)
    hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
  return hash;
}

/* Keeps whole characters of the start, then "%~", which no other file has, and a hash of the name.
 * Returns the new end. */
static char *shorten(char *file_name, const char *name) {
  enum { KEPT_BYTES = 200 };
  char *end = file_name + KEPT_BYTES;
  while ((*end & 0xC0) == 0x80 || end[-1] == '%' || end[-2] == '%')
    end--;
  return end + sprintf(end, "%%~%016" PRIx64, hash_of(name));
}

/* Slashes and controls become %XX, as in a URL, so a name stays in its directory. So does "%",
 * which keeps different names apart. */
char *path_in_directory(const char *directory, const char *name) {
  char *path = malloc(strlen(directory) + 3 * strlen(name) + sizeof "/.npy");
  if (!path) return NULL;
  char *file_name = stpcpy(stpcpy(path, directory), "/"), *end = file_name;
  for (const unsigned char *at = (const unsigned char *)name; *at; at++)
    end += sprintf(end, *at < ' ' || strchr("/\\%\x7f", *at) ? "%%%02X" : "%c", *at);
  if ((size_t)(end - file_name) + strlen(".npy") > NAME_MAX) end = shorten(file_name, name);
  stpcpy(end, ".npy");
  return path;
}

stitch_status stage_result(const char *directory, const value *v, out_file *file,
                           stitch_error *error) {
  char *path = path_in_directory(directory, v->item.name);
  if (!path) return OUT_OF_MEMORY(error);
  stitch_status status = out_file_open(file, path, error);
  free(path);
  RETURN_IF_FAILED(status);
  npy_write(file->stream, &v->host);
  return out_file_close(file, error);
}
