#include "tests/registry/stage.h"

#include <ftw.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>

static char stage[PATH_MAX];

void stage_open(void) {
  umask(022);
  snprintf(stage, sizeof stage, "%s/tests/registry/stage.XXXXXX", getenv("STITCH_BUILD_DIR"));
  cr_assert(mkdtemp(stage) && !chdir(stage) && !mkdir("a", 0755) && !mkdir("b", 0755));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

void stage_close(void) {
  nftw(stage, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put_bytes(const char *path, const void *bytes, size_t count) {
  FILE *file = fopen("incoming", "wb");
  cr_assert(file && fwrite(bytes, 1, count, file) == count && !fclose(file));
  cr_assert(!rename("incoming", path), "cannot put %s", path);
}

void put_fixture(const char *path, const char *built, const char *from, const char *to) {
  static char bytes[1 << 18];
  char source[PATH_MAX];
  snprintf(source, sizeof source, "%s/tests/registry/%s", getenv("STITCH_BUILD_DIR"), built);
  FILE *file = fopen(source, "rb");
  cr_assert(file, "cannot open %s", source);
  size_t count = fread(bytes, 1, sizeof bytes, file);
  cr_assert(feof(file) && !fclose(file));
  for (char *at; from && (at = memmem(bytes, count, from, strlen(from)));)
    memmove(at, to, strlen(from));
  put_bytes(path, bytes, count);
}

void put_actor(const char *path, const char *script) {
  static const char blank[] = "@script.........................";
  char padded[sizeof blank];
  snprintf(padded, sizeof padded, "%-32s", script);
  put_fixture(path, "actor.so", blank, padded);
}

void put_text(const char *path, const char *text) {
  put_bytes(path, text, strlen(text));
}

stitch_registry *scan_paths(uint64_t flags, const char *const *paths) {
  stitch_registry *registry;
  stitch_registry_options options = {sizeof options, paths, .flags = flags};
  OK(stitch_registry_open(&options, &registry, &last_error));
  return registry;
}

void expect_file(const stitch_registry *registry, size_t index, const char *path,
                 stitch_file_state state, const char *const *words) {
  const stitch_file *file = stitch_registry_file(registry, index);
  cr_assert(file, "%s was not found", path);
  cr_assert_str_eq(file->path, path);
  cr_assert_eq(file->state, state, "%s has state %d: %s", path, file->state, file->reason);
  cr_assert_eq(file->plugin != NULL, state == STITCH_FILE_LOADED);
  cr_assert_eq(file->reason == NULL, state == STITCH_FILE_LOADED);
  for (; *words; words++)
    cr_assert(strstr(file->reason, *words), "\"%s\" is not in: %s", *words, file->reason);
}

const char *value_of(const stitch_handler *handler) {
  OK(handler->cpu->execute(NULL, &last_error));
  return last_error.message;
}

const stitch_handler *handler_of(const stitch_registry *registry, const char *name) {
  const stitch_handler *handler;
  OK(stitch_registry_find(registry, name, &handler, &last_error));
  return handler;
}

static int has_path(struct dl_phdr_info *info, size_t size, void *path) {
  (void)size;
  return strstr(info->dlpi_name, basename(stage)) && strstr(info->dlpi_name, path);
}

bool is_loaded(const char *path) {
  return dl_iterate_phdr(has_path, (void *)path);
}
