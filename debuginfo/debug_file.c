#include "debuginfo/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "debuginfo/libraries.h"
#include "support/buffer.h"
#include "support/progress.h"
#include "support/system/file.h"

/* In libdw's syntax: relative folders are below the file's own. A file in another process's view of the file
 * system may have its debug file there too. */
static char *search_path(struct arena *arena, const char *path)
{
    const char *own = getenv("TSCRIPT_DEBUG_PATH");
    const char *root = strncmp(path, "/proc/", strlen("/proc/")) == 0 ? strstr(path, "/root/") : NULL;
    const char *theirs =
        root ? arena_printf(arena, ":%.*s/root/usr/lib/debug", (int)(root - path), path) : "";
    return arena_printf(arena, "%s%s:.debug%s:/usr/lib/debug", own && *own ? ":" : "", own ? own : "",
                        theirs);
}

static bool is_whole(Elf *elf)
{
    GElf_Ehdr header;
    size_t size = 0;
    if (!gelf_getehdr(elf, &header) || !elf_rawfile(elf, &size) || header.e_shoff > size ||
        (uint64_t)header.e_shnum * header.e_shentsize > size - header.e_shoff)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr part;
        if (!gelf_getshdr(section, &part) ||
            (part.sh_type != SHT_NOBITS && !elf_getdata(section, NULL) && part.sh_size))
            return false;
    }
    return true;
}

static void describe_go(struct debug_file *file)
{
    vector_each(symbol, &file->symbols) {
        file->has_go_registers |= strstr(symbol->name, ".abi0") != NULL;
        if (strcmp(symbol->name, GO_TEXT_START) == 0)
            file->go_text.start = symbol->address;
        else if (strcmp(symbol->name, GO_TEXT_END) == 0)
            file->go_text.end = symbol->address;
    }
}

static bool has_section(Elf *elf, const char *wanted)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && strcmp(name, wanted) == 0)
            return true;
    }
    return false;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct debug_symbol *a = left;
    const struct debug_symbol *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->is_exported != b->is_exported)
        return b->is_exported - a->is_exported;
    /* Of `malloc` and `__libc_malloc`, or `free` and `cfree`, users know the first. */
    int order = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
    if (!order)
        order = (int)strlen(a->name) - (int)strlen(b->name);
    return order ? order : strcmp(a->name, b->name);
}

static void read_symbols(struct debug_file *file)
{
    int count = dwfl_module_getsymtab(file->module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        const char *name = dwfl_module_getsym_info(file->module, i, &symbol, &address, &section, NULL, NULL);
        if (!name || !*name || section == SHN_UNDEF || section == SHN_ABS)
            continue;
        /* Go's linker marks the ends of sections with functions that are only padding. */
        int type =
            strncmp(name, "go:text", strlen("go:text")) == 0 ? STT_OBJECT : GELF_ST_TYPE(symbol.st_info);
        if (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT)
            vector_push(file->arena, &file->symbols,
                        (struct debug_symbol){
                            strchr(name, '@') ? arena_text(file->arena, name, strcspn(name, "@")) : name,
                            address, symbol.st_size, type != STT_OBJECT, type == STT_GNU_IFUNC,
                            GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
    }
    if (file->symbols.count)
        qsort(file->symbols.items, file->symbols.count, sizeof *file->symbols.items, compare_symbols);
}

/* What is here is checked by its build-id or checksum, and saves fetching the host's. libdw asks a second
 * time for the file that dwz shares, once it has the first. */
static int find_debuginfo(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
                          const char *path, const char *link, GElf_Word checksum, char **found)
{
    const struct debug_file *file = *owner;
    int descriptor = dwfl_standard_find_debuginfo(module, owner, name, base, path, link, checksum, found);
    /* libdw would leave it open for the command of -c. */
    if (descriptor >= 0)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    if (descriptor >= 0 || !file || !file->host)
        return descriptor;
    Dwarf_Addr bias;
    dwfl_module_info(module, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    size_t wanted = bias != (Dwarf_Addr)-1;
    text_list theirs = file->host->ask(file->host, file->arena, ASK_DEBUG_FILES, file->path);
    struct problem ignored;
    const char *way = wanted < theirs.count && *theirs.items[wanted]
                          ? host_file(file->host, theirs.items[wanted], &ignored)
                          : NULL;
    descriptor = way ? open(way, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0)
        *found = arena_printf(NULL, "%s", theirs.items[wanted]);
    return descriptor;
}

static struct debug_file *open_file(struct host *host, struct arena *arena, const char *path, const char *way,
                                    bool is_user, struct problem *problem)
{
    int descriptor = open(way ? way : path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        problem_describe(problem, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    char *folders = search_path(arena, path);
    Dwfl_Callbacks callbacks = {.find_debuginfo = find_debuginfo,
                                .section_address = dwfl_offline_section_address,
                                .debuginfo_path =
                                    (char **)arena_copy(arena, (void *)&folders, sizeof folders)};
    struct debug_file *file = arena_new(arena, struct debug_file);
    *file = (struct debug_file){.arena = arena,
                                .host = host,
                                .path = path,
                                .session = dwfl_begin(arena_copy(arena, &callbacks, sizeof callbacks))};
    file->module = is_user ? dwfl_report_elf(file->session, path, path, descriptor, 0, true)
                           : dwfl_report_offline(file->session, path, path, descriptor);
    if (!file->module)
        file_close(&descriptor);
    dwfl_report_end(file->session, NULL, NULL);
    GElf_Addr bias;
    if (!file->module || !is_whole(dwfl_module_getelf(file->module, &bias))) {
        problem_describe(problem, "%s is truncated or corrupt%s%s", path, file->module ? "" : ": ",
                         file->module ? "" : dwfl_errmsg(-1));
        debug_file_close(file);
        return NULL;
    }
    void **owner;
    dwfl_module_info(file->module, &owner, NULL, NULL, NULL, NULL, NULL, NULL);
    *owner = file;
    dwarf_types_init(file);
    file->types.is_user = is_user;
    Elf *elf = dwfl_module_getelf(file->module, &bias);
    GElf_Ehdr header;
    const struct arch *arch = gelf_getehdr(elf, &header) ? arch_by_elf_machine(header.e_machine) : NULL;
    file->arch = arch ? arch : arch_of_host(host);
    file->has_go = has_section(elf, ".go.buildinfo");
    file->has_debug_frame = has_section(elf, ".debug_frame") || has_section(elf, ".zdebug_frame");
    read_symbols(file);
    if (file->has_go)
        describe_go(file);
    return file;
}

struct debug_file *debug_file_open(struct arena *arena, const char *path, const char *way, bool is_user,
                                   struct problem *problem)
{
    return open_file(NULL, arena, path, way, is_user, problem);
}

struct debug_file *debug_file_open_on(struct host *host, struct arena *arena, const char *path,
                                      struct problem *problem)
{
    const char *way = host_file(host, path, problem);
    return way ? open_file(host, arena, path, way, true, problem) : NULL;
}

text_list debug_file_companions(struct arena *arena, const char *path)
{
    struct problem ignored;
    text_list paths = {0};
    struct debug_file *file = debug_file_open(arena, path, NULL, true, &ignored);
    if (!file)
        return paths;
    Dwarf *dwarf = debug_file_dwarf(file);
    const char *separate = NULL;
    const char *shared = NULL;
    const void *id;
    dwfl_module_info(file->module, NULL, NULL, NULL, NULL, NULL, NULL, &separate);
    vector_push(arena, &paths, arena_printf(arena, "%s", separate ? separate : ""));
    const char *owner = file_real_path(arena, separate ? separate : path);
    if (dwarf && owner && dwelf_dwarf_gnu_debugaltlink(dwarf, &shared, &id) > 0)
        vector_push(arena, &paths,
                    arena_printf(arena, "%.*s%s", *shared == '/' ? 0 : (int)(file_base_name(owner) - owner),
                                 owner, shared));
    debug_file_close(file);
    return paths;
}

void debug_file_close(struct debug_file *file)
{
    if (file)
        dwfl_end(file->session);
}

/* A file that lies where this one's debug file would, or NULL. */
static const char *find_candidate(struct debug_file *file, Elf *elf)
{
    struct arena *arena = file->arena;
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    const uint8_t *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, (const void **)&id);
    struct buffer digits = {0};
    for (ssize_t i = 0; i < id_size; i++)
        buffer_printf(&digits, "%02x%s", id[i], i ? "" : "/");
    const char *by_id = buffer_finish(&digits, arena);
    int length = (int)(file_base_name(file->path) - file->path);
    for (char *rest = search_path(arena, file->path), *folder; (folder = strsep(&rest, ":"));) {
        const char *path = NULL;
        if (*folder == '/')
            path = arena_printf(arena, "%s/.build-id/%s.debug", folder, by_id);
        else if (link)
            path = arena_printf(arena, "%.*s%s%s%s", length, file->path, folder, *folder ? "/" : "", link);
        if (path && strcmp(path, file->path) != 0 && access(path, F_OK) == 0)
            return path;
    }
    return NULL;
}

/* Whether it is sound, and simply has no DWARF. */
static bool has_only_symbols(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf *elf = descriptor >= 0 ? elf_begin(descriptor, ELF_C_READ_MMAP, NULL) : NULL;
    bool is_plain = elf && is_whole(elf) && has_section(elf, ".symtab") && !has_section(elf, ".debug_info");
    elf_end(elf);
    file_close(&descriptor);
    return is_plain;
}

static void explain_absence(struct debug_file *file)
{
    const char *reason = dwfl_errmsg(-1);
    GElf_Addr bias;
    Elf *elf = dwfl_module_getelf(file->module, &bias);
    const char *candidate = file->host ? NULL : find_candidate(file, elf);
    if (has_section(elf, ".debug_info"))
        file->damage = arena_printf(file->arena, "the debuginfo in %s is corrupt: %s", file->path, reason);
    else if (candidate && !has_only_symbols(candidate))
        file->damage = arena_printf(
            file->arena,
            "the debug file %s is truncated, corrupt, or for another build of %s; replace or remove it",
            candidate, file->path);
}

Dwarf *debug_file_dwarf(struct debug_file *file)
{
    if (file->dwarf_was_sought)
        return file->dwarf;
    file->dwarf_was_sought = true;
    Dwarf_Addr bias;
    progress_begin("fetching debuginfo");
    file->dwarf = dwfl_module_getdwarf(file->module, &bias);
    progress_end();
    const char *shared;
    const void *id;
    if (!file->dwarf)
        explain_absence(file);
    else if (dwelf_dwarf_gnu_debugaltlink(file->dwarf, &shared, &id) > 0 && !dwarf_getalt(file->dwarf))
        file->damage = arena_printf(file->arena, "the debuginfo of %s needs %s, which is missing or corrupt",
                                    file->path, shared);
    return file->dwarf;
}

void debug_file_note_damage(struct debug_file *file)
{
    const char *separate = NULL;
    dwfl_module_info(file->module, NULL, NULL, NULL, NULL, NULL, NULL, &separate);
    if (!file->damage)
        file->damage = arena_printf(file->arena, "the debuginfo in %s is corrupt: %s",
                                    separate ? separate : file->path, dwarf_errmsg(-1));
}

static void add_units(struct debug_file *file, Dwarf *dwarf, die_list *units)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Die top;
    Dwarf_Die split;
    uint8_t type;
    int status = 1;
    while (dwarf && (status = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &top, &split)) == 0) {
        if (!top.addr || dwarf_tag(&top) == DW_TAG_invalid)
            debug_file_note_damage(file);
        else
            vector_push(file->arena, units, type == DW_UT_skeleton && split.addr ? split : top);
    }
    if (status < 0)
        debug_file_note_damage(file);
}

die_list debug_file_units(struct debug_file *file, bool with_shared)
{
    die_list units = {0};
    add_units(file, debug_file_dwarf(file), &units);
    if (with_shared && file->dwarf)
        add_units(file, dwarf_getalt(file->dwarf), &units);
    return units;
}

const struct debug_symbol *debug_file_symbol_at(const struct debug_file *file, uint64_t address)
{
    size_t low = 0;
    for (size_t high = file->symbols.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (file->symbols.items[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < file->symbols.count && file->symbols.items[low].address == address
               ? &file->symbols.items[low]
               : NULL;
}

Dwarf_Frame *debug_file_frame(const struct debug_file *file, uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_Frame *frame = NULL;
    Dwarf_CFI *rules = dwfl_module_eh_cfi(file->module, &bias);
    if (rules && dwarf_cfi_addrframe(rules, address - bias, &frame) == 0)
        return frame;
    /* Padding between functions is no reason to read a whole debug file. */
    rules =
        !rules || file->has_debug_frame || file->dwarf ? dwfl_module_dwarf_cfi(file->module, &bias) : NULL;
    return rules && dwarf_cfi_addrframe(rules, address - bias, &frame) == 0 ? frame : NULL;
}
