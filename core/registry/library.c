#include "registry/library.h"
#include "base/status.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

enum { BINDING = RTLD_NOW | RTLD_LOCAL, KEY_BITS = 64 };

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

/* The loader remembers paths by their spelling. This writes `key` into the path as a run of "/" and
 * "./", which names the same file and leaves $ORIGIN the same directory. */
static void *open_respelt(const stitch__located *file, uint64_t key) {
  char path[sizeof file->path + 2 * KEY_BITS];
  const char *name = strrchr(file->path, '/') + 1;
  char *at = mempcpy(path, file->path, (size_t)(name - file->path));
  for (; key; key >>= 1)
    at = stpcpy(at, key & 1 ? "./" : "/");
  stpcpy(at, name);
  return dlopen(path, BINDING);
}

/* Even, and never that of another mapped file, since a mapped inode is not reused. */
static uint64_t key_of_file(const struct stat *file) {
  return (file->st_ino ^ (uint64_t)file->st_dev << 32) << 1;
}

static uint64_t unused_key(void) {
  return stitch__now_ns() << 1 | 1;
}

/* The loader starts with the path of the library at fault, whose directory may be respelt. */
static stitch_status loader_failed(const stitch__located *file, stitch_error *error) {
  const char *message = dlerror(), *own_name = basename(file->path);
  if (!message) message = "the loader gave no reason";
  const char *cause = strstr(message, ": ");
  const char *slash = cause ? memrchr(message, '/', (size_t)(cause - message)) : NULL;
  if (slash) message = slash + 1;
  if (slash && cause == message + strlen(own_name) && !strncmp(message, own_name, strlen(own_name)))
    message = cause + strlen(": ");
  return STITCH__FAIL(error, STITCH_IO_ERROR, "it cannot be loaded: %s", message);
}

stitch_status stitch__library_open(const stitch__located *file, void **out_library,
                                   stitch_error *error) {
  STITCH__TRY(check_complete(file, error));
  /* A path that the loader knows gives what it loaded then, even if the file was replaced since. */
  void *known = dlopen(file->path, BINDING | RTLD_NOLOAD);
  *out_library =
      known ? open_respelt(file, key_of_file(&file->status)) : dlopen(file->path, BINDING);
  /* Nor does it look again into a directory under $ORIGIN that it once found missing. */
  if (!*out_library) *out_library = open_respelt(file, unused_key());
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
