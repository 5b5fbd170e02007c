#include "probes/kernel/code.h"

#include <string.h>

#include "abi/kernel.h"
#include "probes/typed/location.h"
#include "support/system/file.h"

struct kernel_file {
    struct debug_file *debug;
    struct map name_counts; /* of its functions, to size_t; filled when first needed */
};

struct kernel_site {
    struct dwarf_site dwarf;
    const char *module;
};

static struct kernel_file *file_at(struct probes *probes, const char *path, struct problem *problem)
{
    struct kernel_file *file = map_get(&probes->kernel->debug_files, path);
    if (!file) {
        file = arena_new(probes->arena, struct kernel_file);
        file->debug = debug_file_open(probes->arena, path, NULL, false, problem);
        map_put(probes->arena, &probes->kernel->debug_files, path, file);
    }
    return file;
}

struct debug_file *kernel_code_open(struct probes *probes, const char *module, struct problem *problem)
{
    const char *release = probes->kernel->release;
    text_list paths = kernel_debug_paths(probes->kernel, module);
    const char *damage = NULL;
    vector_each(path, &paths) {
        struct debug_file *file = file_at(probes, *path, problem)->debug;
        if (file && debug_file_dwarf(file) && !file->damage)
            return file;
        damage = file && file->damage ? file->damage : damage;
    }
    if (damage)
        problem_describe(problem, "%s", damage);
    else if (strchr(module, '/'))
        problem_describe(problem, "%s is missing, or has no DWARF; build the module with -g", module);
    else
        problem_describe(
            problem,
            "this needs the DWARF of %s%s; install linux-image-%s-dbg (on Ubuntu -dbgsym, and on Fedora "
            "kernel-debuginfo)",
            *module ? "module " : "the kernel", module, release);
    return NULL;
}

static bool is_unique(struct probes *probes, struct debug_file *debug, const char *name)
{
    struct map *counts =
        &((struct kernel_file *)map_get(&probes->kernel->debug_files, debug->path))->name_counts;
    for (size_t i = counts->count ? debug->symbols.count : 0; i < debug->symbols.count; i++) {
        const char *other = debug->symbols.items[i].name;
        if (!map_get(counts, other))
            map_put(probes->arena, counts, other, arena_new(probes->arena, size_t));
        ++*(size_t *)map_get(counts, other);
    }
    return *(const size_t *)map_get(counts, name) == 1;
}

const char *kernel_code_own_symbol(struct probes *probes, struct debug_file *file,
                                   const struct code_place *place)
{
    const struct debug_symbol *symbol = place->function ? place->function->symbol : NULL;
    return symbol && !instance_is_inlined(place->function) && is_unique(probes, file, symbol->name)
               ? symbol->name
               : NULL;
}

/* The last symbol at or before the address. */
static const struct debug_symbol *symbol_before(const struct debug_file *file, uint64_t address)
{
    size_t low = 0;
    for (size_t high = file->symbols.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (file->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &file->symbols.items[low - 1] : NULL;
}

/* The kernel moves as a whole. A module's sections each move by themselves. */
static struct node *relocate(struct probes *probes, struct dwarf_site *dwarf, uint64_t address,
                             struct span span)
{
    struct arena *arena = probes->arena;
    const char *module = ((struct kernel_site *)dwarf)->module;
    const struct debug_symbol *symbol = symbol_before(dwarf->file, address);
    if (*module ? !symbol || address - symbol->address > symbol->size : (int64_t)address >= 0)
        return NULL;
    struct node *base = *module ? builtin_call(probes, span, "__module_symbol",
                                               node_named(arena, NODE_STRING, span, symbol->name),
                                               node_named(arena, NODE_STRING, span, module), NULL)
                                : builtin_call(probes, span, "__probe_address", NULL);
    uint64_t distance = address - (*module ? symbol->address : dwarf->place.address);
    return node_operation(arena, NODE_BINARY, OP_ADD, base, node_number(arena, span, (int64_t)distance));
}

static struct bundle_bytes build_id_of(struct arena *arena, const struct debug_file *file)
{
    const unsigned char *id;
    GElf_Addr where;
    int size = dwfl_module_build_id(file->module, &id, &where);
    return size > 0 ? (struct bundle_bytes){arena_copy(arena, id, (size_t)size), (uint64_t)size}
                    : (struct bundle_bytes){0};
}

void kernel_code_add_site(struct probes *probes, const struct code_request *request,
                          const struct code_place *place, binding_list *found)
{
    struct arena *arena = probes->arena;
    struct debug_file *file = request->file;
    /* A kprobe is placed by name, and static functions may share one. */
    const struct debug_symbol *symbol = symbol_before(file, place->address);
    while (symbol && !(symbol->is_function && is_unique(probes, file, symbol->name)))
        symbol = symbol > file->symbols.items ? symbol - 1 : NULL;
    if (!symbol)
        return;
    const char *module = *request->module ? kernel_module_name(arena, file_base_name(request->module)) : "";
    const char *text = arena_printf(
        arena, "%s.%s(\"%s@%s:%d\")%s", *module ? arena_printf(arena, "module(\"%s\")", module) : "kernel",
        request->word, place->name, place->file ? place->file : "?", place->line, request->suffix);
    bool is_return = strcmp(request->suffix, ".return") == 0;
    /* The kernel takes a return probe only at a function's first instruction. */
    uint64_t address =
        is_return && place->function->symbol ? place->function->symbol->address : place->address;
    struct kernel_site *site =
        (struct kernel_site *)site_add(probes, &kernel_statement_family, sizeof *site, text,
                                       is_return ? PROBE_RETURN : PROBE_FUNCTION, found);
    struct typed_site *typed = &site->dwarf.typed;
    typed->site.attachment.function = (struct function_payload){.module = module,
                                                                .name = symbol->name,
                                                                .is_placed = true,
                                                                .offset = address - symbol->address,
                                                                .build_id = build_id_of(arena, file)};
    typed->site.name = symbol->name;
    typed->site.is_one_of_many = true;
    typed->site.from_wildcard = request->from_wildcard;
    site->module = module;
    site->dwarf.file = file;
    site->dwarf.place = *place;
    site->dwarf.relocate = relocate;
    if (!is_return) {
        location_offer_variables(probes, &site->dwarf, false);
        return;
    }
    const struct ctype *result =
        place->function->die.addr ? dwarf_type_of(file, &place->function->die) : NULL;
    if (result && result->size > 0 && result->size <= (int64_t)sizeof(uint64_t))
        typed_offer(probes, typed,
                    (struct typed_variable){"$return", result, ROLE_RESULT, RETURN_OPERAND, NULL}, true);
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    if (!point_has_texts(point, shape, problem))
        return;
    const struct node *module = point_argument(point, "module");
    const char *text = point_argument(point, "statement")->text;
    struct code_request request = {.module = module ? module->text : "", .word = "statement", .suffix = ""};
    struct place_pattern pattern;
    if (!place_pattern_parse(probes->arena, text, &pattern, problem) ||
        !(request.file = kernel_code_open(probes, request.module, problem)))
        return;
    place_list places = pattern.lines.count ? places_of_lines(request.file, &pattern)
                                            : places_of_functions(request.file, &pattern, PLACES_ALL);
    request.from_wildcard = places.count > 1;
    problem_describe(
        problem, "%s",
        request.file->damage
            ? request.file->damage
            : arena_printf(probes->arena,
                           "no statement starts at \"%s\"; list those of a function with -l and \"NAME@*:*\"",
                           text));
    for (size_t i = 0; i < places.count && !request.file->damage; i++)
        kernel_code_add_site(probes, &request, &places.items[i], found);
}

static const char *const SHAPES[] = {"kernel.statement(...)", "module(...).statement(...)", NULL};

const struct family kernel_statement_family = {SHAPES, resolve, typed_read};
