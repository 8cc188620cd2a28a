/* Program files on disk: read within a limit, and replaced whole or not at all. */
#include "base/files.h"
#include "format/schema.h"
#include "format/write.h"
#include "program/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static stitch_status io_failed(const char *action, stitch_error *error) {
  return stitch__file_failed(action, NULL, error);
}

stitch_status stitch_program_load(stitch_registry *registry, const char *path,
                                  const stitch_format_options *options,
                                  stitch_program **out_program, stitch_error *error) {
  STITCH__REQUIRE(registry, error);
  STITCH__REQUIRE(path, error);
  STITCH__REQUIRE(out_program, error);
  const stitch_allocator *allocator = stitch__registry_allocator(registry);
  stitch__chars text = {0};
  stitch_status status =
      stitch__document_load(&stitch__program_schema, path, allocator, &text, error);
  if (status == STITCH_OK)
    status = stitch_program_parse(registry, text.items, text.count, options, out_program, error);
  stitch__free(allocator, text.items);
  if (status != STITCH_OK) stitch__prefix(error, "%s", path);
  return status;
}

/* ---- Saving ---------------------------------------------------------------------------------- */

/* The functions that give a bool leave the cause in errno. */

static bool write_all(int file, const stitch__chars *text) {
  for (size_t done = 0; done < text->count;) {
    ssize_t wrote = write(file, text->items + done, text->count - done);
    if (wrote < 0 && errno != EINTR) return false;
    if (wrote > 0) done += (size_t)wrote;
  }
  return true;
}

/* Makes `path` that of `name` in the same directory, or just `name` if that is absolute. */
static bool set_last_part(char path[PATH_MAX], const char *name) {
  char *slash = strrchr(path, '/');
  size_t kept = slash && *name != '/' ? (size_t)(slash + 1 - path) : 0, length = strlen(name);
  errno = ENAMETOOLONG;
  return kept + length < PATH_MAX && memcpy(path + kept, name, length + 1);
}

/* A link stays one: what is replaced is the file at its end, which need not exist. */
static bool follow_links(const char *path, char out_path[PATH_MAX]) {
  char target[PATH_MAX];
  out_path[0] = '\0';
  for (int links = 0; links < MAX_LINKS; links++, path = target) {
    if (!set_last_part(out_path, path)) return false;
    ssize_t length = readlink(out_path, target, sizeof target - 1);
    if (length < 0) return true;
    target[length] = '\0';
  }
  errno = ELOOP;
  return false;
}

/* Changes the last part of `path` to the name of a new file, and opens that. */
static int create_sibling(char path[PATH_MAX], mode_t mode) {
  for (;;) {
    char name[64];
    snprintf(name, sizeof name, ".stitch-%d-%" PRIx64, (int)getpid(), stitch__now_ns());
    if (!set_last_part(path, name)) return -1;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 || errno != EEXIST) return file;
  }
}

/* Only root can give a file away, and only a member can give it to a group. The rights of a group
 * that cannot be kept must not pass to another. */
static bool take_permissions(int file, const struct stat *old) {
  bool has_group =
      fchown(file, old->st_uid, old->st_gid) == 0 || fchown(file, (uid_t)-1, old->st_gid) == 0;
  mode_t mode = old->st_mode & 07777;
  if (!has_group) mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
  /* Some file systems have no modes to set. */
  return fchmod(file, mode) == 0 || errno == EPERM || errno == ENOTSUP;
}

/* Makes a rename last. The new file is in place by now, so there is no failure to report. */
static void sync_directory(char path[PATH_MAX]) {
  int directory = set_last_part(path, ".") ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  if (directory < 0) return;
  fsync(directory);
  close(directory);
}

static stitch_status close_written(int file, bool is_written, stitch_error *error) {
  stitch_status status = is_written ? STITCH_OK : io_failed("write it", error);
  return close(file) != 0 && is_written ? io_failed("write it", error) : status;
}

/* `old` is NULL if there is no file yet. */
static stitch_status replace_file(const char *given, const struct stat *old,
                                  const stitch__chars *text, stitch_error *error) {
  char path[PATH_MAX], temporary[PATH_MAX];
  /* A rename would replace even a file that is protected from writing. */
  if (!follow_links(given, path) || (old && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0))
    return io_failed("write it", error);
  memcpy(temporary, path, strlen(path) + 1);
  int file = create_sibling(temporary, old ? 0600 : 0666);
  if (file < 0) return io_failed("create a file in its directory", error);

  bool is_written =
      write_all(file, text) && (!old || take_permissions(file, old)) && fsync(file) == 0;
  stitch_status status = close_written(file, is_written, error);
  if (status == STITCH_OK && rename(temporary, path) != 0) status = io_failed("replace it", error);
  if (status == STITCH_OK)
    sync_directory(path);
  else
    unlink(temporary);
  return status;
}

static stitch_status save_text(const char *path, const stitch__chars *text, stitch_error *error) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (!exists || S_ISREG(old.st_mode)) return replace_file(path, exists ? &old : NULL, text, error);
  /* A pipe or a device has no content to keep, and must not be replaced. */
  int file = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
  if (file < 0) return io_failed("write it", error);
  return close_written(file, write_all(file, text), error);
}

stitch_status stitch_program_save(const stitch_program *program, const char *path,
                                  const stitch_format_options *options, stitch_error *error) {
  STITCH__REQUIRE(program, error);
  STITCH__REQUIRE(path, error);
  stitch__chars text;
  STITCH__TRY(stitch__program_text(program, options, &text, error));
  stitch_status status = save_text(path, &text, error);
  stitch__free(program->allocator, text.items);
  if (status != STITCH_OK) stitch__prefix(error, "%s", path);
  return status;
}
