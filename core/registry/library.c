#include "registry/library.h"
#include "base/status.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

enum { BINDING = RTLD_NOW | RTLD_LOCAL, IDENTITY_BITS = 64 };

/* The loader maps segments without looking at the file's length, and then dies of SIGBUS on one
 * that is half copied. Every other fault of the format is left for it to name. */
static stitch_status check_complete(const stitch__located *file, stitch_error *error) {
  struct {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[32];
  } start;
  int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return stitch__file_failed("open", file->path, error);
  ssize_t count = read(descriptor, &start, sizeof start);
  close(descriptor);
  if (count != sizeof start || memcmp(start.header.e_ident, ELFMAG, SELFMAG) != 0 ||
      start.header.e_phoff != sizeof start.header)
    return STITCH_OK;
  for (size_t i = 0; i < STITCH__MIN(start.header.e_phnum, STITCH__COUNT(start.segments)); i++) {
    uint64_t end = start.segments[i].p_offset + start.segments[i].p_filesz;
    if (start.segments[i].p_type == PT_LOAD && end > (uint64_t)file->status.st_size)
      return STITCH__FAIL(error, STITCH_IO_ERROR,
                          "it is cut short: it has %lld bytes, expected at least %llu",
                          (long long)file->status.st_size, (unsigned long long)end);
  }
  return STITCH_OK;
}

/* The loader knows a library by each path that it was opened with, and looks at the disk only for
 * a new one. So this spells the file's identity into its path, as a run of "/" and "./" that leaves
 * $ORIGIN the same directory. An inode is not reused while it is mapped. */
static void *open_by_identity(const stitch__located *file) {
  char path[sizeof file->path + 2 * (IDENTITY_BITS + 1)];
  const char *name = strrchr(file->path, '/') + 1;
  char *at = stpcpy(mempcpy(path, file->path, (size_t)(name - file->path)), "./");
  for (uint64_t bits = file->status.st_ino ^ (uint64_t)file->status.st_dev << 32; bits; bits >>= 1)
    at = stpcpy(at, bits & 1 ? "./" : "/");
  stpcpy(at, name);
  return dlopen(path, BINDING);
}

/* The loader starts with the path when the fault is the file's own, and the caller has that. */
static stitch_status loader_failed(const stitch__located *file, stitch_error *error) {
  const char *message = dlerror(), *name = strrchr(file->path, '/');
  if (!message) message = "the loader gave no reason";
  const char *own = strstr(message, name);
  if (own && !strncmp(own + strlen(name), ": ", 2) && own + strlen(name) == strstr(message, ": "))
    message = own + strlen(name) + 2;
  return STITCH__FAIL(error, STITCH_IO_ERROR, "it cannot be loaded: %s", message);
}

stitch_status stitch__library_open(const stitch__located *file, void **out_library,
                                   stitch_error *error) {
  STITCH__TRY(check_complete(file, error));
  void *known = dlopen(file->path, BINDING | RTLD_NOLOAD);
  *out_library = known ? open_by_identity(file) : dlopen(file->path, BINDING);
  stitch_status status = *out_library ? STITCH_OK : loader_failed(file, error);
  if (known) dlclose(known);
  return status;
}

void *stitch__library_symbol(void *library, const char *name) {
  void *address = dlsym(library, name), *own_map = NULL, *defining_map = NULL;
  Dl_info info;
  if (!address || dlinfo(library, RTLD_DI_LINKMAP, &own_map) ||
      !dladdr1(address, &info, &defining_map, RTLD_DL_LINKMAP))
    return NULL;
  return own_map == defining_map ? address : NULL;
}

void stitch__library_close(void *library) {
  dlclose(library);
}
