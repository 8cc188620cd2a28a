/* Loading and saving, and all that can go wrong on the way. */
#include "tests/format/support.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static stitch_program *program;
static const char *path, *saved;

static void set_up(void) {
  open_registries();
  saved = golden("saved.json");
  program = program_of(with_plugin, saved);
  path = scratch_path("mon modèle.json");
}

TestSuite(files, .init = set_up, .fini = close_registries);

static stitch_status save(const char *to) {
  return stitch_program_save(program, to, NULL, &last_error);
}

static mode_t mode_of(const char *file) {
  struct stat info;
  cr_assert_eq(lstat(file, &info), 0);
  return info.st_mode;
}

static void make_old_file(mode_t mode) {
  write_file(path, "old");
  cr_assert_eq(chmod(path, mode), 0);
}

static void check_file(const char *text, mode_t mode) {
  cr_assert_str_eq(read_file(path), text);
  cr_assert_eq(mode_of(path), S_IFREG | mode);
}

Test(files, a_new_file_follows_the_umask_and_loads) {
  umask(027);
  OK(save(path));
  check_file(saved, 0640);
  cr_assert_eq(scratch_file_count(), 1);
  stitch_program *loaded;
  OK(stitch_program_load(with_plugin, path, NULL, &loaded, &last_error));
  cr_assert_str_eq(text_of(loaded), saved);
  stitch_program_release(loaded);
}

Test(files, a_replaced_file_keeps_its_mode) {
  umask(077);
  make_old_file(0664);
  OK(save(path));
  check_file(saved, 0664);
}

Test(files, a_link_stays_a_link) {
  const char *link = scratch_path("link");
  cr_assert_eq(symlink("mon modèle.json", link), 0);
  OK(save(link));
  make_old_file(0600);
  OK(save(link));
  check_file(saved, 0600);
  cr_assert(S_ISLNK(mode_of(link)));
  cr_assert_eq(symlink("loop", scratch_path("loop")), 0);
  FAILS(save(scratch_path("loop")), STITCH_IO_ERROR, "symbolic links");
}

Test(files, a_protected_file_is_not_replaced) {
  if (geteuid() == 0) cr_skip_test("root may write to any file");
  make_old_file(0444);
  FAILS(save(path), STITCH_IO_ERROR, "Permission denied");
  check_file("old", 0444);
}

Test(files, a_pipe_is_written_and_read_directly) {
  int ends[2];
  cr_assert_eq(pipe(ends), 0);
  OK(save(format("/dev/fd/%d", ends[1])));
  close(ends[1]);
  stitch_program *loaded;
  OK(stitch_program_load(with_plugin, format("/dev/fd/%d", ends[0]), NULL, &loaded, &last_error));
  cr_assert_str_eq(text_of(loaded), saved);
  stitch_program_release(loaded);
}

Test(files, failures_name_the_file) {
  stitch_program *loaded = NULL;
  FAILS(stitch_program_load(with_plugin, path, NULL, &loaded, &last_error), STITCH_NOT_FOUND, path,
        "No such file");
  FAILS(stitch_program_load(with_plugin, scratch_path(""), NULL, &loaded, &last_error),
        STITCH_IO_ERROR, "Is a directory");
  FAILS(save(scratch_path("")), STITCH_IO_ERROR, "Is a directory");
  FAILS(save(scratch_path("no/such.json")), STITCH_NOT_FOUND, "no/such.json", "its directory");
  write_file(path, "{\n,");
  FAILS(stitch_program_load(with_plugin, path, NULL, &loaded, &last_error), STITCH_INVALID_ARGUMENT,
        format("%s: line 2, column 1: ", path));
  cr_assert_eq(stitch_program_load(with_plugin, path, NULL, &loaded, NULL),
               STITCH_INVALID_ARGUMENT);
  FAILS(save(NULL), STITCH_INVALID_ARGUMENT, "path is NULL");
  cr_assert_null(loaded);
}

static bool refuse(void *user, const char *text, size_t length) {
  (void)user, (void)text, (void)length;
  return false;
}

Test(files, a_failing_callback_fails_the_write) {
  FAILS(stitch_program_write(program, refuse, NULL, NULL, &last_error), STITCH_IO_ERROR,
        "callback");
}

static void die(int signal) {
  (void)signal;
  raise(SIGKILL);
}

/* Saves in a child whose files end after `room` bytes. Gives its wait status. */
static int save_with_room(rlim_t room, void (*when_full)(int)) {
  pid_t child = fork();
  if (child == 0) {
    signal(SIGXFSZ, when_full);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, room});
    _exit(save(path));
  }
  int status;
  cr_assert_eq(waitpid(child, &status, 0), child);
  return status;
}

Test(files, a_full_disk_leaves_the_old_file_and_nothing_else) {
  make_old_file(0640);
  for (rlim_t room = 0; room < strlen(saved); room += strlen(saved) / 2 - 1) {
    int status = save_with_room(room, SIG_IGN);
    cr_assert(WIFEXITED(status) && WEXITSTATUS(status) == STITCH_IO_ERROR);
    check_file("old", 0640);
    cr_assert_eq(scratch_file_count(), 1);
  }
}

Test(files, a_kill_in_the_middle_leaves_the_old_file) {
  make_old_file(0640);
  int status = save_with_room(strlen(saved) / 2, die);
  cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  check_file("old", 0640);
  OK(save(path));
  check_file(saved, 0640);
}

/* ---- Every allocation and every hook may fail ------------------------------------------------ */

static long countdown = -1, live;

static void *allocate(void *user, size_t bytes, size_t alignment) {
  (void)user;
  void *memory;
  if (countdown-- == 0 || posix_memalign(&memory, alignment, bytes) != 0) return NULL;
  live++;
  return memory;
}

static void release(void *user, void *memory) {
  (void)user;
  live--;
  free(memory);
}

static stitch_status edit_all(stitch_migration *step, stitch_error *error) {
  if (countdown-- == 0) return stitch_fail(error, STITCH_OUT_OF_MEMORY, "out of memory");
  static const char large[3000];
  step->set(step, &(stitch_attr)STITCH_BYTES("payload", large, sizeof large));
  step->rename(step, "payload", "other");
  step->remove(step, "other");
  step->reorder_operands(step, (int32_t[]){0, 2, 1}, 3);
  return strcmp(step->data, "t.old") ? STITCH_OK : step->hand_over(step, "t.three", 1);
}

static stitch_status load_and_save(stitch_registry *registry, const char *from) {
  stitch_format_options options = {sizeof options, (stitch_target[]){{"t.three", 1}, {0}}};
  stitch_program *loaded = NULL;
  stitch_status status = stitch_program_load(registry, from, NULL, &loaded, &last_error);
  if (status == STITCH_OK) status = stitch_program_save(loaded, path, &options, &last_error);
  stitch_program_release(loaded);
  return status;
}

/* Padding moves the ends of the arenas' blocks, so that other requests are the ones to fail. */
static void sweep_failures(stitch_registry *registry, int padding) {
  const char *from = scratch_path("from.json"), *rest = strstr(saved, "{\"handler\": \"elsewhere");
  write_file(from,
             format("%.*s{\"handler\": \"t.old\", \"args\": [\"a\", \"b\"], \"results\": [\"z\"], "
                    "\"attrs\": {\"payload\": {\"bytes\": \"%0*d\"}}}, %s",
                    (int)(rest - saved), saved, padding, 0, rest));
  countdown = -1;
  OK(load_and_save(registry, from));
  const char *expected = read_file(path);
  long before = live, failures = 0;
  make_old_file(0600);
  for (countdown = 0; load_and_save(registry, from) != STITCH_OK; countdown = ++failures) {
    HAS(last_error.message, "out of memory");
    cr_assert(countdown < 0 && live == before);
    check_file("old", 0600);
  }
  cr_assert(countdown >= 0 && failures > 20, "a failure went unnoticed");
  check_file(expected, 0600);
  cr_assert_eq(scratch_file_count(), 2);
}

Test(files, each_failed_allocation_or_hook_leaves_the_old_file_and_no_leak) {
  stitch_registry_options options = {sizeof options, STITCH_NAMES(NULL),
                                     STITCH_LIST(stitch_plugin, test_plugin),
                                     .allocator = {allocate, release}};
  stitch_registry *registry;
  OK(stitch_registry_open(&options, &registry, &last_error));
  step_hook = edit_all;
  for (int padding = 2; padding < 4000; padding += 500)
    sweep_failures(registry, padding);
  stitch_registry_release(registry);
  cr_assert_eq(live, 0);
}
