#include "debuginfo/places.h"

#include <ctype.h>
#include <dwarf.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo/symbol_names.h"
#include "support/system/file.h"

enum {
    MOST_PATCHABLE_BYTES = 32,
    DEEPEST_SCOPE = 200
};

/* ---- Patterns ---- */

static bool read_line_number(const char **text, int *number)
{
    char *end;
    long value = strtol(*text, &end, 10);
    bool ok = isdigit((unsigned char)**text) && value <= INT_MAX / 2;
    *text = end;
    *number = (int)value;
    return ok;
}

static bool read_lines(struct arena *arena, const char *text, struct place_pattern *pattern)
{
    if (strcmp(text, "*") == 0) {
        vector_push(arena, &pattern->lines, (struct line_range){0, INT_MAX});
        return true;
    }
    do {
        struct line_range range;
        if (!read_line_number(&text, &range.first))
            return false;
        range.last = range.first;
        bool has_last = *text == '-';
        text += has_last;
        if (has_last && (!read_line_number(&text, &range.last) || range.last < range.first))
            return false;
        vector_push(arena, &pattern->lines, range);
    } while (*text++ == ',');
    return !text[-1];
}

bool place_pattern_parse(struct arena *arena, const char *text, struct place_pattern *pattern,
                         struct problem *problem)
{
    const char *at = strchr(text, '@');
    *pattern = (struct place_pattern){.function = arena_text(arena, text, strcspn(text, "@"))};
    if (!at)
        return true;
    const char *lines = strrchr(at, ':');
    const char *plus = strrchr(at, '+');
    pattern->is_relative = !lines && plus && isdigit((unsigned char)plus[1]);
    if (pattern->is_relative)
        lines = plus;
    pattern->file = arena_text(arena, at + 1, lines ? (size_t)(lines - at - 1) : strlen(at + 1));
    if (!*pattern->function)
        pattern->function = "*";
    return !lines || read_lines(arena, lines + 1, pattern) ||
           problem_set(problem, "'%s' is not a line; write a number, a range such as 10-20, a list, or *",
                       lines + 1);
}

bool source_file_matches(const char *glob, const char *path)
{
    for (; path; path = strchr(path, '/') ? strchr(path, '/') + 1 : NULL)
        if (strcmp(glob, path) == 0 || fnmatch(glob, path, 0) == 0)
            return true;
    return false;
}

/* DWARF may give a path from the folder that the compiler ran in. */
static const char *whole_path(struct debug_file *file, Dwarf_Die *die, const char *path)
{
    Dwarf_Die unit;
    const char *folder = dwarf_diecu(die, &unit, NULL, NULL) ? die_text(&unit, DW_AT_comp_dir) : NULL;
    if (!path || *path == '/' || !folder || *folder != '/')
        return path;
    return arena_printf(file->arena, "%s/%s", folder, path + (strncmp(path, "./", 2) == 0 ? 2 : 0));
}

/* ---- Finding the functions ---- */

static uint64_t entry_of(Dwarf_Die *die)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    return dwarf_entrypc(die, &start) == 0 || dwarf_ranges(die, 0, &base, &start, &end) > 0 ? start : 0;
}

/* GCC can split a function into a head and a rest, and then inline the rest again. That looks like a call
 * from the very place where the function is declared. */
static bool is_rest_of_split(Dwarf_Die *die)
{
    uint64_t column = die_number(die, DW_AT_call_column);
    return column && column == die_number(die, DW_AT_decl_column) &&
           die_number(die, DW_AT_call_line) == die_number(die, DW_AT_decl_line);
}

/* GCC may leave the nops of -fpatchable-function-entry out of a function's DWARF. Its symbol then starts a
 * little earlier, and ends at the same place. */
static const struct debug_symbol *symbol_of_function(const struct debug_file *file, struct instance *function)
{
    const struct debug_symbol *symbol = debug_file_symbol_at(file, function->entry);
    Dwarf_Addr end;
    if (symbol || !function->die.addr || dwarf_highpc(&function->die, &end) != 0)
        return symbol;
    for (uint64_t room = 1; !symbol && room <= MOST_PATCHABLE_BYTES; room++)
        symbol = debug_file_symbol_at(file, function->entry - room);
    return symbol && symbol->is_function && symbol->address + symbol->size == end ? symbol : NULL;
}

static struct instance *add_instance(struct debug_file *file, const Dwarf_Die *die, uint64_t entry,
                                     struct instance *host)
{
    struct instance *instance = arena_new(file->arena, struct instance);
    *instance = (struct instance){.entry = entry, .host = host ? host : instance};
    if (die)
        instance->die = *die;
    if (host) {
        vector_push(file->arena, &host->inlines, instance);
    } else {
        instance->symbol = symbol_of_function(file, instance);
        vector_push(file->arena, &file->functions, instance);
    }
    return instance;
}

static void scan_scope(struct debug_file *file, Dwarf_Die *scope, struct instance *host, int depth)
{
    Dwarf_Die die;
    int status = depth < DEEPEST_SCOPE ? dwarf_child(scope, &die) : 1;
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_code = tag == DW_TAG_subprogram || (tag == DW_TAG_inlined_subroutine && host);
        uint64_t entry = is_code ? entry_of(&die) : 0;
        if (tag == DW_TAG_invalid) {
            status = -1;
            break;
        }
        /* The linker leaves the DIEs of the code that it discards, with an address that is in no segment. */
        if (entry && dwfl_addrmodule(file->session, entry) != file->module)
            entry = 0;
        if (tag == DW_TAG_subprogram)
            scan_scope(file, &die, entry ? add_instance(file, &die, entry, NULL) : NULL, depth + 1);
        else if (entry)
            add_instance(file, &die, entry, host);
        if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
            tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_module)
            scan_scope(file, &die, host, depth + 1);
    }
    if (status < 0)
        debug_file_note_damage(file);
}

static const char *address_key(struct arena *arena, uint64_t address, const char *name)
{
    return arena_printf(arena, "%lx %s", address, name);
}

static void scan(struct debug_file *file)
{
    if (file->is_scanned)
        return;
    file->is_scanned = true;
    die_list units = debug_file_units(file, false);
    vector_each(unit, &units)
        scan_scope(file, unit, NULL, 0);
    bool *is_described = arena_array(file->arena, bool, file->symbols.count);
    vector_each(function, &file->functions)
        if ((*function)->symbol)
            is_described[(*function)->symbol - file->symbols.items] = true;
    vector_each(symbol, &file->symbols)
        if (symbol->is_function && !is_described[symbol - file->symbols.items] &&
            !strstr(symbol->name, ".cold") && debug_file_symbol_at(file, symbol->address) == symbol)
            add_instance(file, NULL, symbol->address, NULL);
}

range_list instance_ranges(struct debug_file *file, struct instance *host)
{
    range_list ranges = {0};
    Dwarf_Addr base;
    struct code_range range;
    for (ptrdiff_t next = 0;
         host->die.addr && (next = dwarf_ranges(&host->die, next, &base, &range.start, &range.end)) > 0;)
        vector_push(file->arena, &ranges, range);
    if (ranges.count || !host->symbol)
        return ranges;
    vector_push(file->arena, &ranges, (struct code_range){host->entry, host->entry + host->symbol->size});
    if (!file->cold_parts.count) {
        map_put(file->arena, &file->cold_parts, "", NULL);
        vector_each(symbol, &file->symbols) {
            const char *suffix = strstr(symbol->name, ".cold");
            if (suffix)
                map_put(file->arena, &file->cold_parts,
                        arena_text(file->arena, symbol->name, (size_t)(suffix - symbol->name)), symbol);
        }
    }
    const struct debug_symbol *cold = map_get(&file->cold_parts, host->symbol->name);
    if (cold)
        vector_push(file->arena, &ranges, (struct code_range){cold->address, cold->address + cold->size});
    return ranges;
}

/* ---- Names ---- */

static bool name_matches(const char *glob, const char *name)
{
    return name && (strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0);
}

/* A name of C++ or Rust also answers without its templates' arguments, and without its scopes. */
static bool short_name_matches(struct arena *arena, const char *glob, const char *readable)
{
    const char *bare = strchr(readable, '<') ? symbol_without_arguments(arena, readable) : readable;
    const char *own = bare;
    for (const char *next; (next = strstr(own, "::")) && strncmp(own, "operator", strlen("operator")) != 0;)
        own = next + strlen("::");
    return name_matches(glob, bare) || name_matches(glob, own);
}

/* The symbol's readable name, if any of its forms matches. */
static const char *match_symbol(struct arena *arena, const char *glob, const char *symbol, const char *plain)
{
    const char *origin = strstr(symbol, ".part.") ? symbol : symbol_origin(arena, symbol);
    const char *readable = symbol_readable_name(arena, origin);
    bool matches =
        name_matches(glob, readable) || name_matches(glob, symbol) || name_matches(glob, plain) ||
        (readable != origin && short_name_matches(arena, glob, readable)) ||
        (readable != origin && strchr(glob, '(') && name_matches(glob, symbol_signature(arena, origin)));
    return matches ? readable : NULL;
}

/* The name by which the instance matches, or NULL. The rest of a split function is not a call of it, so that
 * has only its symbol's name. */
static const char *match_name(struct debug_file *file, struct instance *instance, const char *glob)
{
    const struct debug_symbol *symbol = instance->symbol;
    bool is_part = symbol && strstr(symbol->name, ".part.");
    const char *plain = instance->die.addr && !is_part ? die_text(&instance->die, DW_AT_name) : NULL;
    const char *linkage = plain ? die_text(&instance->die, DW_AT_linkage_name) : NULL;
    if (!linkage && symbol)
        linkage = symbol->name;
    const char *name = NULL;
    if (plain && linkage && symbol_is_mangled(linkage))
        name = match_symbol(file->arena, glob, linkage, plain);
    else if (name_matches(glob, plain) &&
             !(symbol && symbol->is_exported && name_matches(glob, symbol->name)))
        name = plain;
    for (; !name && symbol && symbol <= &vector_last(&file->symbols) && symbol->address == instance->entry;
         symbol++)
        name = match_symbol(file->arena, glob, symbol->name, NULL);
    return name;
}

/* A line belongs to its function even where it is in the rest of a split one. */
static const char *match_line_owner(struct debug_file *file, struct instance *instance, const char *glob)
{
    const char *plain = die_text(&instance->die, DW_AT_name);
    const char *name = match_name(file, instance, glob);
    return name || !name_matches(glob, plain) ? name : plain;
}

/* There are none if DWARF describes the function. */
static struct go_lines go_lines_of(const struct debug_file *file, const struct instance *instance)
{
    struct go_function function;
    bool is_known = !instance->die.addr && go_table_find(&file->go, instance->entry, &function);
    return go_lines_start(&file->go, is_known ? &function : &(struct go_function){0});
}

static struct code_place entry_place(struct debug_file *file, struct instance *instance, const char *name)
{
    struct code_place place = {.function = instance, .name = name, .address = instance->entry};
    if (instance->die.addr) {
        place.file = whole_path(file, &instance->die, die_file(&instance->die));
        place.line = (int)die_number(&instance->die, DW_AT_decl_line);
    }
    /* GCC does not say where a lambda is declared, but its first instruction has a line. */
    Dwarf_Die unit;
    if (!place.file && instance->die.addr && instance->host == instance &&
        dwarf_diecu(&instance->die, &unit, NULL, NULL)) {
        Dwarf_Line *line = dwarf_getsrc_die(&unit, instance->entry);
        if (line && dwarf_lineno(line, &place.line) == 0)
            place.file = whole_path(file, &instance->die, dwarf_linesrc(line, NULL, NULL));
    }
    struct go_lines lines = go_lines_of(file, instance);
    if (go_lines_next(&lines)) {
        place.file = lines.file;
        place.line = lines.line;
    }
    return place;
}

/* A host and then its inlined copies, from 0. NULL after the last. */
static struct instance *member_of(struct instance *host, size_t index)
{
    if (!index)
        return host;
    return index <= host->inlines.count ? host->inlines.items[index - 1] : NULL;
}

text_list places_function_names(struct debug_file *file)
{
    text_list names = {0};
    scan(file);
    vector_each(function, &file->functions) {
        const char *name = match_name(file, *function, "*");
        if (name)
            vector_push(file->arena, &names, name);
    }
    return names;
}

/* ---- Entries ---- */

static bool passes(struct instance *instance, enum place_filter filter)
{
    if (instance_is_inlined(instance))
        return (filter == PLACES_ALL || filter == PLACES_INLINED) && !is_rest_of_split(&instance->die);
    if (filter == PLACES_EXPORTED)
        return instance->symbol && instance->symbol->is_exported;
    return filter != PLACES_INLINED;
}

static bool has_line(const struct place_pattern *pattern, int line, int own_line)
{
    vector_each(range, &pattern->lines) {
        int number = pattern->is_relative ? line - own_line : line;
        if (number >= range->first && number <= range->last)
            return true;
    }
    return false;
}

static bool contains_line(const struct place_pattern *pattern, const struct code_place *entry,
                          const place_list *lines)
{
    vector_each(line, lines)
        if (line->function == entry->function)
            return true;
    return has_line(pattern, entry->line, entry->line);
}

place_list places_of_functions(struct debug_file *file, const struct place_pattern *pattern,
                               enum place_filter filter)
{
    scan(file);
    place_list lines = pattern->lines.count ? places_of_lines(file, pattern) : (place_list){0};
    place_list places = {0};
    struct map seen = {0};
    vector_each(host, &file->functions) {
        struct instance *instance;
        for (size_t i = 0; (instance = member_of(*host, i)); i++) {
            const char *name =
                passes(instance, filter) ? match_name(file, instance, pattern->function) : NULL;
            if (!name)
                continue;
            struct code_place place = entry_place(file, instance, name);
            const char *key = address_key(file->arena, place.address, i ? name : "");
            if ((pattern->file && !source_file_matches(pattern->file, place.file)) ||
                (pattern->lines.count && !contains_line(pattern, &place, &lines)) || map_get(&seen, key))
                continue;
            map_put(file->arena, &seen, key, instance);
            vector_push(file->arena, &places, place);
        }
    }
    return places;
}

/* ---- Lines ---- */

struct row {
    uint64_t address;
    const char *file;
    int line, column;
};

/* Optimised code can start a line at an address that belongs to a copy inlined there. The line's own function
 * is the last to be declared before it. */
static struct instance *owner_of(struct instance *host, const struct row *row)
{
    struct instance *best = NULL;
    struct instance *innermost = host;
    bool shares_file = false;
    uint64_t best_line = 0;
    struct instance *instance;
    for (size_t i = 0; (instance = member_of(host, i)); i++) {
        if (i && instance->entry != row->address && dwarf_haspc(&instance->die, row->address) != 1)
            continue;
        const char *path = die_file(&instance->die);
        uint64_t line = die_number(&instance->die, DW_AT_decl_line);
        innermost = instance;
        if (!path || strcmp(file_base_name(path), file_base_name(row->file)) != 0)
            continue;
        shares_file = true;
        if (line <= (uint64_t)row->line && line >= best_line) {
            best = instance;
            best_line = line;
        }
    }
    return shares_file ? best : innermost;
}

struct line_search {
    struct debug_file *file;
    const struct place_pattern *pattern;
    Dwarf_Die unit;
    VECTOR(struct row) rows; /* of the unit, where they start a statement in a file that matches */
    bool marks_copies;       /* each row is a statement's very start, so two alike are two copies of it */
    place_list places;
};

static void read_rows(struct line_search *search)
{
    Dwarf_Lines *lines;
    size_t count;
    search->rows.count = 0;
    search->marks_copies = false;
    if (dwarf_getsrclines(&search->unit, &lines, &count) != 0) {
        if (dwarf_hasattr(&search->unit, DW_AT_stmt_list))
            debug_file_note_damage(search->file);
        return;
    }
    const char *producer = die_text(&search->unit, DW_AT_producer);
    const char *last_name = NULL;
    const char *path = NULL;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        const char *name = dwarf_linesrc(line, NULL, NULL);
        if (name != last_name) {
            path = whole_path(search->file, &search->unit, last_name = name);
            path = !search->pattern->file || source_file_matches(search->pattern->file, path) ? path : NULL;
        }
        struct row row = {.file = path};
        bool is_statement = false;
        bool is_end = false;
        dwarf_linebeginstatement(line, &is_statement);
        dwarf_lineendsequence(line, &is_end);
        dwarf_lineaddr(line, &row.address);
        dwarf_lineno(line, &row.line);
        dwarf_linecol(line, &row.column);
        search->marks_copies |= !is_statement && producer && strncmp(producer, "GNU", strlen("GNU")) == 0;
        if (path && is_statement && !is_end && row.line)
            vector_push(search->file->arena, &search->rows, row);
    }
}

struct candidate {
    struct code_place place;
    int column;
    struct candidate *best, *first; /* of those for one line of one instance; the first knows the best */
};

/* Cold parts lie before their function, and come last. */
static bool is_earlier(const struct line_search *search, const struct candidate *a, const struct candidate *b)
{
    uint64_t entry = a->place.function->host->entry;
    if (search->marks_copies && a->column != b->column)
        return a->column < b->column;
    return a->place.address - entry < b->place.address - entry;
}

bool ranges_contain(const range_list *ranges, uint64_t address)
{
    vector_each(range, ranges)
        if (code_range_has(*range, address))
            return true;
    return false;
}

static void search_host(struct line_search *search, struct instance *host)
{
    struct arena *arena = search->file->arena;
    range_list ranges = instance_ranges(search->file, host);
    VECTOR(struct candidate *) candidates = {0};
    struct map firsts = {0};
    const struct row *last = NULL;
    const struct instance *last_owner = NULL;
    vector_each(row, &search->rows) {
        bool may_match = search->pattern->is_relative || has_line(search->pattern, row->line, 0);
        struct instance *owner =
            may_match && ranges_contain(&ranges, row->address) ? owner_of(host, row) : NULL;
        const char *name = owner ? match_line_owner(search->file, owner, search->pattern->function) : NULL;
        if (!name || !has_line(search->pattern, row->line, (int)die_number(&owner->die, DW_AT_decl_line)))
            continue;
        /* A macro can make several statements of one line, which are no copies of each other. */
        bool continues = last && last + 1 == row && last->line == row->line && last_owner == owner;
        last = row;
        last_owner = owner;
        if (continues)
            continue;
        struct candidate *candidate = arena_new(arena, struct candidate);
        const char *key = arena_printf(arena, "%p %d %s", (void *)owner, row->line, row->file);
        struct candidate *first = map_get(&firsts, key);
        *candidate = (struct candidate){
            {owner, name, row->address, row->file, row->line, NULL}, row->column, NULL, first};
        if (!first)
            map_put(arena, &firsts, key, first = candidate->first = candidate);
        if (!first->best || is_earlier(search, candidate, first->best))
            first->best = candidate;
        vector_push(arena, &candidates, candidate);
    }
    struct map seen = {0};
    vector_each(item, &candidates) {
        const struct candidate *best = (*item)->first->best;
        const char *key = arena_printf(arena, "%p %lx", (const void *)best, (*item)->place.address);
        if ((*item != best && !(search->marks_copies && (*item)->column == best->column)) ||
            map_get(&seen, key))
            continue;
        map_put(arena, &seen, key, *item);
        vector_push(arena, &search->places, (*item)->place);
    }
}

/* Go's own table does not say where a statement starts, so a line is taken at its first instruction. */
static void search_go_function(struct line_search *search, struct instance *function)
{
    struct arena *arena = search->file->arena;
    const char *name = match_name(search->file, function, search->pattern->function);
    struct map seen = {0};
    int own_line = 0;
    for (struct go_lines lines = go_lines_of(search->file, function); name && go_lines_next(&lines);) {
        own_line = own_line ? own_line : lines.line;
        if (!has_line(search->pattern, lines.line, own_line) ||
            (search->pattern->file && !source_file_matches(search->pattern->file, lines.file)))
            continue;
        const char *key = address_key(arena, (uint64_t)lines.line, lines.file);
        if (!map_get(&seen, key))
            vector_push(arena, &search->places,
                        (struct code_place){function, name, lines.start, lines.file, lines.line, NULL});
        map_put(arena, &seen, key, function);
    }
}

place_list places_of_lines(struct debug_file *file, const struct place_pattern *pattern)
{
    struct line_search search = {.file = file, .pattern = pattern};
    scan(file);
    vector_each(host, &file->functions) {
        bool is_wanted = false;
        struct instance *instance;
        for (size_t i = 0; (*host)->die.addr && !is_wanted && (instance = member_of(*host, i)); i++)
            is_wanted = match_line_owner(file, instance, pattern->function);
        if (is_wanted && (*host)->die.cu != search.unit.cu &&
            dwarf_diecu(&(*host)->die, &search.unit, NULL, NULL))
            read_rows(&search);
        if (is_wanted)
            search_host(&search, *host);
        else if (file->go.bytes && !(*host)->die.addr)
            search_go_function(&search, *host);
    }
    return search.places;
}

/* ---- Labels and addresses ---- */

static void add_labels(struct debug_file *file, Dwarf_Die *scope, const char *glob, struct code_place place,
                       place_list *places, int depth)
{
    die_each_child(die, scope) {
        if (dwarf_tag(die) == DW_TAG_lexical_block && depth < DEEPEST_SCOPE)
            add_labels(file, die, glob, place, places, depth + 1);
        place.label = dwarf_tag(die) == DW_TAG_label ? die_text(die, DW_AT_name) : NULL;
        if (name_matches(glob, place.label) && dwarf_lowpc(die, &place.address) == 0)
            vector_push(file->arena, places, place);
    }
}

place_list places_of_labels(struct debug_file *file, const struct place_pattern *pattern, const char *glob)
{
    place_list entries = places_of_functions(file, pattern, PLACES_ALL);
    place_list places = {0};
    vector_each(entry, &entries)
        if (entry->function->die.addr)
            add_labels(file, &entry->function->die, glob, *entry, &places, 0);
    return places;
}

struct code_place place_at(struct debug_file *file, uint64_t address)
{
    scan(file);
    vector_each(host, &file->functions) {
        range_list ranges = instance_ranges(file, *host);
        if ((*host)->entry != address && !ranges_contain(&ranges, address))
            continue;
        const char *name = match_name(file, *host, "*");
        struct code_place place = entry_place(file, *host, name ? name : "");
        place.address = address;
        return place;
    }
    return (struct code_place){0};
}

struct code_place place_of_entry(struct debug_file *file, uint64_t address, const char *name)
{
    scan(file);
    vector_each(host, &file->functions)
        if ((*host)->entry == address)
            return entry_place(file, *host, name);
    return entry_place(file, add_instance(file, NULL, address, NULL), name);
}

/* The names of Go's functions have a package in them. Since registers pass arguments, the functions that
 * still take them on the stack have a suffix, where both kinds of that name exist. */
enum convention instance_convention(const struct debug_file *file, struct instance *host)
{
    const char *name = host->symbol ? host->symbol->name : "";
    if (!file->has_go || (host->die.addr ? die_language(&host->die) != DW_LANG_Go
                                         : !code_range_has(file->go_text, host->entry)))
        return CONVENTION_C;
    return file->has_go_registers && !strstr(name, ".abi0") ? CONVENTION_GO : CONVENTION_GO_STACK;
}
