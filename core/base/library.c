#include "base/library.h"
#include "base/status.h"

#include <dlfcn.h>
#include <link.h>

enum { BINDING = RTLD_NOW | RTLD_LOCAL, KEY_BITS = 64 };

/* The loader maps segments without looking at the file's length, and then dies of SIGBUS on one
 * that is half copied. Every other fault of the format is left for it to name. */
static stitch_status check_complete(const stitch__located *file, stitch_error *error) {
  struct {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[16];
  } start;
  _Static_assert(sizeof start <= sizeof file->head, "the head holds the usual segments");
  memcpy(&start, file->head, sizeof start);
  if (memcmp(start.header.e_ident, ELFMAG, SELFMAG) != 0 ||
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

typedef struct census {
  const struct link_map *map; /* may be NULL */
  uint64_t loads, unloads;    /* of the process, ever */
  uint64_t from_map;          /* libraries from `map` to the end of the loader's list */
} census;

/* Runs under the lock of that list. */
static int take_census(struct dl_phdr_info *info, size_t size, void *user) {
  (void)size;
  census *c = user;
  c->loads = info->dlpi_adds;
  c->unloads = info->dlpi_subs;
  for (const struct link_map *map = c->map; map; map = map->l_next)
    c->from_map++;
  return 1;
}

uint64_t stitch__library_changes(void) {
  census now = {0};
  dl_iterate_phdr(take_census, &now);
  return now.loads + now.unloads;
}

/* New libraries join the end of the list. In doubt, as when another thread unloads one, no. */
static bool is_loaded_since(void *library, const census *before) {
  census now = {0};
  if (dlinfo(library, RTLD_DI_LINKMAP, &now.map)) return false;
  dl_iterate_phdr(take_census, &now);
  return now.unloads == before->unloads && now.from_map <= now.loads - before->loads;
}

stitch_status stitch__library_open(const stitch__located *file, void **out_library,
                                   stitch_error *error) {
  STITCH__TRY(check_complete(file, error));
  census before = {0};
  dl_iterate_phdr(take_census, &before);
  void *plain = *out_library = dlopen(file->path, BINDING);
  if (plain && is_loaded_since(plain, &before)) return STITCH_OK;
  /* A path that the loader knows gives what it loaded then, even if the file has been replaced. */
  if (plain) *out_library = open_respelt(file, key_of_file(&file->status));
  /* Nor does it look again into a directory under $ORIGIN that it once found missing. */
  if (!*out_library) *out_library = open_respelt(file, unused_key());
  stitch_status status = *out_library ? STITCH_OK : loader_failed(file, error);
  if (plain) dlclose(plain);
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
