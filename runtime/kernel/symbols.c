/* The table of the kernel's symbols, from /proc/kallsyms. Each is taken to reach up to the next. */
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "runtime/kernel/driver.h"
#include "support/system/file.h"
#include "support/system/page.h"

enum {
    LARGEST_SYMBOL = 1 << 17
};

struct line {
    uint64_t address;
    char kind;
    const char *name, *module;
};

/* ADDRESS KIND NAME, and perhaps a tab and [MODULE]. False at the end. */
static bool take_line(char **rest, struct line *line)
{
    char *text = strsep(rest, "\n");
    if (!text || !*text)
        return false;
    *line = (struct line){.address = strtoull(text, &text, 16), .name = "", .module = "kernel"};
    if (strlen(text) < 4)
        return true;
    line->kind = text[1];
    text += 3;
    line->name = strsep(&text, "\t");
    if (text && *text == '[') {
        text++;
        line->module = strsep(&text, "]");
    }
    return true;
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* Most of the symbols of data are the compiler's or the linker's, and no script can name those. */
static bool is_wanted(const struct line *line)
{
    static const char *const BOOKKEEPING[] = {"__pfx_",     "__ksymtab",   "__kstrtab", "__crc_",
                                              "__BTF_ID",   "__UNIQUE_ID", "__SCK__",   "__tpstrtab",
                                              "__initcall", "__setup",     "__param",   NULL};
    if ((int64_t)line->address >= 0 || (*line->name == '_' && starts_with_any(line->name, BOOKKEEPING)))
        return false;
    return line->kind && (strchr("tTwW", line->kind) || !strchr(line->name, '.'));
}

static char role_of(const struct line *line)
{
    static const char *const NAMES[] = {
        "bpf_prog_",     "bpf_trampoline_", "bpf_trace_run", "__bpf_trace_",      "__traceiter_",
        "bpf_get_stack", "__bpf_get_stack", "bpf_loop",      "ftrace_trampoline", NULL};
    static const char *const MODULES[] = {"tscript_", NULL};
    return (strchr("b_f", *line->name) && starts_with_any(line->name, NAMES)) ||
                   starts_with_any(line->module, MODULES)
               ? SYMBOL_OF_TRACING
               : SYMBOL_ORDINARY;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    return a->address != b->address ? (a->address > b->address) - (a->address < b->address)
                                    : (a->name > b->name) - (a->name < b->name);
}

/* Before a gap or another module, where BPF's code may lie, a symbol ends with its page. */
static uint32_t size_of(const struct kernel_symbol *symbol, const struct kernel_symbol *next,
                        const char *names)
{
    uint64_t size = next ? next->address - symbol->address : UINT64_MAX;
    uint64_t rest_of_page = page_size() - symbol->address % page_size();
    if (size <= rest_of_page || (size <= LARGEST_SYMBOL && strcmp(strchr(names + symbol->name, 0) + 1,
                                                                  strchr(names + next->name, 0) + 1) == 0))
        return (uint32_t)size;
    return (uint32_t)rest_of_page;
}

static bool store(struct session *session, const struct buffer *table, const struct buffer *names,
                  struct problem *problem)
{
    size_t count = table->length / sizeof(struct kernel_symbol);
    if (!count)
        return problem_set(problem,
                           "the script needs the addresses in /proc/kallsyms, which are hidden; that "
                           "takes root or CAP_SYSLOG, and kernel.kptr_restrict below 2");
    size_t slots = symbol_index_size(count);
    size_t names_start = table->length + slots * sizeof(uint32_t);
    offset_t start = region_allocate(&session->region, names_start + names->length);
    if (!start)
        return problem_set(problem,
                           "the script's memory has no room for the kernel's symbols; raise --memory");
    struct kernel_symbol *symbols =
        memcpy(region_place(&session->region, start), table->bytes, table->length);
    uint32_t *index = (uint32_t *)(symbols + count);
    memcpy(index + slots, names->bytes, names->length);
    qsort(symbols, count, sizeof *symbols, compare_symbols);
    for (size_t i = 0; i < count; i++) {
        size_t slot = symbol_hash(names->bytes + symbols[i].name) % slots;
        while (index[slot])
            slot = (slot + 1) % slots;
        index[slot] = (uint32_t)i + 1;
        symbols[i].size = size_of(&symbols[i], i + 1 < count ? &symbols[i + 1] : NULL, names->bytes);
        symbols[i].name += (uint32_t)(start + names_start);
    }
    session->region.header->symbols = (uint32_t)start;
    session->region.header->symbol_count = (uint32_t)count;
    return true;
}

bool symbols_load(struct session *session, struct problem *problem)
{
    struct buffer table = {0};
    struct buffer names = {0};
    char *text = file_read_text(NULL, "/proc/kallsyms");
    struct line line;
    for (char *rest = text; take_line(&rest, &line);) {
        if (!is_wanted(&line))
            continue;
        *(char *)buffer_extend(&names, 1) = role_of(&line);
        struct kernel_symbol symbol = {.address = line.address, .name = (uint32_t)names.length};
        buffer_append(&table, &symbol, sizeof symbol);
        buffer_append(&names, line.name, strlen(line.name) + 1);
        buffer_append(&names, line.module, strlen(line.module) + 1);
    }
    bool ok = store(session, &table, &names, problem);
    free(text);
    buffer_free(&table);
    buffer_free(&names);
    return ok;
}

uint64_t symbols_find(const char *name)
{
    char *text = file_read_text(NULL, "/proc/kallsyms");
    struct line line;
    uint64_t address = 0;
    for (char *rest = text; !address && take_line(&rest, &line);)
        address = strcmp(line.name, name) == 0 ? line.address : 0;
    free(text);
    return address;
}

text_list symbols_copies(struct arena *arena, const char *name)
{
    static const char *const SUFFIXES[] = {".isra.", ".constprop.", ".llvm.", NULL};
    char *text = file_read_text(NULL, "/proc/kallsyms");
    text_list copies = {0};
    struct line line;
    for (char *rest = text; take_line(&rest, &line);)
        if (strncmp(line.name, name, strlen(name)) == 0 &&
            starts_with_any(line.name + strlen(name), SUFFIXES) && !strstr(line.name, ".cold") &&
            !strstr(line.name, ".part."))
            text_list_add(arena, &copies, arena_text(arena, line.name, strlen(line.name)));
    free(text);
    return copies;
}

const char *symbols_key(struct arena *arena, const char *module, const char *name)
{
    return arena_printf(arena, "%s:%s", module, name);
}

struct map symbols_index_functions(struct arena *arena)
{
    char *text = file_read_text(NULL, "/proc/kallsyms");
    struct map index = {0};
    struct line line;
    for (char *rest = text; take_line(&rest, &line);) {
        if (!is_wanted(&line) || !strchr("tTwW", line.kind))
            continue;
        const char *key = symbols_key(arena, line.module, line.name);
        uint64_t *known = map_get(&index, key);
        if (known)
            *known = 0;
        else
            map_put(arena, &index, key, arena_copy(arena, &line.address, sizeof line.address));
    }
    free(text);
    return index;
}
