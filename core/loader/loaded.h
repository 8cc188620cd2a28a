/* What the process has loaded. The records are never freed, and change only under the lock of a
 * load. */
#ifndef STITCH_LOADER_LOADED_H
#define STITCH_LOADER_LOADED_H

#include "base/files.h"

#include <link.h>

#define STITCH__BINDING (RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)

/* A private copy, or with no `map` just the name of a system library that a plugin brought in. */
typedef struct stitch__library {
  struct link_map *map; /* also its handle */
  const char *alias;    /* by which the dynamic loader knows the copy */
  uintptr_t start, end;
  uint64_t digest; /* of its content and of all that it bundles; 0 if it cannot be reused */
  dev_t device;
  ino_t inode;
  const char *sole_user; /* the path of the plugin that bundles it, unless several do */
  struct stitch__library *next;
  char *needed_as; /* the name in a DT_NEEDED, or "" */
  char path[];
} stitch__library;

/* Makes a record that is not yet listed. NULL for lack of memory. */
stitch__library *stitch__loaded_create(const char *path, const char *needed_as);
stitch__library *stitch__loaded_newest(void);
/* One thread at a time. */
void stitch__loaded_add(stitch__library *library);

/* The copy of that content that was made from this path or this file, or NULL. */
stitch__library *stitch__loaded_find(uint64_t digest, const char *path, const struct stat *file);
bool stitch__loaded_has_name(const char *needed_as);
bool stitch__loaded_has_address(uintptr_t address);
/* A quick guess: false if no library of the process has that file name, up to its first dot. */
bool stitch__loaded_has_stem(const char *name);

static inline bool stitch__library_holds(const stitch__library *library, uintptr_t address) {
  return library->map && address >= library->start && address <= library->end;
}

/* dlopen of the file itself, whatever has been loaded from its path before. */
void *stitch__open_in_place(const char *path, const struct stat *file, int mode);

/* The dynamic loader remembers paths by their spelling. This writes `key` as a run of "/" and "./",
 * which means nothing after a slash, and returns its end. */
enum { STITCH__KEY_BYTES = 2 * 64 + 1 };
char *stitch__spell_key(char *to, uint64_t key);

#endif
