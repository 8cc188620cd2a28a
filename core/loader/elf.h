/* The bytes of a shared library, and the tables in them. */
#ifndef STITCH_LOADER_ELF_H
#define STITCH_LOADER_ELF_H

#include "base/base.h"

#include <link.h>

/* Every table lies within `bytes`, and every name that a table has within `strings`. */
typedef struct stitch__elf {
  char *bytes;
  size_t size;
  size_t mapped_size;   /* of the part that the dynamic loader reads */
  uintptr_t start, end; /* the addresses of its segments */
  ElfW(Ehdr) * header;
  ElfW(Phdr) * segments;
  ElfW(Dyn) * dynamic; /* ends with DT_NULL */
  ElfW(Sym) * symbols;
  size_t symbol_count;
  const char *strings;
} stitch__elf;

#define STITCH__FOR_SEGMENTS(segment, elf)                                                         \
  for (ElfW(Phdr) *segment = (elf)->segments; /* NOLINT(bugprone-macro-parentheses) */             \
       (segment) < (elf)->segments + (elf)->header->e_phnum; (segment)++)

/* Finds the tables in `bytes` and `size`. Refuses what the dynamic loader would crash on if the
 * file is cut short or not yet written in full. */
stitch_status stitch__elf_parse(stitch__elf *elf, stitch_error *error);

/* These give NULL, or 0, if there is no such thing. */
ElfW(Dyn) * stitch__elf_entry(const stitch__elf *elf, int64_t tag);
uint64_t stitch__elf_value(const stitch__elf *elf, int64_t tag);
const ElfW(Phdr) * stitch__elf_segment_at(const stitch__elf *elf, uint32_t type, uint64_t address);
/* The file's bytes for a range of addresses that starts on a multiple of `alignment`. */
void *stitch__elf_at(const stitch__elf *elf, uint64_t address, uint64_t bytes, size_t alignment);

bool stitch__elf_defines(const stitch__elf *elf, const char *name);
/* Whether it uses any of the NULL-terminated `names` from another library. */
bool stitch__elf_imports(const stitch__elf *elf, const char *const *names);

#endif
