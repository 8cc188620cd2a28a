#include "registry/source.h"
#include "adapters/xla/adapter.h"
#include "base/status.h"
#include "loader/library.h"

#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#define ENTRY_SYMBOL "stitch_plugin_entry"

typedef struct request {
  stitch__located file;
  uint64_t flags;
  const stitch_allocator *allocator;
  stitch__part *part;
} request;

static stitch_status open_shared_library(const request *wanted, stitch__source *out_source,
                                         stitch_error *error) {
  void *library;
  STITCH__TRY(stitch__library_open(&wanted->file, ENTRY_SYMBOL, wanted->flags, wanted->allocator,
                                   &library, error));
  const stitch_plugin *const *entry = library ? dlsym(library, ENTRY_SYMBOL) : NULL;
  if (!entry) {
    const struct stat *file = &wanted->file.status;
    *wanted->part = (stitch__part){STITCH__IS_PART, file->st_dev, file->st_ino};
    return STITCH__FAIL(error, STITCH_NOT_FOUND,
                        "it is no plugin: it does not export " ENTRY_SYMBOL
                        ", which STITCH_EXPORT_PLUGIN defines, and no .xla.json file names it");
  }
  *out_source = (stitch__source){*entry};
  return STITCH_OK;
}

static stitch__source source_of(stitch__xla_adapter *adapter) {
  return (stitch__source){stitch__xla_descriptor(adapter), adapter, stitch__xla_close};
}

static stitch_status open_xla_manifest(const request *wanted, stitch__source *out_source,
                                       stitch_error *error) {
  struct stat library = {0};
  stitch__xla_adapter *adapter;
  stitch_status status = stitch__xla_open_file(&wanted->file, wanted->flags, wanted->allocator,
                                               &library, &adapter, error);
  if (library.st_mode)
    *wanted->part = (stitch__part){STITCH__HAS_PART, library.st_dev, library.st_ino};
  if (status == STITCH_OK) *out_source = source_of(adapter);
  return status;
}

stitch_status stitch__source_of_xla(const stitch_xla_library *library,
                                    const stitch_allocator *allocator, stitch__source *out_source,
                                    stitch_error *error) {
  stitch__xla_adapter *adapter;
  STITCH__TRY(stitch__xla_open_linked(library, allocator, &adapter, error));
  *out_source = source_of(adapter);
  return STITCH_OK;
}

static const struct kind {
  const char *suffix;
  stitch_status (*open)(const request *wanted, stitch__source *out_source, stitch_error *error);
} kinds[] = {
    {".so", open_shared_library},
    {".xla.json", open_xla_manifest},
};

static const struct kind *kind_of(const char *name) {
  size_t length = strlen(name);
  for (size_t i = 0; i < STITCH__COUNT(kinds); i++) {
    size_t suffix = strlen(kinds[i].suffix);
    if (length > suffix && !strcmp(name + length - suffix, kinds[i].suffix)) return &kinds[i];
  }
  return NULL;
}

bool stitch__source_is_candidate(const char *name) {
  return name[0] != '.' && kind_of(name);
}

bool stitch__source_resembles(const char *name) {
  for (size_t i = 0; name[0] != '.' && i < STITCH__COUNT(kinds); i++)
    for (const char *at = name; (at = strcasestr(at, kinds[i].suffix));) {
      at += strlen(kinds[i].suffix);
      if (!*at || strchr(". ", *at)) return true;
    }
  const char *suffix = name[0] == '.' ? NULL : strrchr(name, '.');
  return suffix && (!strcasecmp(suffix, ".dylib") || !strcasecmp(suffix, ".dll"));
}

stitch_status stitch__source_open(const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__source *out_source,
                                  stitch__part *out_part, stitch_error *error) {
  *out_part = (stitch__part){STITCH__NO_PART};
  request wanted = {.flags = flags & ~STITCH__DIRECTORY_CHECKED, allocator, out_part};
  STITCH__TRY(stitch__file_open(path, flags, &wanted.file, error));
  const struct kind *kind = kind_of(path);
  stitch_status status = (kind ? kind->open : open_shared_library)(&wanted, out_source, error);
  close(wanted.file.descriptor);
  return status;
}
