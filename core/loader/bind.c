/* Making a library's references reach its own symbols, and those of the libraries that it bundles.
 *
 * The dynamic loader prefers a namesake in the host. RTLD_DEEPBIND would turn that round, but for
 * the C library's symbols too, which breaks sanitizers and a replaced malloc. */
#include "base/status.h"
#include "loader/load.h"

#include <sys/mman.h>
#include <unistd.h>

static bool is_in_system_library(const stitch__dso *dso, const char *name) {
  for (size_t i = 0; i < dso->dependencies.count; i++) {
    void *handle = dso->dependencies.items[i].handle;
    if (handle && dlsym(handle, name)) return true;
  }
  return false;
}

static bool needs_unloaded_library(const stitch__dso *dso) {
  for (size_t i = 0; i < dso->dependencies.count; i++)
    if (!dso->dependencies.items[i].handle && !dso->dependencies.items[i].bundled) return true;
  return false;
}

/* A unique symbol is one for the whole process, so a new release would get the old one's data. It
 * stays so only if a system library may share it.
 * Thread-local symbols have no address that could be rebound later. */
void stitch__isolate_symbols(stitch__dso *dso) {
  const stitch__elf *elf = &dso->elf;
  for (ElfW(Sym) *symbol = elf->symbols; symbol < elf->symbols + elf->symbol_count; symbol++) {
    unsigned binding = ELF64_ST_BIND(symbol->st_info), type = ELF64_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF) continue;
    if (binding == STB_GNU_UNIQUE && !needs_unloaded_library(dso) &&
        !is_in_system_library(dso, elf->strings + symbol->st_name))
      symbol->st_info = ELF64_ST_INFO(STB_WEAK, type);
    if (binding == STB_GLOBAL && type == STT_TLS) symbol->st_other |= STV_PROTECTED;
  }
}

/* Memory passes between libraries, so all must use the process's one allocator. */
static bool is_allocator(const char *name) {
  static const char *const names[] = {
      "malloc", "calloc",        "realloc",           "reallocarray",
      "free",   "aligned_alloc", "posix_memalign",    "memalign",
      "valloc", "pvalloc",       "malloc_usable_size"};
  static const char *const new_and_delete[] = {"_Znw", "_Zna", "_Zdl", "_Zda"};
  for (size_t i = 0; i < STITCH__COUNT(names); i++)
    if (!strcmp(name, names[i])) return true;
  for (size_t i = 0; i < STITCH__COUNT(new_and_delete); i++)
    if (!strncmp(name, new_and_delete[i], strlen(new_and_delete[i]))) return true;
  return false;
}

static bool is_writable(const stitch__elf *elf, uint64_t address) {
  const ElfW(Phdr) *segment = stitch__elf_segment_at(elf, PT_LOAD, address);
  return segment && segment->p_flags & PF_W;
}

/* C++ means an inline variable to exist once, and C a weak definition to give way. */
static bool gives_way(const stitch__elf *elf, const ElfW(Sym) * symbol) {
  return strncmp(elf->strings + symbol->st_name, "_Z", 2) != 0 ||
         (is_writable(elf, symbol->st_value) &&
          !stitch__elf_segment_at(elf, PT_GNU_RELRO, symbol->st_value));
}

/* 0 if none has it. `bound` stands if it is there, as it may be of a certain version. */
static uintptr_t address_in_bundled(const stitch__dso *dso, const char *name, uintptr_t bound) {
  for (size_t i = 0; i < dso->dependencies.count; i++) {
    const stitch__dso *bundled = dso->dependencies.items[i].bundled;
    if (!bundled) continue;
    if (stitch__library_holds(bundled->library, bound)) return bound;
    uintptr_t address = (uintptr_t)dlsym(bundled->library->map, name);
    if (stitch__loaded_has_address(address)) return address;
  }
  return 0;
}

static uintptr_t own_address(const stitch__dso *dso, const ElfW(Sym) * symbol, uintptr_t bound) {
  struct link_map *map = dso->library->map;
  if (symbol->st_shndx == SHN_ABS || stitch__library_holds(dso->library, bound)) return bound;
  if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC) return map->l_addr + symbol->st_value;
  return (uintptr_t)dlsym(map, dso->elf.strings + symbol->st_name);
}

/* A weak symbol must have one address in all that define it, so that of a dependency counts. */
static uintptr_t right_address(const stitch__dso *dso, const ElfW(Sym) * symbol, uintptr_t bound) {
  const char *name = dso->elf.strings + symbol->st_name;
  bool is_defined = symbol->st_shndx != SHN_UNDEF;
  bool is_weak = is_defined && ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL;
  if (is_weak && gives_way(&dso->elf, symbol) && !stitch__loaded_has_address(bound)) return bound;
  uintptr_t address = !is_defined || is_weak ? address_in_bundled(dso, name, bound) : 0;
  if (!address) address = is_defined ? own_address(dso, symbol, bound) : bound;
  if (address == bound || is_allocator(name)) return bound;
  return is_weak && is_in_system_library(dso, name) ? bound : address;
}

static bool store(const stitch__dso *dso, uint64_t offset, uintptr_t value) {
  uintptr_t slot = dso->library->map->l_addr + offset, page = (uintptr_t)getpagesize();
  const ElfW(Phdr) *relro = stitch__elf_segment_at(&dso->elf, PT_GNU_RELRO, offset);
  bool is_protected = relro && offset < ((relro->p_vaddr + relro->p_memsz) & ~(page - 1));
  void *start = (void *)(slot & ~(page - 1));
  if (is_protected && mprotect(start, page, PROT_READ | PROT_WRITE)) return false;
  memcpy((void *)slot, &value, sizeof value);
  return !is_protected || !mprotect(start, page, PROT_READ);
}

/* In writable memory, a relocation that names a symbol holds its address plus the addend. */
static stitch_status rebind_one(const stitch__load *load, stitch__dso *dso,
                                const ElfW(Rela) * relocation) {
  size_t index = ELF64_R_SYM(relocation->r_info);
  if (!index || index >= dso->elf.symbol_count || !is_writable(&dso->elf, relocation->r_offset))
    return STITCH_OK;
  const ElfW(Sym) *symbol = &dso->elf.symbols[index];
  if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS) return STITCH_OK;
  uintptr_t bound, addend = (uintptr_t)relocation->r_addend;
  memcpy(&bound, (void *)(dso->library->map->l_addr + relocation->r_offset), sizeof bound);
  bound -= addend;
  uintptr_t right = right_address(dso, symbol, bound);
  /* One that calls back into its user would take the next release into this one's code. */
  if (dso->parent && stitch__library_holds(load->found.items[0]->library, right))
    dso->made->digest = 0;
  if (right == bound || store(dso, relocation->r_offset, right + addend)) return STITCH_OK;
  return stitch__file_failed("bind", dso->elf.strings + symbol->st_name, load->error);
}

stitch_status stitch__rebind(const stitch__load *load, stitch__dso *dso) {
  static const int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
  for (size_t table = 0; table < STITCH__COUNT(tables); table++) {
    uint64_t bytes = stitch__elf_value(&dso->elf, tables[table][1]);
    const ElfW(Rela) *relocations = stitch__elf_at(
        &dso->elf, stitch__elf_value(&dso->elf, tables[table][0]), bytes, _Alignof(ElfW(Rela)));
    for (size_t i = 0; relocations && i < bytes / sizeof *relocations; i++)
      STITCH__TRY(rebind_one(load, dso, &relocations[i]));
  }
  return STITCH_OK;
}
