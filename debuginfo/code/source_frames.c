#include "debuginfo/code/source_frames.h"

#include <dwarf.h>
#include <stdlib.h>

#include "debuginfo/symbol_names.h"

enum {
    DEEPEST = 200
};

typedef VECTOR(struct stretch) stretch_list;

/* One range of a unit's code, or of a function's. */
struct stretch {
    struct code_range range;
    Dwarf_Die die;
    stretch_list *functions; /* of a unit, once an address in it has been asked for */
};

struct source_index {
    struct debug_file *file;
    stretch_list units;
};

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct stretch *)left)->range.start;
    uint64_t b = ((const struct stretch *)right)->range.start;
    return (a > b) - (a < b);
}

static void sort(stretch_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_starts);
}

static int compare_with_range(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    struct code_range range = ((const struct stretch *)item)->range;
    return (address >= range.end) - (address < range.start);
}

static struct stretch *find(const stretch_list *list, uint64_t address)
{
    return list->count ? bsearch(&address, list->items, list->count, sizeof *list->items, compare_with_range)
                       : NULL;
}

/* The linker moves what it has dropped to the very start. */
static void add_ranges(struct arena *arena, stretch_list *list, Dwarf_Die *die, stretch_list *functions)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            vector_push(arena, list, (struct stretch){{start, end}, *die, functions});
}

static void add_functions(struct arena *arena, stretch_list *list, Dwarf_Die *scope, int depth)
{
    die_each_child(child, scope) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_subprogram)
            add_ranges(arena, list, child, NULL);
        /* GCC puts a lambda's code inside its class, and that inside its function. */
        if (depth < DEEPEST && tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            add_functions(arena, list, child, depth + 1);
    }
}

struct source_index *source_index_of(struct debug_file *file)
{
    Dwarf *dwarf = debug_file_dwarf(file);
    if (!dwarf)
        return NULL;
    struct source_index *index = arena_new(file->arena, struct source_index);
    index->file = file;
    Dwarf_Die top;
    Dwarf_Die split;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(dwarf, unit, &unit, NULL, &type, &top, &split) == 0 && top.addr;) {
        /* A split unit leaves its ranges to its skeleton. */
        size_t first = index->units.count;
        add_ranges(file->arena, &index->units, &top, arena_new(file->arena, stretch_list));
        for (size_t i = first; type == DW_UT_skeleton && split.addr && i < index->units.count; i++)
            index->units.items[i].die = split;
    }
    sort(&index->units);
    return index;
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    die_each_child(child, scope) {
        int tag = dwarf_tag(child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(child, address) > 0) {
            *scope = *child;
            return true;
        }
    }
    return false;
}

static const char *file_of_call(Dwarf_Die *unit, Dwarf_Die *call)
{
    Dwarf_Files *files;
    size_t count;
    uint64_t number = die_number(call, DW_AT_call_file);
    return dwarf_getsrcfiles(unit, &files, &count) == 0 && number < count
               ? dwarf_filesrc(files, number, NULL, NULL)
               : NULL;
}

static const char *name_of_call(struct arena *arena, Dwarf_Die *call)
{
    const char *symbol = die_text(call, DW_AT_linkage_name);
    const char *name = symbol && symbol_is_mangled(symbol) ? symbol_readable_name(arena, symbol)
                                                           : die_text(call, DW_AT_name);
    return name ? name : symbol;
}

source_frame_list source_frames_at(struct source_index *index, struct arena *arena, uint64_t address)
{
    source_frame_list frames = {0};
    struct stretch *unit = find(&index->units, address);
    if (!unit)
        return frames;
    if (!unit->functions->count) {
        add_functions(index->file->arena, unit->functions, &unit->die, 0);
        sort(unit->functions);
    }
    const struct stretch *function = find(unit->functions, address);
    Dwarf_Die scope = function ? function->die : unit->die;
    const char *name = NULL;
    for (int depth = 0; function && depth < DEEPEST && enter_scope(&scope, address); depth++) {
        const char *callee =
            dwarf_tag(&scope) == DW_TAG_inlined_subroutine ? name_of_call(arena, &scope) : NULL;
        if (!callee)
            continue;
        vector_push(arena, &frames,
                    (struct source_frame){name, file_of_call(&unit->die, &scope),
                                          (int)die_number(&scope, DW_AT_call_line)});
        name = callee;
    }
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    struct source_frame innermost = {name, line ? dwarf_linesrc(line, NULL, NULL) : NULL, 0};
    dwarf_lineno(line, &innermost.line);
    vector_push(arena, &frames, innermost);
    return frames;
}
