/* The table behind symname(), from /proc/kallsyms. A function is taken to reach up to the next symbol. */
#include <stdlib.h>
#include <string.h>

#include "bundle/kernel_abi.h"
#include "runtime/kernel/driver.h"
#include "support/file.h"

enum {
    LARGEST_FUNCTION = 1 << 17
};

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    return a->address != b->address ? (a->address > b->address) - (a->address < b->address)
                                    : (a->name > b->name) - (a->name < b->name);
}

static bool store(struct session *session, const struct buffer *table, const struct buffer *names,
                  struct problem *problem)
{
    size_t count = table->length / sizeof(struct kernel_symbol);
    if (!count)
        return problem_set(
            problem,
            "symname() needs the addresses in /proc/kallsyms, which are hidden; check kernel.kptr_restrict");
    offset_t start = region_allocate(&session->region, table->length + names->length);
    if (!start)
        return problem_set(problem,
                           "the script's memory has no room for the kernel's symbols; raise --memory");
    struct kernel_symbol *symbols =
        memcpy(region_place(&session->region, start), table->bytes, table->length);
    memcpy(symbols + count, names->bytes, names->length);
    qsort(symbols, count, sizeof *symbols, compare_symbols);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = i + 1 < count ? symbols[i + 1].address - symbols[i].address : LARGEST_FUNCTION;
        symbols[i].size = (uint32_t)(size < LARGEST_FUNCTION ? size : LARGEST_FUNCTION);
        symbols[i].name += (uint32_t)(start + table->length);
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
    /* ADDRESS KIND NAME, and perhaps a tab and [MODULE] */
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct kernel_symbol symbol = {.address = strtoull(line, &line, 16), .name = (uint32_t)names.length};
        if (!symbol.address || strlen(line) < 4 || !strchr("tTwW", line[1]))
            continue;
        buffer_append(&table, &symbol, sizeof symbol);
        buffer_append(&names, line + 3, strcspn(line + 3, "\t"));
        buffer_extend(&names, 1);
    }
    bool ok = store(session, &table, &names, problem);
    free(text);
    buffer_free(&table);
    buffer_free(&names);
    return ok;
}
