#include "runtime/maps/user_images.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "abi/user_maps.h"
#include "debuginfo/code/frames.h"
#include "debuginfo/debug_file.h"
#include "debuginfo/symbol_names.h"
#include "support/system/file.h"
#include "support/system/page.h"

struct tables {
    struct debug_file *file;
    uint64_t low, entry;
    address_list starts; /* of the functions in .eh_frame, in order */
    VECTOR(struct unwind_row) rules;
    VECTOR(struct symbol_row) symbols;
    VECTOR(struct line_row) lines;
    struct buffer texts;
    struct map files; /* to their place among the texts */
};

static uint32_t add_text(struct tables *tables, const char *text)
{
    size_t place = tables->texts.length;
    buffer_append(&tables->texts, text, strlen(text) + 1);
    return (uint32_t)place;
}

/* ---- Rules ---- */

static void add_rule(struct tables *tables, uint64_t address, uint32_t rule)
{
    if (!tables->rules.count || vector_last(&tables->rules).rule != rule)
        vector_push(NULL, &tables->rules, (struct unwind_row){(uint32_t)(address - tables->low), rule});
}

static bool enters_scheduler(const char *name)
{
    return strcmp(name, "runtime.mcall") == 0 || strcmp(name, "runtime.systemstack") == 0 ||
           strcmp(name, "runtime.morestack") == 0;
}

/* Returns where the function that starts here ends, or else the same address. */
static uint64_t add_go_rules(struct tables *tables, uint64_t address)
{
    const struct go_table *table = &tables->file->go;
    struct go_function function;
    if (!go_table_find(table, address, &function) || function.start != address)
        return address;
    struct go_values frames = go_values_start(table, &function, function.frames);
    /* One that switches stacks starts the scheduler's, or is followed by its frame pointer. */
    bool is_outermost =
        function.is_outermost || (function.switches_stacks && enters_scheduler(function.name));
    while (go_values_next(&frames))
        add_rule(tables, frames.start,
                 is_outermost ? RULE_OUTERMOST
                 : function.switches_stacks && frames.value
                     ? RULE_NONE
                     : tables->file->arch->frame_rule((uint64_t)frames.value));
    return frames.end > address ? function.end : address;
}

/* The next address that may have a rule. Older linkers put a file's constants in the segment of its code. */
static uint64_t pass_gap(const struct tables *tables, uint64_t address, uint64_t end)
{
    const struct debug_file *file = tables->file;
    if (!tables->starts.count || file->has_debug_frame || file->dwarf || file->go.bytes)
        return address + 1;
    size_t low = 0;
    for (size_t high = tables->starts.count; low < high;) {
        size_t middle = (low + high) / 2;
        *(tables->starts.items[middle] <= address ? &low : &high) =
            middle + (tables->starts.items[middle] <= address);
    }
    end = low < tables->starts.count && tables->starts.items[low] < end ? tables->starts.items[low] : end;
    return address == tables->entry                         ? address + 1
           : address < tables->entry && tables->entry < end ? tables->entry
                                                            : end;
}

static void add_described_rules(struct tables *tables, uint64_t address, uint64_t end)
{
    while (address < end) {
        Dwarf_Addr next = add_go_rules(tables, address);
        if (next > address) {
            address = next;
            continue;
        }
        Dwarf_Frame *frame = debug_file_frame(tables->file, address);
        bool is_signal = false;
        uint32_t rule = frame && dwarf_frame_info(frame, NULL, &next, &is_signal) >= 0
                            ? tables->file->arch->unwind_rule(frame, is_signal)
                            : RULE_NONE;
        /* The dynamic loader has no rule for its first instruction. */
        rule = rule == RULE_NONE && address == tables->entry ? RULE_OUTERMOST : rule;
        free(frame);
        add_rule(tables, address, rule);
        address = next > address ? next : pass_gap(tables, address, end);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct known_rule *a = left;
    const struct known_rule *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* By address. */
static known_rule_list find_known_rules(const struct debug_file *file, const struct elf_file *elf)
{
    const struct arch *arch = elf->arch;
    known_rule_list known = arch->known_rules ? arch->known_rules(file->arena, elf) : (known_rule_list){0};
    const size_t fixed = known.count;
    vector_each(symbol, &file->symbols) {
        if (!arch->bare_rule || !symbol->is_function || !symbol->size ||
            go_table_find(&file->go, symbol->address, &(struct go_function){0}))
            continue;
        Dwarf_Frame *frame = debug_file_frame(file, symbol->address);
        uint64_t end = symbol->address + symbol->size;
        bool is_known = frame != NULL;
        for (size_t i = 0; i < fixed && !is_known; i++)
            is_known = known.items[i].start < end && symbol->address < known.items[i].end;
        if (!is_known && end > symbol->address)
            vector_push(
                file->arena, &known,
                (struct known_rule){symbol->address, end, arch->bare_rule(elf, symbol->address, end)});
        free(frame);
    }
    if (known.count)
        qsort(known.items, known.count, sizeof *known.items, compare_starts);
    return known;
}

static void add_rules(struct tables *tables, const struct elf_file *elf, uint64_t address, uint64_t end)
{
    known_rule_list known = find_known_rules(tables->file, elf);
    vector_each(range, &known) {
        if (range->start < address || range->end > end)
            continue;
        add_described_rules(tables, address, range->start);
        add_rule(tables, range->start, range->rule);
        address = range->end;
    }
    add_described_rules(tables, address, end);
    vector_push(NULL, &tables->rules, (struct unwind_row){(uint32_t)(end - tables->low), RULE_NONE});
}

/* ---- Symbols and lines ---- */

static void add_symbols(struct tables *tables)
{
    const struct debug_file *file = tables->file;
    vector_each(symbol, &file->symbols) {
        uint64_t distance = symbol->address - tables->low;
        if (distance > UINT32_MAX ||
            (tables->symbols.count && vector_last(&tables->symbols).distance == distance))
            continue;
        /* Assembly often gives no size. */
        if (tables->symbols.count && !vector_last(&tables->symbols).size)
            vector_last(&tables->symbols).size = (uint32_t)distance - vector_last(&tables->symbols).distance;
        if (symbol->size || symbol->is_function)
            vector_push(
                NULL, &tables->symbols,
                (struct symbol_row){(uint32_t)distance, (uint32_t)symbol->size,
                                    add_text(tables, symbol_readable_name(file->arena, symbol->name))});
    }
}

/* Injection borrows the spare bytes behind a file's code. */
static void add_padding(struct tables *tables, const struct elf_file *file)
{
    vector_each(segment, &file->segments) {
        uint64_t end = segment->p_vaddr + segment->p_memsz;
        uint64_t page_end = page_round_up(end);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && page_end > end)
            vector_push(NULL, &tables->symbols,
                        (struct symbol_row){(uint32_t)(end - tables->low), (uint32_t)(page_end - end),
                                            add_text(tables, OWN_CODE_NAME)});
    }
}

static int compare_distances(const void *left, const void *right)
{
    uint32_t a = ((const struct symbol_row *)left)->distance;
    uint32_t b = ((const struct symbol_row *)right)->distance;
    return (a > b) - (a < b);
}

static int compare_with_extent(const void *key, const void *row)
{
    uint32_t distance = *(const uint32_t *)key;
    const struct symbol_row *symbol = row;
    if (distance <= symbol->distance)
        return distance < symbol->distance ? -1 : 0;
    return distance - symbol->distance >= symbol->size;
}

/* A stripped file still says where its functions start. Each that has no symbol gets a row of size 0, which
 * names no address, but lets a profile keep one function's addresses together. */
static void add_nameless(struct tables *tables)
{
    size_t named = tables->symbols.count;
    vector_each(start, &tables->starts) {
        uint32_t distance = (uint32_t)(*start - tables->low);
        if (distance == *start - tables->low &&
            (!named || !bsearch(&distance, tables->symbols.items, named, sizeof(struct symbol_row),
                                compare_with_extent)))
            vector_push(NULL, &tables->symbols, (struct symbol_row){.distance = distance});
    }
}

static uint32_t add_file(struct tables *tables, const char *name)
{
    const uint32_t *known = map_get(&tables->files, name);
    uint32_t place = known ? *known : add_text(tables, name);
    if (!known)
        map_put(tables->file->arena, &tables->files, name,
                arena_copy(tables->file->arena, &place, sizeof place));
    return place;
}

static void add_unit_lines(struct tables *tables, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    size_t first = tables->lines.count;
    for (size_t i = 0; dwarf_getsrclines(unit, &lines, &count) == 0 && i < count; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        const char *name = dwarf_linesrc(line, NULL, NULL);
        Dwarf_Addr address = 0;
        int number = 0;
        bool is_end = false;
        dwarf_lineaddr(line, &address);
        dwarf_lineno(line, &number);
        dwarf_lineendsequence(line, &is_end);
        if (!name || address - tables->low > UINT32_MAX)
            continue;
        struct line_row row = {(uint32_t)(address - tables->low), is_end ? 0 : (uint32_t)number,
                               add_file(tables, name)};
        /* Of the rows for one address, the last describes the instruction. */
        tables->lines.count -=
            tables->lines.count > first && vector_last(&tables->lines).distance == row.distance;
        if (tables->lines.count == first || vector_last(&tables->lines).line != row.line ||
            vector_last(&tables->lines).file != row.file)
            vector_push(NULL, &tables->lines, row);
    }
}

/* One unit's end can be the next one's start, and must come before it. */
static int compare_lines(const void *left, const void *right)
{
    const struct line_row *a = left;
    const struct line_row *b = right;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

static void add_go_lines(struct tables *tables)
{
    struct go_function function;
    for (uint64_t i = 0; go_table_function(&tables->file->go, i, &function); i++) {
        struct go_lines lines = go_lines_start(&tables->file->go, &function);
        while (go_lines_next(&lines))
            vector_push(NULL, &tables->lines,
                        (struct line_row){(uint32_t)(lines.start - tables->low), (uint32_t)lines.line,
                                          add_file(tables, lines.file)});
        vector_push(NULL, &tables->lines, (struct line_row){.distance = (uint32_t)(lines.end - tables->low)});
    }
}

static void add_lines(struct tables *tables)
{
    die_list units = debug_file_units(tables->file, false);
    vector_each(unit, &units)
        if (dwarf_tag(unit) == DW_TAG_compile_unit)
            add_unit_lines(tables, unit);
    if (!units.count)
        add_go_lines(tables);
    if (tables->lines.count)
        qsort(tables->lines.items, tables->lines.count, sizeof *tables->lines.items, compare_lines);
}

/* ---- Publishing ---- */

static struct user_table append_rows(struct buffer *bytes, offset_t start, const void *rows, size_t count,
                                     size_t size)
{
    struct user_table table = {(uint32_t)(start + bytes->length), (uint32_t)count};
    if (count)
        buffer_append(bytes, rows, count * size);
    return table;
}

/* A handler may be looking, and finds no row until there is a count. */
static void show_table(struct user_table *shared, struct user_table table)
{
    STORE_RELEASE(shared->start, table.start);
    STORE_RELEASE(shared->count, table.count);
}

static bool store(const struct region *region, struct tables *tables, struct user_image *shared)
{
    struct user_image image;
    size_t rows = tables->rules.count * sizeof(struct unwind_row) +
                  tables->symbols.count * sizeof(struct symbol_row) +
                  tables->lines.count * sizeof(struct line_row);
    /* The script's own data must not be crowded out. */
    bool fits = LOAD_ACQUIRE(region->header->pool_next) + rows + tables->texts.length < region->size / 4 * 3;
    offset_t start = fits ? region_allocate(region, rows + tables->texts.length) : 0;
    if (!start)
        return false;
    uint32_t texts = (uint32_t)(start + rows);
    vector_each(symbol, &tables->symbols)
        symbol->name += texts;
    vector_each(line, &tables->lines)
        line->file += texts;
    struct buffer bytes = {0};
    image.rules =
        append_rows(&bytes, start, tables->rules.items, tables->rules.count, sizeof(struct unwind_row));
    image.symbols =
        append_rows(&bytes, start, tables->symbols.items, tables->symbols.count, sizeof(struct symbol_row));
    image.lines =
        append_rows(&bytes, start, tables->lines.items, tables->lines.count, sizeof(struct line_row));
    buffer_append(&bytes, tables->texts.bytes, tables->texts.length);
    memcpy(region_place(region, start), bytes.bytes, bytes.length);
    buffer_free(&bytes);
    show_table(&shared->rules, image.rules);
    show_table(&shared->symbols, image.symbols);
    show_table(&shared->lines, image.lines);
    return true;
}

static void free_tables(struct tables *tables)
{
    free(tables->rules.items);
    free(tables->symbols.items);
    free(tables->lines.items);
    buffer_free(&tables->texts);
}

offset_t user_image_reserve(const struct region *region, const char *path)
{
    size_t size = strlen(path) + 1;
    offset_t offset = region_allocate(region, sizeof(struct user_image) + size);
    if (!offset)
        return 0;
    struct user_image *image = region_place(region, offset);
    uint32_t text = (uint32_t)(offset + sizeof *image);
    *image = (struct user_image){
        .is_unread = true, .path = text, .base_name = text + (uint32_t)(file_base_name(path) - path)};
    memcpy(image + 1, path, size);
    return offset;
}

offset_t user_image_publish_agent(const struct region *region)
{
    offset_t offset = user_image_reserve(region, OWN_CODE_NAME);
    if (!offset)
        return 0;
    struct user_image *image = region_place(region, offset);
    struct tables tables = {0};
    uint32_t name = add_text(&tables, OWN_CODE_NAME);
    vector_push(NULL, &tables.symbols, (struct symbol_row){0, UINT32_MAX, name});
    store(region, &tables, image);
    STORE_RELEASE(image->is_unread, false);
    free_tables(&tables);
    return offset;
}

bool user_image_fill(const struct region *region, offset_t image, const struct elf_file *file,
                     const char *path, uint64_t low, uint64_t needs)
{
    struct arena arena = {0};
    struct problem ignored;
    struct tables tables = {.file = debug_file_open(&arena, path, file->path, true, &ignored), .low = low};
    GElf_Ehdr header;
    tables.entry = gelf_getehdr(file->elf, &header) ? header.e_entry : 0;
    struct user_image *shared = region_place(region, image);
    STORE_RELEASE(shared->checksum, elf_file_code_checksum(file));
    add_text(&tables, "");
    tables.starts = frame_starts(&arena, file);
    vector_each(segment, &file->segments)
        if (tables.file && needs & NEEDS_USER_STACKS && segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            add_rules(&tables, file, segment->p_vaddr, segment->p_vaddr + segment->p_filesz);
    if (tables.file && needs & NEEDS_USER_SYMBOLS) {
        add_symbols(&tables);
        add_nameless(&tables);
        add_padding(&tables, file);
    }
    if (tables.symbols.count)
        qsort(tables.symbols.items, tables.symbols.count, sizeof *tables.symbols.items, compare_distances);
    if (tables.file && needs & NEEDS_USER_LINES)
        add_lines(&tables);
    bool fits = store(region, &tables, shared);
    free_tables(&tables);
    debug_file_close(tables.file);
    arena_free(&arena);
    return fits;
}
