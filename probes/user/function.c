/* process(...).function, .statement, .label and .plt. Their places are found here, in the file that the point
 * names or else in the target's program. */
#include "probes/user/code.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "debuginfo/code/exits.h"
#include "debuginfo/symbol_names.h"
#include "lang/syntax/unparse.h"
#include "probes/prologue.h"
#include "support/system/file.h"

struct search {
    struct probes *probes;
    const struct point *point;
    const char *shape;
    const char *program;
    const char *keyword;         /* "function", "statement" or "plt" */
    const struct node *argument; /* of that, or NULL */
    struct place_pattern pattern;
    struct problem *problem;
    const char *library; /* as in a struct user_request */
};

static bool has_part(const struct search *search, const char *name)
{
    vector_each(component, &search->point->components)
        if (strcmp(component->name, name) == 0)
            return true;
    return false;
}

static bool wants_callees(const struct search *search)
{
    return has_part(search, "callee") || has_part(search, "callees");
}

static const char *describe(const struct search *search, const char *path, const struct code_place *place)
{
    struct arena *arena = search->probes->arena;
    struct buffer text = {0};
    buffer_add_text(&text, "process(");
    if (has_part(search, "library")) {
        unparse_string(&text, search->program);
        buffer_add_text(&text, ").library(");
    }
    unparse_string(&text, path);
    buffer_printf(&text, ").%s(", search->keyword);
    if (search->argument && search->argument->kind == NODE_NUMBER)
        buffer_printf(&text, "0x%" PRIx64, place->address);
    else
        unparse_string(&text, place->file
                                  ? arena_printf(arena, "%s@%s:%d", place->name, place->file, place->line)
                                  : place->name);
    if (place->label) {
        buffer_add_text(&text, ").label(");
        unparse_string(&text, place->label);
    }
    buffer_printf(&text, ")%s",
                  search->argument             ? strrchr(search->shape, ')') + 1
                  : has_part(search, "return") ? ".return"
                                               : "");
    return buffer_finish(&text, arena);
}

static bool is_indirect(const struct debug_file *file, const struct code_place *place)
{
    for (const struct debug_symbol *symbol = place->function->symbol;
         symbol && symbol < file->symbols.items + file->symbols.count && symbol->address == place->address;
         symbol++)
        if (symbol->is_indirect && strcmp(symbol_readable_name(file->arena, symbol->name), place->name) == 0)
            return true;
    return false;
}

/* The symbol of an indirect function is its resolver's. It stands for every version that the resolver can
 * choose. */
static place_list follow_indirect(struct user_file *file, const place_list *places)
{
    struct arena *arena = file->debug->arena;
    place_list real = {0};
    struct map seen = {0};
    vector_each(place, places) {
        if (is_indirect(file->debug, place))
            continue;
        vector_push(arena, &real, *place);
        if (!instance_is_inlined(place->function))
            map_put(arena, &seen, arena_printf(arena, "%" PRIx64, place->address), place);
    }
    vector_each(place, places) {
        address_list choices = {0};
        if (is_indirect(file->debug, place)) {
            struct function_outline resolver = exits_outline(file->debug, file->elf, place->function);
            choices = exits_resolver_choices(arena, file->elf, &resolver);
        }
        vector_each(address, &choices) {
            const char *key = arena_printf(arena, "%" PRIx64, *address);
            if (!map_get(&seen, key))
                vector_push(arena, &real, place_of_entry(file->debug, *address, place->name));
            map_put(arena, &seen, key, place);
        }
    }
    return real;
}

static place_list find_linkage_entries(const struct search *search, const struct user_file *file)
{
    struct arena *arena = search->probes->arena;
    linkage_list entries = exits_linkage_table(arena, file->elf);
    place_list places = {0};
    vector_each(entry, &entries) {
        const char *name = symbol_readable_name(arena, entry->name);
        if (fnmatch(search->pattern.function, name, 0) == 0 ||
            fnmatch(search->pattern.function, entry->name, 0) == 0)
            vector_push(arena, &places, (struct code_place){.name = name, .address = entry->address});
    }
    return places;
}

static place_list find_address(const struct search *search, struct user_file *file)
{
    struct code_place place = place_at(file->debug, (uint64_t)search->argument->number);
    place_list places = {0};
    if (!place.function)
        return places;
    if (strcmp(search->keyword, "function") == 0)
        place.address = place.function->entry;
    struct function_outline outline = exits_outline(file->debug, file->elf, place.function);
    if (exits_is_instruction(file->elf, &outline, place.address))
        vector_push(search->probes->arena, &places, place);
    return places;
}

/* The first line from the wanted one on that has code. */
static place_list find_nearest(const struct search *search, struct user_file *file)
{
    struct place_pattern onward = search->pattern;
    onward.lines.items = &(struct line_range){onward.lines.items[0].first, INT32_MAX};
    onward.lines.count = 1;
    place_list places = places_of_lines(file->debug, &onward);
    int nearest = INT32_MAX;
    vector_each(place, &places)
        nearest = place->line < nearest ? place->line : nearest;
    size_t kept = 0;
    vector_each(place, &places)
        if (place->line == nearest)
            places.items[kept++] = *place;
    places.count = kept;
    return places;
}

static enum place_filter filter_of(const struct search *search)
{
    if (has_part(search, "exported"))
        return PLACES_EXPORTED;
    if (has_part(search, "call") || has_part(search, "return") || wants_callees(search))
        return PLACES_CALLED;
    return has_part(search, "inline") ? PLACES_INLINED : PLACES_ALL;
}

static place_list find_places(const struct search *search, struct user_file *file)
{
    const struct node *label = point_argument(search->point, "label");
    if (strcmp(search->keyword, "plt") == 0)
        return find_linkage_entries(search, file);
    if (search->argument->kind == NODE_NUMBER)
        return find_address(search, file);
    if (label)
        return places_of_labels(file->debug, &search->pattern, label->text);
    if (strcmp(search->keyword, "statement") == 0 && search->pattern.lines.count) {
        place_list places = places_of_lines(file->debug, &search->pattern);
        return places.count || !has_part(search, "nearest") ? places : find_nearest(search, file);
    }
    place_list places = places_of_functions(file->debug, &search->pattern, filter_of(search));
    return follow_indirect(file, &places);
}

static const char *quote_glob(struct arena *arena, const char *text)
{
    struct buffer quoted = {0};
    for (; *text; text++)
        buffer_printf(&quoted, strchr("*?[\\", *text) ? "\\%c" : "%c", *text);
    return buffer_finish(&quoted, arena);
}

/* A name such as `operator*` or `put(char const*)` means the function that has it, if one does. A name that
 * nothing has may leave out outer scopes, a template's arguments, or the result before a signature. */
static place_list find_by_best_reading(const struct search *search, struct user_file *file, bool *is_glob)
{
    static const char *const LOOSE[][2] = {{"*::", ""}, {"", "<*>"}, {"*::", "<*>"}, {"* ", ""}};
    struct arena *arena = search->probes->arena;
    const char *name = search->pattern.function;
    struct search reading = *search;
    reading.pattern.function = quote_glob(arena, name);
    bool may_be_exact = text_is_glob(name) && (strpbrk(name, "(<[") || strstr(name, "operator"));
    place_list places = may_be_exact ? find_places(&reading, file) : (place_list){0};
    *is_glob = !places.count && text_is_glob(name);
    places = places.count ? places : find_places(search, file);
    for (size_t i = 0; i < COUNT_OF(LOOSE) && !places.count && strpbrk(name, ":<"); i++) {
        reading.pattern.function =
            arena_printf(arena, "%s%s%s", LOOSE[i][0], quote_glob(arena, name), LOOSE[i][1]);
        places = find_places(&reading, file);
    }
    return places;
}

/* A library of the program that exports the function, or NULL. */
static const char *find_exporter(const struct search *search)
{
    text_list paths = user_file_with_libraries(search->probes, search->program);
    for (size_t i = 1; i < paths.count; i++) {
        struct problem ignored;
        struct elf_file *file = probes_open_file(search->probes, paths.items[i], &ignored);
        bool exports = file && elf_file_export(file, search->pattern.function);
        elf_file_close(file);
        if (exports)
            return paths.items[i];
    }
    return NULL;
}

static const char *advise_on_lines(const struct search *search, struct user_file *file)
{
    struct arena *arena = search->probes->arena;
    place_list next = find_nearest(search, file);
    return next.count ? arena_printf(arena, "the next line with code is %d", next.items[0].line)
                      : "list the lines that have code with -l and :*";
}

/* A point without a path is about the program that the command starts with. */
static bool stands_for_shell(const struct search *search, const struct user_file *file)
{
    return !point_argument(search->point, "process") &&
           fnmatch("?(ba|da|a|k|z)sh", file_base_name(file->debug->path), FNM_EXTMATCH) == 0;
}

static const char *advise(const struct search *search, struct user_file *file)
{
    struct arena *arena = search->probes->arena;
    struct place_pattern by_name = {.function = search->pattern.function};
    place_list any = places_of_functions(file->debug, &by_name, PLACES_ALL);
    const char *exporter = any.count || has_part(search, "library") ? NULL : find_exporter(search);
    if (exporter)
        return arena_printf(arena,
                            "its library %s has that function; name that file, or add .library(\"%s\")",
                            exporter, file_base_name(exporter));
    if (!any.count && stands_for_shell(search, file))
        return "the target is a shell, so name the program that it runs, as in process(\"./PROGRAM\")";
    text_list names = any.count ? (text_list){0} : places_function_names(file->debug);
    const char *suggestion = suggest_name(arena, by_name.function, &names);
    if (suggestion)
        return suggestion;
    if (any.count && is_indirect(file->debug, any.items) && !follow_indirect(file, &any).count)
        return "it runs in the vDSO, which cannot be probed; probe its callers with .plt";
    if (any.count && has_part(search, "return") && !instance_is_inlined(any.items[0].function) &&
        !frame_find(file->elf, any.items[0].address, &(struct frame){0}) && !any.items[0].function->die.addr)
        return "neither its symbol nor any unwinding rule says where it ends";
    if (!debug_file_dwarf(file->debug))
        return user_file_advice(search->probes, file);
    if (!any.count)
        return "list its functions with -l and function(\"*\")";
    if (search->pattern.lines.count)
        return advise_on_lines(search, file);
    if (search->pattern.file && any.items[0].file &&
        !source_file_matches(search->pattern.file, any.items[0].file))
        return arena_printf(arena, "%s is in %s", any.items[0].name, any.items[0].file);
    if (has_part(search, "label"))
        return "list its labels with -l and label(\"*\")";
    if (!places_of_functions(file->debug, &by_name, PLACES_CALLED).count)
        return "it exists only as inlined copies, which have no call and no return";
    if (wants_callees(search))
        return "it calls no such function of its own file by name; for a library's, use .plt";
    if (has_part(search, "return"))
        return "it never returns";
    return has_part(search, "inline") ? "it is not inlined anywhere" : "it is not exported";
}

static void explain_absence(const struct search *search, struct user_file *file)
{
    const char *advice = "no instruction of a function starts there";
    if (strcmp(search->keyword, "plt") == 0)
        advice = "list what it calls through its linkage table with -l and .plt";
    else if (search->argument->kind == NODE_STRING)
        advice = advise(search, file);
    problem_describe(search->problem, "%s matches nothing in %s; %s",
                     point_text(search->probes->arena, search->point), file->debug->path, advice);
}

static enum code_turn moment_of(const struct search *search)
{
    if (has_part(search, "return"))
        return TURN_EXIT;
    bool is_inside =
        has_part(search, "label") || (strcmp(search->keyword, "statement") == 0 &&
                                      (search->pattern.lines.count || search->argument->kind == NODE_NUMBER));
    return is_inside ? TURN_STATEMENT : TURN_ENTRY;
}

static bool is_described(const struct elf_file *elf, uint64_t address)
{
    struct frame frame;
    return frame_find(elf, address, &frame) &&
           !elf_file_start_up_code_at(elf, address, &frame.start, &frame.end);
}

/* A wildcard leaves out bare labels that nothing describes, such as those of the C library's start-up files.
 */
static bool is_code(const struct user_file *file, const struct code_place *place, bool from_wildcard)
{
    const GElf_Phdr *segment = elf_file_segment_at(file->elf, place->address);
    const struct instance *function = place->function;
    bool is_bare = function && !function->die.addr && function->symbol && !function->symbol->size;
    return segment && segment->p_flags & PF_X &&
           !(from_wildcard && is_bare && !is_described(file->elf, place->address));
}

static void add_callees(const struct search *search, struct user_file *file, const char *path,
                        const struct code_place *caller, user_place_list *into)
{
    struct arena *arena = search->probes->arena;
    const struct node *name = point_argument(search->point, "callee");
    user_place_list callees = user_callees_of(file, caller, name ? name->text : "*",
                                              has_part(search, "call") || has_part(search, "return"));
    const char *outer = describe(search, path, caller);
    vector_each(callee, &callees) {
        callee->point = arena_printf(arena, "%.*s.callee(%s)%s", (int)(strrchr(outer, ')') + 1 - outer),
                                     outer, prologue_quote(arena, callee->place.name),
                                     has_part(search, "return") ? ".return"
                                     : has_part(search, "call") ? ".call"
                                                                : "");
        vector_push(arena, into, *callee);
    }
}

/* False if the file cannot be used. */
static bool search_file(const struct search *search, const char *path, binding_list *found)
{
    struct probes *probes = search->probes;
    struct user_file *file = user_file_open(probes, path, search->problem);
    if (!file)
        return false;
    bool is_glob;
    place_list places = find_by_best_reading(search, file, &is_glob);
    if (file->debug->damage)
        return problem_set(search->problem, "%s", file->debug->damage);
    const char *text = point_text(probes->arena, search->point);
    struct user_request request = {file, moment_of(search), text, is_glob || strstr(text, ":*"),
                                   search->library};
    user_place_list named = {0};
    vector_each(place, &places) {
        if (!is_code(file, place, request.from_wildcard))
            continue;
        if (wants_callees(search))
            add_callees(search, file, path, place, &named);
        else
            vector_push(probes->arena, &named,
                        (struct user_place){.place = *place, .point = describe(search, path, place)});
    }
    user_code_bind(probes, &request, &named, found);
    if (!found->count)
        explain_absence(search, file);
    return true;
}

/* A process may turn out to load another file for the same library, whose version can differ too. */
static bool search_library(const struct search *search, const char *path, binding_list *found)
{
    struct search by_name = *search;
    const char *name = file_base_name(file_former_path(search->probes->arena, path));
    const char *suffix = strstr(name, ".so");
    by_name.library =
        suffix ? arena_printf(search->probes->arena, "%.*s.so*", (int)(suffix - name), name) : NULL;
    return search_file(&by_name, path, found);
}

/* Among those that the program starts with, or else one that it may open later. */
static text_list find_libraries(const struct search *search, const char *glob)
{
    struct arena *arena = search->probes->arena;
    text_list all = user_file_with_libraries(search->probes, search->program);
    text_list paths = {0};
    for (size_t i = 1; i < all.count; i++)
        if (file_has_library_name(all.items[i], glob))
            vector_push(arena, &paths, all.items[i]);
    const char *other = paths.count ? NULL : probes_find_file(search->probes, glob, search->problem);
    if (other)
        vector_push(arena, &paths, other);
    if (!paths.count)
        problem_describe(search->problem,
                         "%s has no library \"%s\"; give the path of one that it opens later",
                         search->program, glob);
    return paths;
}

static bool read_point(struct search *search)
{
    const struct point *point = search->point;
    search->keyword = has_part(search, "plt") ? "plt" : "function";
    if (has_part(search, "statement"))
        search->keyword = "statement";
    search->argument = point_argument(point, search->keyword);
    bool may_be_address = !has_part(search, "plt") && !has_part(search, "label");
    const struct node *depth = point_argument(point, "callees");
    if (depth && (depth->kind != NODE_NUMBER || depth->number != 1))
        return problem_set(
            search->problem,
            "callees goes one call deep; for more, probe the functions by a wildcard and test ucallers()");
    vector_each(component, &point->components)
        if (component->argument && component->argument != depth && component->argument->kind != NODE_STRING &&
            (component->argument != search->argument || !may_be_address))
            return problem_set(search->problem, "the argument of %s must be a string", component->name);
    const char *text = search->argument ? search->argument->text : "*";
    return place_pattern_parse(search->probes->arena, text ? text : "", &search->pattern, search->problem);
}

/* False if one of its files cannot be used. */
static bool search_program(const struct search *search, binding_list *found)
{
    const struct node *library = point_argument(search->point, "library");
    if (library) {
        text_list paths = find_libraries(search, library->text);
        vector_each(path, &paths)
            if (!search_library(search, *path, found))
                return false;
        return true;
    }
    const struct node *process = point_argument(search->point, "process");
    bool is_library = process && !strchr(process->text, '/') &&
                      strstr(file_former_path(search->probes->arena, search->program), ".so");
    if (!(is_library ? search_library : search_file)(search, search->program, found))
        return false;
    /* A point that names no file also finds a function that the program takes from a library. */
    bool looks_on = !found->count && !process && !has_part(search, "plt");
    const char *exporter = looks_on ? find_exporter(search) : NULL;
    return !exporter || search_library(search, exporter, found);
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    struct search search = {.probes = probes, .point = point, .shape = shape, .problem = problem};
    if (!read_point(&search))
        return;
    const struct node *process = point_argument(point, "process");
    const char *target = process ? NULL : user_file_target(probes);
    text_list programs =
        process ? user_file_paths(probes, process->text, problem) : (text_list){&target, target != NULL, 1};
    if (!process && !target)
        problem_describe(
            problem, "there is no program to look in; add -c COMMAND or -x PID, or write process(\"PATH\")");
    vector_each(program, &programs) {
        search.program = *program;
        if (!search_program(&search, found)) {
            found->count = 0;
            return;
        }
    }
}

#define FORMS(owner)                                                                                        \
    owner ".function(...)", owner ".function(...).call", owner ".function(...).inline",                     \
        owner ".function(...).return", owner ".function(...).exported",                                     \
        owner ".function(...).exported.return", owner ".function(...).label(...)", owner ".statement(...)", \
        owner ".statement(...).nearest", owner ".plt", owner ".plt(...)", owner ".plt.return",              \
        owner ".plt(...).return", owner ".function(...).callee(...)",                                       \
        owner ".function(...).callee(...).call", owner ".function(...).callee(...).return",                 \
        owner ".function(...).callees", owner ".function(...).callees(...)"

static const char *const SHAPES[] = {FORMS("process"), FORMS("process(...)"), FORMS("process.library(...)"),
                                     FORMS("process(...).library(...)"), NULL};

const struct family user_function_family = {SHAPES, resolve, user_code_read_variable};
