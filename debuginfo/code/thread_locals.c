#include "debuginfo/code/thread_locals.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/symbol_names.h"
#include "support/system/file.h"

static bool is_program(const struct elf_file *file)
{
    const GElf_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    Elf64_Dyn entry;
    for (uint64_t at = 0; segment && at + sizeof entry <= segment->p_filesz; at += sizeof entry) {
        memcpy(&entry, file->bytes + segment->p_offset + at, sizeof entry);
        if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
            return true;
    }
    return !file->is_position_independent;
}

static bool has_musl(const struct elf_file *file)
{
    text_list needed = elf_file_dynamic_texts((struct elf_file *)file, DT_NEEDED);
    vector_each(name, &needed)
        if (strcmp(*name, "libc.so") == 0 || strstr(*name, "libc.musl"))
            return true;
    return false;
}

static enum thread_way way_of(const struct arch_elf *elf, const GElf_Rela *entry)
{
    uint64_t type = GELF_R_TYPE(entry->r_info);
    if (type == elf->thread_module)
        return GELF_R_SYM(entry->r_info) ? THREAD_WAY_PAIR : THREAD_WAY_MODULE;
    if (type == elf->thread_distance)
        return THREAD_WAY_DISTANCE;
    return type == elf->thread_descriptor ? THREAD_WAY_DESCRIPTOR : THREAD_WAY_UNKNOWN;
}

/* The loader may bind a symbol to another file's variable. So the way of the variable's own symbol is best,
 * and then one that goes by none. */
struct thread_variable thread_local_find(const struct elf_file *file, uint64_t offset)
{
    const GElf_Phdr *segment = elf_file_segment(file, PT_TLS);
    if (segment && is_program(file))
        return (struct thread_variable){THREAD_WAY_FIXED, 0, 0,
                                        file->arch->elf.thread_block(segment) + (int64_t)offset};
    struct thread_variable best = {0};
    int best_rank = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
        Elf_Data *entries = elf_getdata(section, NULL);
        GElf_Rela entry;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            enum thread_way way = way_of(&file->arch->elf, &entry);
            int number = (int)GELF_R_SYM(entry.r_info);
            GElf_Sym symbol = {0};
            if (!way || (number && (!gelf_getsym(symbols, number, &symbol) || symbol.st_shndx == SHN_UNDEF)))
                continue;
            int rank = number ? 1 + 2 * (offset - symbol.st_value < symbol.st_size) : 2;
            if (rank > best_rank)
                best = (struct thread_variable){way, 0, entry.r_offset,
                                                (int64_t)(offset - symbol.st_value) - entry.r_addend};
            best_rank = rank > best_rank ? rank : best_rank;
        }
    }
    best.entry_size = (has_musl(file) ? 1 : 2) * sizeof(uint64_t);
    return best;
}

bool thread_local_symbol(const struct elf_file *file, const char *name, uint64_t *offset, uint64_t *size)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
            const char *own = GELF_ST_TYPE(symbol.st_info) == STT_TLS && symbol.st_shndx != SHN_UNDEF
                                  ? elf_strptr(file->elf, header.sh_link, symbol.st_name)
                                  : NULL;
            *offset = symbol.st_value;
            *size = symbol.st_size;
            if (own && strcmp(own, name) == 0)
                return true;
        }
    }
    return false;
}

/* GCC does not give the mangled name of a static variable. */
static bool is_symbol_of(struct arena *arena, Dwarf_Die *variable, const char *symbol)
{
    const char *linkage = die_text(variable, DW_AT_linkage_name);
    const char *name = linkage ? linkage : die_text(variable, DW_AT_name);
    if (!name || linkage || !symbol_is_mangled(symbol) || die_number(variable, DW_AT_external))
        return name && strncmp(symbol, name, strlen(name)) == 0 && strchr("@", symbol[strlen(name)]);
    const char *readable = symbol_signature(arena, symbol);
    const char *own = strrchr(readable, ':');
    return strcmp(own ? own + 1 : readable, name) == 0;
}

/* Where a source file has not been named, the linker names its object. */
static bool is_same_source(const char *named, const char *source)
{
    const char *base = file_base_name(source);
    size_t length = strcspn(base, ".");
    return strncmp(file_base_name(named), base, length) == 0 && file_base_name(named)[length] == '.';
}

/* The higher the better, and 0 if it is another variable's. A local symbol follows one that names its source
 * file. The linker also makes hidden symbols local. */
static int rank_symbol(Dwarf_Die *variable, const GElf_Sym *symbol, const char *named)
{
    Dwarf_Die unit;
    const char *source = dwarf_diecu(variable, &unit, NULL, NULL) ? dwarf_diename(&unit) : NULL;
    bool is_external = die_number(variable, DW_AT_external);
    if (GELF_ST_BIND(symbol->st_info) != STB_LOCAL)
        return is_external ? 2 : 0;
    return source && is_same_source(named, source) ? 2
                                                   : is_external || die_text(variable, DW_AT_linkage_name);
}

bool thread_local_of_die(struct debug_file *file, Dwarf_Die *variable, uint64_t *offset)
{
    const char *named = "";
    int best_rank = 0;
    bool is_certain = false;
    int count = dwfl_module_getsymtab(file->module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        const char *name =
            dwfl_module_getsym_info(file->module, i, &symbol, &(GElf_Addr){0}, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            named = name;
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_TLS || symbol.st_shndx == SHN_UNDEF ||
            !is_symbol_of(file->arena, variable, name))
            continue;
        int rank = rank_symbol(variable, &symbol, named);
        if (rank > best_rank) {
            *offset = symbol.st_value;
            best_rank = rank;
            is_certain = true;
        } else if (rank && rank == best_rank) {
            is_certain &= *offset == symbol.st_value;
        }
    }
    return is_certain;
}
