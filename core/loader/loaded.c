#include "loader/loaded.h"
#include "loader/library.h"

#include <stdlib.h>

static stitch__library *_Atomic newest;

#define FOR_LOADED(each) for (stitch__library *each = newest; each; each = each->next) // NOLINT

stitch__library *stitch__loaded_create(const char *path, const char *needed_as) {
  /* Not the host's allocator, which may not last as long as the process. */
  stitch__library *library = calloc(1, sizeof *library + strlen(path) + strlen(needed_as) + 2);
  if (!library) return NULL;
  library->needed_as = stpcpy(library->path, path) + 1;
  stpcpy(library->needed_as, needed_as);
  return library;
}

stitch__library *stitch__loaded_newest(void) {
  return newest;
}

void stitch__loaded_add(stitch__library *library) {
  library->next = newest;
  newest = library;
}

static bool is_from(const stitch__library *library, const struct stat *file) {
  return library->inode == file->st_ino && library->device == file->st_dev;
}

stitch__library *stitch__loaded_find(uint64_t digest, const char *path, const struct stat *file) {
  FOR_LOADED(each) {
    if (each->digest != digest) continue;
    /* The inode may have passed to a file elsewhere, which has another $ORIGIN. */
    struct stat now;
    if (!strcmp(each->path, path) ||
        (is_from(each, file) && !stat(each->path, &now) && is_from(each, &now)))
      return each;
  }
  return NULL;
}

bool stitch__loaded_has_name(const char *needed_as) {
  FOR_LOADED(each) {
    if (!strcmp(each->needed_as, needed_as)) return true;
  }
  return false;
}

bool stitch__loaded_has_address(uintptr_t address) {
  FOR_LOADED(each) {
    if (stitch__library_holds(each, address)) return true;
  }
  return false;
}

static int has_stem(struct dl_phdr_info *info, size_t size, void *stem) {
  (void)size;
  return strstr(info->dlpi_name, stem) != NULL;
}

bool stitch__loaded_has_stem(const char *name) {
  char stem[NAME_MAX + 1];
  snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, ".") + 1, name);
  return dl_iterate_phdr(has_stem, stem);
}

bool stitch__library_is_known(const struct stat *file) {
  FOR_LOADED(each) {
    if (is_from(each, file)) return true;
  }
  return false;
}

char *stitch__spell_key(char *to, uint64_t key) {
  for (*to = '\0'; key; key >>= 1)
    to = stpcpy(to, key & 1 ? "./" : "/");
  return to;
}

/* The key is never that of another mapped file, since a mapped inode is not reused. */
void *stitch__open_in_place(const char *path, const struct stat *file, int mode) {
  char spelt[2 * PATH_MAX + STITCH__KEY_BYTES];
  const char *name = basename(path);
  char *end = mempcpy(spelt, path, (size_t)(name - path));
  stpcpy(stitch__spell_key(end, file->st_ino << 16 ^ file->st_dev), name);
  return dlopen(spelt, mode);
}

static int count_changes(struct dl_phdr_info *info, size_t size, void *out_count) {
  (void)size;
  *(uint64_t *)out_count = info->dlpi_adds + info->dlpi_subs;
  return 1;
}

uint64_t stitch__library_changes(void) {
  uint64_t count = 0;
  dl_iterate_phdr(count_changes, &count);
  return count;
}
