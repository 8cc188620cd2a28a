#include "cuda/image.h"

#include <link.h>

typedef struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t body_bytes;
} fatbin_header;

/* What nvcc puts before a fatbin in an object file. The driver takes it for the fatbin. */
typedef struct fatbin_wrapper {
  uint32_t magic, version;
  const void *fatbin;
} fatbin_wrapper;

/* It stops at the end of a short string. */
static bool has_magic(const void *address, const char magic[4]) {
  return !strncmp(address, magic, 4);
}

static Elf64_Shdr section_of(const char *cubin, const Elf64_Ehdr *header, size_t index) {
  Elf64_Shdr section;
  memcpy(&section, cubin + header->e_shoff + index * header->e_shentsize, sizeof section);
  return section;
}

/* An ELF file does not state its size: it ends with the last of its tables and sections. */
static size_t cubin_size(const char *cubin) {
  Elf64_Ehdr header;
  memcpy(&header, cubin, sizeof header);
  size_t sections = header.e_shnum;
  if (!sections && header.e_shoff) sections = section_of(cubin, &header, 0).sh_size;
  size_t tables_end = STITCH__MAX(header.e_shoff + sections * header.e_shentsize,
                                  header.e_phoff + (size_t)header.e_phnum * header.e_phentsize);
  size_t size = tables_end;
  for (size_t i = 1; i < sections; i++) {
    Elf64_Shdr section = section_of(cubin, &header, i);
    /* An earlier one ends before the tables, or has a size but no bytes, as shared memory does. */
    if (section.sh_offset >= tables_end && section.sh_type != SHT_NOBITS)
      size = STITCH__MAX(size, section.sh_offset + section.sh_size);
  }
  return STITCH__MAX(size, sizeof header);
}

stitch__image stitch__image_at(const void *address) {
  if (has_magic(address, "\xb1\x43\x62\x46")) {
    fatbin_wrapper wrapper;
    memcpy(&wrapper, address, sizeof wrapper);
    address = wrapper.fatbin;
  }
  if (has_magic(address, "\x50\xed\x55\xba")) {
    fatbin_header header;
    memcpy(&header, address, sizeof header);
    return (stitch__image){address, header.header_bytes + header.body_bytes};
  }
  return (stitch__image){address,
                         has_magic(address, ELFMAG) ? cubin_size(address) : strlen(address) + 1};
}

static int holds_read_only(struct dl_phdr_info *library, size_t size, void *address) {
  (void)size;
  for (size_t i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
        (uintptr_t)address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return true;
  }
  return false;
}

bool stitch__image_is_embedded(const void *address) {
  return dl_iterate_phdr(holds_read_only, (void *)address);
}

static int read_unloads(struct dl_phdr_info *library, size_t size, void *out_count) {
  (void)size;
  *(uint64_t *)out_count = library->dlpi_subs;
  return true;
}

uint64_t stitch__unloaded_libraries(void) {
  uint64_t count = 0;
  dl_iterate_phdr(read_unloads, &count);
  return count;
}
