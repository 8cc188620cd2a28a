/* Program files on disk: read within a limit, and replaced whole or not at all. */
#include "base/files.h"
#include "format/schema.h"
#include "format/write.h"
#include "program/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static stitch_status io_failed(const char *action, stitch_error *error) {
  return stitch__file_failed(action, NULL, error);
}

static bool was_written_since(int file, const struct stat *old) {
  struct stat now;
  return S_ISREG(old->st_mode) && fstat(file, &now) == 0 &&
         (now.st_size != old->st_size || now.st_mtim.tv_sec != old->st_mtim.tv_sec ||
          now.st_mtim.tv_nsec != old->st_mtim.tv_nsec);
}

/* A file that is written over meanwhile could give the start of one program and the end of another.
 * One that is replaced by a rename does not, so this watches the file and not its path. */
static stitch_status load_text(const char *path, const stitch_allocator *allocator,
                               stitch__chars *text, stitch_error *error) {
  struct stat old = {0};
  int file = open(path, O_PATH | O_CLOEXEC);
  if (file < 0) return io_failed("open it", error);
  fstat(file, &old);
  stitch_status status =
      stitch__document_load(&stitch__program_schema, path, allocator, text, error);
  if (status == STITCH_OK && was_written_since(file, &old))
    status = STITCH__FAIL(error, STITCH_IO_ERROR, "the file changed while it was being read");
  close(file);
  return status;
}

stitch_status stitch_program_load(stitch_registry *registry, const char *path,
                                  const stitch_format_options *options,
                                  stitch_program **out_program, stitch_error *error) {
  STITCH__REQUIRE(registry, error);
  STITCH__REQUIRE(path, error);
  STITCH__REQUIRE(out_program, error);
  const stitch_allocator *allocator = stitch__registry_allocator(registry);
  stitch__chars text = {0};
  stitch_status status = load_text(path, allocator, &text, error);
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

/* Changes the last part of `path` to a name that is most likely free. */
static bool name_sibling(char path[PATH_MAX]) {
  char name[64];
  snprintf(name, sizeof name, ".stitch-%d-%" PRIx64, (int)getpid(), stitch__now_ns());
  return set_last_part(path, name);
}

static int create_sibling(char path[PATH_MAX], mode_t mode) {
  while (name_sibling(path)) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 || errno != EEXIST) return file;
  }
  return -1;
}

static bool link_sibling(int unnamed, char path[PATH_MAX]) {
  char source[32];
  snprintf(source, sizeof source, "/proc/self/fd/%d", unnamed);
  return name_sibling(path) && linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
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

/* A file on its way into the place of another. */
typedef struct replacement {
  const stitch__chars *text;
  const struct stat *old; /* NULL if there is no file yet */
  mode_t mode;
  char path[PATH_MAX], sibling[PATH_MAX];
} replacement;

static bool fill(int file, const replacement *r) {
  return write_all(file, r->text) && (!r->old || take_permissions(file, r->old)) &&
         fsync(file) == 0;
}

static stitch_status write_sibling(replacement *r, stitch_error *error) {
  int file = create_sibling(r->sibling, r->mode);
  if (file < 0) return io_failed("create a file in its directory", error);
  stitch_status status = close_written(file, fill(file, r), error);
  if (status != STITCH_OK) unlink(r->sibling);
  return status;
}

/* While the new file has a temporary name, this thread puts off the signals that end a process. */
static stitch_status put_in_place(replacement *r, int unnamed, stitch_error *error) {
  static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  sigset_t held, before;
  sigemptyset(&held);
  for (size_t i = 0; i < STITCH__COUNT(endings); i++)
    sigaddset(&held, endings[i]);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  bool is_linked = unnamed >= 0 && link_sibling(unnamed, r->sibling);
  stitch_status status = is_linked ? STITCH_OK : write_sibling(r, error);
  if (status == STITCH_OK && rename(r->sibling, r->path) != 0) {
    status = io_failed("replace it", error);
    unlink(r->sibling);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return status;
}

/* The text goes to a file with no name, which no kill can leave behind. NFS and FAT have none. */
static stitch_status replace_file(const char *given, const struct stat *old,
                                  const stitch__chars *text, stitch_error *error) {
  replacement r = {text, old, old ? 0600 : 0666};
  /* A rename would replace even a file that is protected from writing. */
  if (!follow_links(given, r.path) || (old && faccessat(AT_FDCWD, r.path, W_OK, AT_EACCESS) != 0))
    return io_failed("write it", error);
  memcpy(r.sibling, r.path, sizeof r.path);
  int unnamed = set_last_part(r.sibling, ".")
                    ? open(r.sibling, O_TMPFILE | O_WRONLY | O_CLOEXEC, r.mode)
                    : -1;
  stitch_status status = unnamed < 0 || fill(unnamed, &r) ? put_in_place(&r, unnamed, error)
                                                          : io_failed("write it", error);
  if (unnamed >= 0) close(unnamed);
  if (status == STITCH_OK) sync_directory(r.path);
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
