#include "registry/source.h"
#include "base/library.h"
#include "base/status.h"

#define ENTRY_SYMBOL "stitch_plugin_entry"

typedef struct request {
  stitch__located file;
  uint64_t flags;
  const stitch_allocator *allocator;
} request;

static stitch_status open_shared_library(const request *wanted, stitch__source *out_source,
                                         stitch_error *error) {
  void *library;
  STITCH__TRY(stitch__library_open(&wanted->file, &library, error));
  const stitch_plugin *const *entry = stitch__library_symbol(library, ENTRY_SYMBOL);
  if (!entry) {
    stitch__library_close(library);
    return STITCH__FAIL(error, STITCH_NOT_FOUND,
                        "it is no plugin: it does not export " ENTRY_SYMBOL
                        ", which STITCH_EXPORT_PLUGIN defines");
  }
  *out_source = (stitch__source){*entry, library, stitch__library_close};
  return STITCH_OK;
}

static const struct kind {
  const char *suffix;
  stitch_status (*open)(const request *wanted, stitch__source *out_source, stitch_error *error);
} kinds[] = {
    {".so", open_shared_library},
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

stitch_status stitch__source_open(const char *path, uint64_t flags,
                                  const stitch_allocator *allocator, stitch__source *out_source,
                                  stitch_error *error) {
  request wanted = {.flags = flags & ~STITCH__DIRECTORY_CHECKED, .allocator = allocator};
  STITCH__TRY(stitch__file_locate(path, flags, &wanted.file, error));
  const struct kind *kind = kind_of(path);
  return (kind ? kind->open : open_shared_library)(&wanted, out_source, error);
}
