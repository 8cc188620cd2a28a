#include "loader/elf.h"
#include "base/status.h"

#define DAMAGED(error, what)                                                                       \
  STITCH__FAIL(error, STITCH_IO_ERROR, "it is damaged or half written: %s", what)

enum { BLOCK_BYTES = 4096 };

extern const ElfW(Ehdr) __ehdr_start; /* NOLINT: the linker's name for our own header */

static void *in_file(const stitch__elf *elf, uint64_t offset, uint64_t bytes, size_t alignment) {
  bool fits = offset <= elf->size && bytes <= elf->size - offset && offset % alignment == 0;
  return fits ? elf->bytes + offset : NULL;
}

const ElfW(Phdr) * stitch__elf_segment_at(const stitch__elf *elf, uint32_t type, uint64_t address) {
  STITCH__FOR_SEGMENTS(segment, elf) {
    if (segment->p_type == type && address - segment->p_vaddr < segment->p_memsz) return segment;
  }
  return NULL;
}

void *stitch__elf_at(const stitch__elf *elf, uint64_t address, uint64_t bytes, size_t alignment) {
  const ElfW(Phdr) *segment = address ? stitch__elf_segment_at(elf, PT_LOAD, address) : NULL;
  return segment ? in_file(elf, address - segment->p_vaddr + segment->p_offset, bytes, alignment)
                 : NULL;
}

ElfW(Dyn) * stitch__elf_entry(const stitch__elf *elf, int64_t tag) {
  for (ElfW(Dyn) *entry = elf->dynamic; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag) return entry;
  return NULL;
}

uint64_t stitch__elf_value(const stitch__elf *elf, int64_t tag) {
  const ElfW(Dyn) *entry = stitch__elf_entry(elf, tag);
  return entry ? entry->d_un.d_val : 0;
}

static bool has_symbol(const stitch__elf *elf, const char *name, bool defined) {
  for (const ElfW(Sym) *each = elf->symbols; each < elf->symbols + elf->symbol_count; each++)
    if ((each->st_shndx != SHN_UNDEF) == defined && !strcmp(elf->strings + each->st_name, name))
      return true;
  return false;
}

bool stitch__elf_defines(const stitch__elf *elf, const char *name) {
  return has_symbol(elf, name, true);
}

bool stitch__elf_imports(const stitch__elf *elf, const char *const *names) {
  while (*names && !has_symbol(elf, *names, false))
    names++;
  return *names != NULL;
}

/* ---- Parsing --------------------------------------------------------------------------------- */

static stitch_status check_length(const stitch__elf *elf, uint64_t offset, uint64_t bytes,
                                  stitch_error *error) {
  if (in_file(elf, offset, bytes, 1)) return STITCH_OK;
  return STITCH__FAIL(error, STITCH_IO_ERROR,
                      "it is cut short: it has %zu bytes, expected at least %llu", elf->size,
                      (unsigned long long)offset + bytes);
}

static stitch_status parse_header(stitch__elf *elf, stitch_error *error) {
  if (memcmp(elf->bytes, ELFMAG, STITCH__MIN(elf->size, (size_t)SELFMAG)) != 0)
    return STITCH__FAIL(error, STITCH_IO_ERROR, "it is no shared library: it has no ELF header");
  STITCH__TRY(check_length(elf, 0, sizeof *elf->header, error));
  const ElfW(Ehdr) *header = elf->header = (ElfW(Ehdr) *)elf->bytes;
  if (memcmp(header->e_ident, __ehdr_start.e_ident, EI_VERSION) != 0 ||
      header->e_machine != __ehdr_start.e_machine)
    return STITCH__FAIL(error, STITCH_INCOMPATIBLE, "it was built for another kind of processor");
  if (header->e_type != ET_DYN)
    return STITCH__FAIL(error, STITCH_IO_ERROR, "it is no shared library; link it with -shared");
  size_t bytes = header->e_phnum * sizeof *elf->segments;
  STITCH__TRY(check_length(elf, header->e_phoff, bytes, error));
  elf->segments = in_file(elf, header->e_phoff, bytes, _Alignof(ElfW(Phdr)));
  elf->mapped_size = header->e_phoff + bytes;
  return elf->segments ? STITCH_OK : DAMAGED(error, "its program headers are misplaced");
}

static stitch_status parse_segments(stitch__elf *elf, stitch_error *error) {
  STITCH__FOR_SEGMENTS(segment, elf) {
    if (segment->p_type != PT_LOAD) continue;
    STITCH__TRY(check_length(elf, segment->p_offset, segment->p_filesz, error));
    elf->mapped_size = STITCH__MAX(elf->mapped_size, segment->p_offset + segment->p_filesz);
    if (!elf->end) elf->start = segment->p_vaddr;
    elf->end = STITCH__MAX(elf->end, segment->p_vaddr + segment->p_memsz);
  }
  return STITCH_OK;
}

static bool has_blank_block(const stitch__elf *elf, const ElfW(Shdr) * section) {
  static const char blank[BLOCK_BYTES];
  if (!in_file(elf, section->sh_offset, section->sh_size, 1)) return false;
  uint64_t end = section->sh_offset + section->sh_size;
  for (uint64_t at = stitch__align_up(section->sh_offset, BLOCK_BYTES); at + BLOCK_BYTES <= end;
       at += BLOCK_BYTES)
    if (!memcmp(elf->bytes + at, blank, BLOCK_BYTES)) return true;
  return false;
}

/* A writer that sets the length first leaves zeros where it has yet to write. Those show in the
 * section headers, which come last, and in code. */
static stitch_status check_sections(const stitch__elf *elf, stitch_error *error) {
  ElfW(Shdr) section = {.sh_type = SHT_PROGBITS};
  size_t count = elf->header->e_shoff ? elf->header->e_shnum : 0;
  STITCH__TRY(check_length(elf, elf->header->e_shoff, count * sizeof section, error));
  for (size_t i = 0; i < count; i++) {
    memcpy(&section, elf->bytes + elf->header->e_shoff + i * sizeof section, sizeof section);
    if (section.sh_type == SHT_PROGBITS && section.sh_flags & SHF_EXECINSTR &&
        has_blank_block(elf, &section))
      return DAMAGED(error, "a part of its code is blank");
  }
  return section.sh_type == SHT_NULL ? DAMAGED(error, "its end is blank") : STITCH_OK;
}

static bool parse_dynamic(stitch__elf *elf) {
  STITCH__FOR_SEGMENTS(segment, elf) {
    if (segment->p_type != PT_DYNAMIC) continue;
    for (size_t count = 1;
         (elf->dynamic = stitch__elf_at(elf, segment->p_vaddr, count * sizeof *elf->dynamic,
                                        _Alignof(ElfW(Dyn))));
         count++)
      if (elf->dynamic[count - 1].d_tag == DT_NULL)
        return !stitch__elf_entry(elf, DT_FINI_ARRAY) == !stitch__elf_entry(elf, DT_FINI_ARRAYSZ);
  }
  return false;
}

static const uint32_t *words_at(const stitch__elf *elf, uint64_t address, uint64_t count) {
  return stitch__elf_at(elf, address, count * sizeof(uint32_t), sizeof(uint32_t));
}

/* No entry holds the count: the last symbol is the one that ends the last chain of the hash table.
 */
static size_t count_symbols(const stitch__elf *elf) {
  enum { BUCKET_COUNT, FIRST_SYMBOL, FILTER_WORDS, HEADER_WORDS = 4 };
  uint64_t table = stitch__elf_value(elf, DT_GNU_HASH);
  const uint32_t *header = words_at(elf, table, HEADER_WORDS);
  if (!header) {
    header = words_at(elf, stitch__elf_value(elf, DT_HASH), 2);
    return header ? header[1] : 0;
  }
  table += HEADER_WORDS * sizeof *header + header[FILTER_WORDS] * sizeof(ElfW(Addr));
  const uint32_t *buckets = words_at(elf, table, header[BUCKET_COUNT]);
  size_t last = 0;
  for (size_t i = 0; buckets && i < header[BUCKET_COUNT]; i++)
    last = STITCH__MAX(last, buckets[i]);
  if (last < header[FIRST_SYMBOL]) return header[FIRST_SYMBOL];
  table += ((uint64_t)header[BUCKET_COUNT] - header[FIRST_SYMBOL]) * sizeof *header;
  for (const uint32_t *link; (link = words_at(elf, table + last * sizeof *link, 1)); last++)
    if (*link & 1) return last + 1;
  return 0;
}

static bool parse_symbols(stitch__elf *elf) {
  uint64_t length = stitch__elf_value(elf, DT_STRSZ);
  elf->strings = stitch__elf_at(elf, stitch__elf_value(elf, DT_STRTAB), length, 1);
  elf->symbol_count = count_symbols(elf);
  elf->symbols = stitch__elf_at(elf, stitch__elf_value(elf, DT_SYMTAB),
                                elf->symbol_count * sizeof *elf->symbols, _Alignof(ElfW(Sym)));
  if (!elf->strings || !length || elf->strings[length - 1] || !elf->symbols) return false;
  for (size_t i = 0; i < elf->symbol_count; i++)
    if (elf->symbols[i].st_name >= length) return false;
  for (const ElfW(Dyn) *entry = elf->dynamic; entry->d_tag != DT_NULL; entry++)
    if ((entry->d_tag == DT_NEEDED || entry->d_tag == DT_SONAME || entry->d_tag == DT_RPATH ||
         entry->d_tag == DT_RUNPATH) &&
        entry->d_un.d_val >= length)
      return false;
  return elf->symbol_count != 0;
}

stitch_status stitch__elf_parse(stitch__elf *elf, stitch_error *error) {
  STITCH__TRY(parse_header(elf, error));
  STITCH__TRY(parse_segments(elf, error));
  STITCH__TRY(check_sections(elf, error));
  if (!parse_dynamic(elf)) return DAMAGED(error, "its dynamic section cannot be read");
  return parse_symbols(elf) ? STITCH_OK : DAMAGED(error, "its symbols cannot be read");
}
