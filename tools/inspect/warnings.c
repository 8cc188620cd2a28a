#include "tools/inspect/warnings.h"

#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_TABLE_BYTES = 1 << 28, NAMED_SYMBOLS = 3, LONGEST_NAME = 80 };

/* Counts symbols, and keeps the names of the first few. */
typedef struct tally {
  size_t count;
  char names[NAMED_SYMBOLS * (LONGEST_NAME + 2) + sizeof ", ..."];
} tally;

typedef struct findings {
  tally stray, unique;
  bool no_delete;
} findings;

static void count_symbol(tally *t, const char *name) {
  size_t used = strlen(t->names);
  if (t->count <= NAMED_SYMBOLS)
    snprintf(t->names + used, sizeof t->names - used, "%s%.*s", t->count ? ", " : "", LONGEST_NAME,
             t->count < NAMED_SYMBOLS ? name : "...");
  t->count++;
}

/* With a NUL after it. NULL if the file does not hold that much. */
static void *read_table(int file, uint64_t offset, uint64_t bytes) {
  char *table = bytes <= LARGEST_TABLE_BYTES ? calloc(bytes + 1, 1) : NULL;
  if (table && pread(file, table, bytes, (off_t)offset) == (ssize_t)bytes) return table;
  free(table);
  return NULL;
}

/* The entry, and what linkers and sanitizers add by themselves. */
static bool is_expected(const char *name) {
  static const char *const names[] = {"stitch_plugin_entry", "_init", "_fini", "_edata", "_end",
                                      "__bss_start"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (!strcmp(name, names[i])) return true;
  return !strncmp(name, "__odr_asan", strlen("__odr_asan"));
}

static void read_symbols(int file, const ElfW(Shdr) * table, const ElfW(Shdr) * strings,
                         findings *found) {
  ElfW(Sym) *symbols = read_table(file, table->sh_offset, table->sh_size);
  char *names = read_table(file, strings->sh_offset, strings->sh_size);
  for (size_t i = 0; symbols && names && i < table->sh_size / sizeof *symbols; i++) {
    const ElfW(Sym) *symbol = &symbols[i];
    unsigned binding = ELF64_ST_BIND(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || binding == STB_LOCAL ||
        symbol->st_name >= strings->sh_size || is_expected(names + symbol->st_name))
      continue;
    count_symbol(&found->stray, names + symbol->st_name);
    if (binding == STB_GNU_UNIQUE) count_symbol(&found->unique, names + symbol->st_name);
  }
  free(symbols);
  free(names);
}

static void read_loader_flags(int file, const ElfW(Shdr) * table, findings *found) {
  ElfW(Dyn) *entries = read_table(file, table->sh_offset, table->sh_size);
  for (size_t i = 0; entries && i < table->sh_size / sizeof *entries; i++)
    found->no_delete |= entries[i].d_tag == DT_FLAGS_1 && entries[i].d_un.d_val & DF_1_NODELETE;
  free(entries);
}

static void read_sections(int file, findings *found) {
  ElfW(Ehdr) header;
  if (read(file, &header, sizeof header) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return;
  ElfW(Shdr) *sections = read_table(file, header.e_shoff, header.e_shnum * sizeof *sections);
  for (size_t i = 0; sections && i < header.e_shnum; i++) {
    if (sections[i].sh_type == SHT_DYNSYM && sections[i].sh_link < header.e_shnum)
      read_symbols(file, &sections[i], &sections[sections[i].sh_link], found);
    if (sections[i].sh_type == SHT_DYNAMIC) read_loader_flags(file, &sections[i], found);
  }
  free(sections);
}

static char *add_warning(warnings *list, const char *kind) {
  list->items[list->count].kind = kind;
  return list->items[list->count++].message;
}

void warnings_find(const char *path, warnings *out_warnings) {
  findings found = {0};
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file >= 0) {
    read_sections(file, &found);
    close(file);
  }
  size_t room = sizeof out_warnings->items[0].message;
  out_warnings->count = 0;
  if (found.stray.count)
    snprintf(add_warning(out_warnings, "stray_symbols"), room,
             "it exports %zu stray symbol%s (%s); compile with -fvisibility=hidden",
             found.stray.count, found.stray.count == 1 ? "" : "s", found.stray.names);
  if (found.no_delete)
    snprintf(add_warning(out_warnings, "not_unloadable"), room,
             "it cannot be unloaded, because it was linked with -z nodelete");
  else if (found.unique.count)
    snprintf(add_warning(out_warnings, "not_unloadable"), room,
             "it cannot be unloaded, because it has unique C++ symbols (%s); compile with "
             "-fvisibility=hidden or -fno-gnu-unique",
             found.unique.names);
}
