#include "debuginfo/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "debuginfo/code/function_index.h"
#include "support/system/file.h"

enum {
    NOTE_STAPSDT = 3
};

/* What is slow to find out, once somebody has asked. */
struct elf_memo {
    struct function_index functions;
    uint64_t code_checksum; /* or 0 */
    bool knows_start_up;
    struct {
        uint64_t start, size;
    } start_up[2];
};

static bool wraps(uint64_t start, uint64_t size)
{
    return start + size < start;
}

static Elf_Scn *next_section(const struct elf_file *file, Elf_Scn *section, uint32_t type, GElf_Shdr *header)
{
    while ((section = elf_nextscn(file->elf, section)))
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return section;
    return NULL;
}

Elf_Scn *elf_named_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
    size_t names;
    for (Elf_Scn *section = NULL;
         elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, wanted) == 0)
            return section;
    }
    return NULL;
}

uint64_t elf_file_section(const struct elf_file *file, const char *wanted, uint64_t *size)
{
    GElf_Shdr header;
    if (!elf_named_section(file->elf, wanted, &header))
        return 0;
    if (size)
        *size = header.sh_size;
    return header.sh_addr;
}

bool elf_file_is_between_sections(const struct elf_file *file, uint64_t address)
{
    bool has_before = false;
    bool has_after = false;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC))
            continue;
        if (address - header.sh_addr < header.sh_size)
            return false;
        *(header.sh_addr > address ? &has_after : &has_before) = true;
    }
    return has_before && has_after;
}

bool elf_file_is_go(const struct elf_file *file)
{
    return file->go.bytes || elf_file_section(file, ".gopclntab", NULL);
}

static bool holds_a_counter(const struct elf_file *file, uint64_t address)
{
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && segment->p_memsz >= sizeof(uint16_t) &&
            address - segment->p_vaddr <= segment->p_memsz - sizeof(uint16_t))
            return true;
    return false;
}

/* A note holds the site's address, the address that .stapsdt.base had when the note was written, the
 * semaphore's address, and three strings. */
static void add_marker(struct elf_file *file, const char *note, size_t size, uint64_t base)
{
    uint64_t addresses[3];
    const char *texts[3];
    if (size < sizeof addresses)
        return;
    memcpy(addresses, note, sizeof addresses);
    const char *next = note + sizeof addresses;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *end = memchr(next, '\0', (size_t)(note + size - next));
        if (!end)
            return;
        texts[i] = next;
        next = end + 1;
    }
    uint64_t shift = base ? base - addresses[1] : 0;
    struct marker marker = {.provider = texts[0],
                            .name = texts[1],
                            .operands = texts[2],
                            .address = addresses[0] + shift,
                            .semaphore = addresses[2] ? addresses[2] + shift : 0};
    /* Raising the semaphore of a damaged note must not change the program's code. */
    if (!holds_a_counter(file, marker.semaphore))
        marker.semaphore = 0;
    /* The linker leaves the notes of functions that it has discarded. */
    const GElf_Phdr *segment = elf_file_segment_at(file, marker.address);
    if (addresses[0] && segment && segment->p_flags & PF_X)
        vector_push(&file->arena, &file->markers, marker);
}

static void read_markers(struct elf_file *file)
{
    static const char OWNER[] = "stapsdt";
    uint64_t base = elf_file_section(file, ".stapsdt.base", NULL);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, SHT_NOTE, &header));) {
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Nhdr note;
        size_t name;
        size_t body;
        for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &name, &body));)
            if (note.n_type == NOTE_STAPSDT && note.n_namesz == sizeof OWNER &&
                memcmp((const char *)data->d_buf + name, OWNER, sizeof OWNER) == 0)
                add_marker(file, (const char *)data->d_buf + body, note.n_descsz, base);
    }
}

static bool read_headers(struct elf_file *file, struct problem *problem)
{
    GElf_Ehdr header;
    size_t count;
    if (!file->elf || !gelf_getehdr(file->elf, &header) || elf_getphdrnum(file->elf, &count) != 0)
        return problem_set(problem, "%s is not an ELF program or library", file->path);
    file->arch = arch_by_elf_machine(header.e_machine);
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return problem_set(problem, "%s is a 32-bit program or library, and tscript probes only 64-bit ones",
                           file->path);
    if (!file->arch || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return problem_set(problem, "%s is not for %s, so tscript cannot probe it", file->path,
                           arch_titles(&file->arena));
    file->is_position_independent = header.e_type == ET_DYN;
    file->bytes = (const uint8_t *)elf_rawfile(file->elf, &file->size);
    file->go = go_table_open(file->elf);
    file->memo = arena_new(&file->arena, struct elf_memo);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(file->elf, (int)i, &segment); i++)
        if (segment.p_offset <= file->size && segment.p_filesz <= file->size - segment.p_offset &&
            !wraps(segment.p_vaddr, segment.p_filesz))
            vector_push(&file->arena, &file->segments, segment);
    return true;
}

struct elf_file *elf_file_open(const char *path, struct problem *problem)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        problem_describe(problem, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    struct elf_file *file = arena_new(NULL, struct elf_file);
    file->path = arena_text(&file->arena, path, strlen(path));
    elf_version(EV_CURRENT);
    if (fstat(descriptor, &file->status) == 0 && S_ISREG(file->status.st_mode))
        file->elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    bool ok = read_headers(file, problem);
    if (ok)
        elf_cntl(file->elf, ELF_C_FDDONE);
    file_close(&descriptor);
    if (!ok) {
        elf_file_close(file);
        return NULL;
    }
    read_markers(file);
    return file;
}

struct elf_file *elf_file_open_bytes(const char *name, const char *bytes, size_t size,
                                     struct problem *problem)
{
    struct elf_file *file = arena_new(NULL, struct elf_file);
    file->path = arena_text(&file->arena, name, strlen(name));
    elf_version(EV_CURRENT);
    file->elf = elf_memory((char *)bytes, size);
    if (!read_headers(file, problem)) {
        elf_file_close(file);
        return NULL;
    }
    read_markers(file);
    return file;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    if (file->memo)
        function_index_free(&file->memo->functions);
    elf_end(file->elf);
    arena_free(&file->arena);
    free(file);
}

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    vector_each(segment, &file->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const GElf_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

const uint8_t *elf_file_bytes_at(const struct elf_file *file, uint64_t address, size_t *available)
{
    const GElf_Phdr *segment = elf_file_segment_at(file, address);
    *available = segment ? segment->p_filesz - (address - segment->p_vaddr) : 0;
    return segment ? file->bytes + segment->p_offset + (address - segment->p_vaddr) : NULL;
}

/* Narrows the dynamic symbols to the chain that the loader would search for the name. */
static void narrow_to_chain(const struct elf_file *file, const char *name, size_t *first, size_t *end)
{
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, SHT_GNU_HASH, &header);
    Elf_Data *table = section ? elf_getdata(section, NULL) : NULL;
    const uint32_t *words = table ? table->d_buf : NULL;
    size_t count = words ? table->d_size / sizeof *words : 0;
    if (count < 4 || !words[0])
        return;
    /* The head counts the buckets, the symbols that are in none, and the Bloom filter's double words. */
    size_t buckets = 4 + 2 * (size_t)words[2];
    size_t links = buckets + words[0];
    if (links > count)
        return;
    *first = words[buckets + elf_gnu_hash(name) % words[0]];
    size_t last = *first;
    while (last >= words[1] && links + last - words[1] < count && !(words[links + last - words[1]] & 1))
        last++;
    *end = last < *end ? last + 1 : *end;
}

/* Returns false if the table gives the name a second address. */
static bool search_symbols(const struct elf_file *file, uint32_t type, const char *name, uint64_t *address)
{
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, type, &header);
    Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
    Elf_Data *names = symbols ? elf_getdata(elf_getscn(file->elf, header.sh_link), NULL) : NULL;
    if (!names || !names->d_buf)
        return true;
    size_t size = strlen(name) + 1;
    size_t first = 0;
    size_t end = symbols->d_size / sizeof(Elf64_Sym);
    if (type == SHT_DYNSYM)
        narrow_to_chain(file, name, &first, &end);
    for (size_t i = first; i < end; i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)symbols->d_buf + i;
        if (symbol->st_shndx == SHN_UNDEF || symbol->st_name + size > names->d_size)
            continue;
        const char *own = (const char *)names->d_buf + symbol->st_name;
        if (own[size - 1] || memcmp(own, name, size) != 0)
            continue;
        if (*address && *address != symbol->st_value)
            return false;
        *address = symbol->st_value;
    }
    return true;
}

uint64_t elf_file_symbol(const struct elf_file *file, const char *name)
{
    uint64_t address = 0;
    return search_symbols(file, SHT_DYNSYM, name, &address) &&
                   search_symbols(file, SHT_SYMTAB, name, &address)
               ? address
               : 0;
}

uint64_t elf_file_export(const struct elf_file *file, const char *name)
{
    uint64_t address = 0;
    search_symbols(file, SHT_DYNSYM, name, &address);
    return address;
}

/* An import starts with its slot. */
static int compare_slots(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Those of either type. */
static import_list read_relocations(struct arena *arena, const struct elf_file *file, uint32_t one,
                                    uint32_t other)
{
    import_list imports = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = next_section(file, section, SHT_RELA, &header));) {
        GElf_Shdr table;
        if (!gelf_getshdr(elf_getscn(file->elf, header.sh_link), &table))
            continue;
        Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
        Elf_Data *entries = elf_getdata(section, NULL);
        GElf_Rela entry;
        GElf_Sym symbol;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            uint64_t type = GELF_R_TYPE(entry.r_info);
            bool is_import = (type == one || type == other) &&
                             gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol);
            const char *name = is_import ? elf_strptr(file->elf, table.sh_link, symbol.st_name) : NULL;
            if (name && *name)
                vector_push(arena, &imports, (struct import_slot){entry.r_offset, name});
        }
    }
    if (imports.count)
        qsort(imports.items, imports.count, sizeof *imports.items, compare_slots);
    return imports;
}

import_list elf_file_imports(struct arena *arena, const struct elf_file *file)
{
    return read_relocations(arena, file, file->arch->elf.jump_slot, file->arch->elf.global_data);
}

const char *imports_name(const import_list *imports, uint64_t slot)
{
    const struct import_slot *found =
        imports->count ? bsearch(&slot, imports->items, imports->count, sizeof *found, compare_slots) : NULL;
    return found ? found->name : NULL;
}

static uint64_t find_relocation(const struct elf_file *file, uint32_t one, uint32_t other, const char *wanted)
{
    struct arena arena = {0};
    import_list imports = read_relocations(&arena, file, one, other);
    uint64_t slot = 0;
    vector_each(import, &imports)
        slot = !slot && strcmp(import->name, wanted) == 0 ? import->slot : slot;
    arena_free(&arena);
    return slot;
}

uint64_t elf_file_import_slot(const struct elf_file *file, const char *wanted)
{
    return find_relocation(file, file->arch->elf.jump_slot, file->arch->elf.global_data, wanted);
}

uint64_t elf_file_copy_of(const struct elf_file *file, const char *wanted)
{
    return find_relocation(file, file->arch->elf.copy, file->arch->elf.copy, wanted);
}

bool elf_file_binds_to_itself(const struct elf_file *file)
{
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, SHT_DYNAMIC, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == DT_SYMBOLIC || (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_SYMBOLIC))
            return true;
    return false;
}

uint64_t elf_file_code_checksum(const struct elf_file *file)
{
    uint64_t checksum = 0;
    if (file->memo->code_checksum)
        return file->memo->code_checksum;
    /* Where the header is in such a segment, stripping the file changes it. */
    vector_each(segment, &file->segments) {
        uint64_t skipped =
            segment->p_offset || segment->p_filesz < sizeof(Elf64_Ehdr) ? 0 : sizeof(Elf64_Ehdr);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            checksum =
                crc32_z(checksum, file->bytes + segment->p_offset + skipped, segment->p_filesz - skipped);
    }
    return file->memo->code_checksum = checksum | UINT64_C(1) << 32;
}

bool elf_file_function_at(const struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct go_function function;
    if (go_table_find(&file->go, address, &function) && address < go_function_end(&file->go, &function)) {
        *start = function.start;
        *end = go_function_end(&file->go, &function);
        return true;
    }
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, SHT_SYMTAB, &header);
    Elf_Data *symbols = elf_getdata(section ? section : next_section(file, NULL, SHT_DYNSYM, &header), NULL);
    GElf_Sym symbol;
    if (!function_index_find(&file->memo->functions, symbols, address, &symbol))
        return false;
    *start = symbol.st_value;
    *end = symbol.st_value + symbol.st_size;
    return true;
}

bool elf_file_start_up_code_at(const struct elf_file *file, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct elf_memo *memo = file->memo;
    if (!memo->knows_start_up) {
        memo->start_up[0].start = elf_file_section(file, ".init", &memo->start_up[0].size);
        memo->start_up[1].start = elf_file_section(file, ".fini", &memo->start_up[1].size);
        memo->knows_start_up = true;
    }
    for (size_t i = 0; i < COUNT_OF(memo->start_up); i++) {
        if (address - memo->start_up[i].start < memo->start_up[i].size) {
            *start = memo->start_up[i].start;
            *end = *start + memo->start_up[i].size;
            return true;
        }
    }
    return false;
}

bool elf_file_has_dynamic_tag(const struct elf_file *file, int64_t tag)
{
    Elf_Scn *section = next_section(file, NULL, SHT_DYNAMIC, &(GElf_Shdr){0});
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == tag)
            return true;
    return false;
}

text_list elf_file_dynamic_texts(struct elf_file *file, int64_t tag)
{
    text_list texts = {0};
    GElf_Shdr header;
    Elf_Scn *section = next_section(file, NULL, SHT_DYNAMIC, &header);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
        const char *text =
            entry.d_tag == tag ? elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (text)
            vector_push(&file->arena, &texts, text);
    }
    return texts;
}

bool marker_matches(const struct marker *marker, const char *provider_glob, const char *name_glob)
{
    if (fnmatch(provider_glob, marker->provider, 0) != 0)
        return false;
    if (fnmatch(name_glob, marker->name, 0) == 0)
        return true;
    char *dashed = arena_text(NULL, marker->name, strlen(marker->name));
    for (char *pair = dashed; (pair = strstr(pair, "__"));) {
        *pair = '-';
        memmove(pair + 1, pair + 2, strlen(pair + 2) + 1);
    }
    bool matches = fnmatch(name_glob, dashed, 0) == 0;
    free(dashed);
    return matches;
}
