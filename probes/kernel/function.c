/* The entries and returns of the kernel's functions. BTF knows those that were not inlined, and their
 * parameters. In a return probe, a parameter has the value that it had at the call. DWARF, which is large and
 * seldom installed, is read only for what BTF cannot answer. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "abi/kernel.h"
#include "lang/syntax/unparse.h"
#include "probes/kernel/code.h"
#include "probes/typed/typed.h"

struct search {
    struct probes *probes;
    const char *glob;
    const char *suffix; /* "", ".call", ".return" or ".inline" */
    binding_list *found;
    text_list names;  /* of all, for a hint */
    bool is_built_in; /* our own tapsets behave the same with and without DWARF */
};

static struct typed_site *add_site(const struct search *search, const char *text, const char *module,
                                   const char *name)
{
    enum probe_kind kind = strcmp(search->suffix, ".return") == 0 ? PROBE_RETURN : PROBE_FUNCTION;
    struct typed_site *site = (struct typed_site *)site_add(search->probes, &kernel_function_family,
                                                            sizeof *site, text, kind, search->found);
    site->site.attachment.function = (struct function_payload){.module = module, .name = name};
    site->site.name = name;
    return site;
}

static struct typed_site *add_typed_site(const struct search *search, const struct btf *btf,
                                         const char *module, uint32_t id)
{
    struct probes *probes = search->probes;
    const struct btf_type *function = btf__type_by_id(btf, id);
    const char *name = btf__name_by_offset(btf, function->name_off);
    const char *owner = *module ? arena_printf(probes->arena, "module(\"%s\")", module) : "kernel";
    struct typed_site *site =
        add_site(search, arena_printf(probes->arena, "%s.function(\"%s\")%s", owner, name, search->suffix),
                 module, name);
    site->site.attachment.function.btf_id = id;
    site->site.from_wildcard = text_is_glob(search->glob);
    site->btf = btf;
    uint32_t result = btf__type_by_id(btf, function->type)->type;
    /* A large result is returned through a hidden first argument, which would shift the others. */
    if (result && btf__resolve_size(btf, result) > 2 * (int64_t)sizeof(uint64_t))
        return site;
    if (result && site->site.attachment.kind == PROBE_RETURN)
        typed_add_variable(probes, site, "return", result, RETURN_OPERAND);
    typed_add_parameters(probes, site, function, 0, FUNCTION_ARGUMENTS);
    return site;
}

static void search_btf(struct search *search, const struct btf *btf, const char *module)
{
    bool is_wildcard = text_is_glob(search->glob);
    for (uint32_t id = kernel_btf_first_id(btf); btf && id < btf__type_cnt(btf); id++) {
        const struct btf_type *function = btf__type_by_id(btf, id);
        if (!btf_is_func(function))
            continue;
        const char *name = btf__name_by_offset(btf, function->name_off);
        vector_push(search->probes->arena, &search->names, name);
        if (fnmatch(search->glob, name, 0) == 0 &&
            (!is_wildcard || kernel_can_probe(search->probes->kernel, name, !*module)))
            add_typed_site(search, btf, module, id);
    }
}

/* A real call keeps its cheaper and better-typed site where BTF describes it. False if there is no DWARF. */
static bool search_dwarf(const struct search *search, const char *module, const char *text,
                         struct problem *problem)
{
    struct probes *probes = search->probes;
    struct code_request request = {kernel_code_open(probes, module, problem), module, "function",
                                   search->suffix, false};
    struct place_pattern pattern;
    if (!request.file || !place_pattern_parse(probes->arena, text, &pattern, problem))
        return request.file;
    enum place_filter filter = *search->suffix ? PLACES_CALLED : PLACES_ALL;
    place_list places = places_of_functions(request.file, &pattern,
                                            strcmp(search->suffix, ".inline") == 0 ? PLACES_INLINED : filter);
    request.from_wildcard = places.count > 1;
    struct problem ignored;
    const struct btf *btf =
        *module ? kernel_module_btf(probes->kernel, module, &ignored) : kernel_btf(probes->kernel, &ignored);
    for (size_t i = 0; i < places.count && !request.file->damage; i++) {
        if (text_is_glob(search->glob) && !kernel_can_probe(probes->kernel,
                                                            places.items[i].function->host->symbol
                                                                ? places.items[i].function->host->symbol->name
                                                                : "",
                                                            !*module))
            continue;
        const char *symbol = btf ? kernel_code_own_symbol(probes, request.file, &places.items[i]) : NULL;
        int32_t id = symbol ? btf__find_by_name_kind(btf, symbol, BTF_KIND_FUNC) : 0;
        if (id >= (int32_t)kernel_btf_first_id(btf))
            add_typed_site(search, btf, module, (uint32_t)id)->site.from_wildcard = request.from_wildcard;
        else
            kernel_code_add_site(probes, &request, &places.items[i], search->found);
    }
    if (request.file->damage)
        problem_describe(problem, "%s", request.file->damage);
    else
        problem_describe(
            problem, "%s has no function \"%s\"%s", *module ? module : "the kernel", text,
            filter == PLACES_CALLED
                ? " of this kind; only called ones have .call and .return, and only inlined ones .inline"
                : "");
    return true;
}

static void resolve_typed(struct search *search, const struct node *module, struct problem *problem)
{
    struct kernel *kernel = search->probes->kernel;
    if (!kernel_btf(kernel, problem))
        return;
    text_list modules = module ? kernel_modules(kernel, module->text) : (text_list){0};
    if (module && !modules.count) {
        /* The library's modules may be built into the kernel. */
        if (search->is_built_in)
            search_btf(search, kernel->btf, "");
        kernel_module_btf(kernel, module->text, problem);
        return;
    }
    if (!module)
        search_btf(search, kernel->btf, "");
    vector_each(name, &modules)
        search_btf(search, kernel_module_btf(kernel, *name, problem), *name);
    const char *suggestion =
        search->found->count ? NULL : suggest_name(search->probes->arena, search->glob, &search->names);
    problem_describe(problem, "%s has no function \"%s\"; %s", module ? module->text : "the kernel",
                     search->glob, suggestion ? suggestion : "it may be in a module.");
}

static void resolve_by_name(struct search *search, const struct node *module, struct problem *problem)
{
    resolve_typed(search, module, problem);
    if (search->found->count || search->is_built_in || text_is_glob(search->glob) ||
        (module && text_is_glob(module->text)))
        return;
    struct problem by_btf = *problem;
    struct problem by_dwarf;
    if (!search_dwarf(search, module ? module->text : "", search->glob, &by_dwarf) && search->names.count)
        problem_describe(problem, "%s If it was inlined, %s", by_btf.text, by_dwarf.text);
}

/* A symbol, or an instruction in it as SYMBOL+OFFSET. */
static void add_raw_site(const struct search *search, const char *text, const char *module,
                         struct problem *problem)
{
    const char *plus = strchr(search->glob, '+');
    char *end = NULL;
    uint64_t offset = plus ? strtoull(plus + 1, &end, 0) : 0;
    if (plus && (*end || end == plus + 1 || plus[1] == '-' || *search->suffix)) {
        problem_describe(problem,
                         "an offset is a number, as in \"vfs_read+0x10\", and takes no .call or .return");
        return;
    }
    const char *name = arena_text(search->probes->arena, search->glob, strcspn(search->glob, "+"));
    struct function_payload *function = &add_site(search, text, module, name)->site.attachment.function;
    function->is_placed = offset != 0;
    function->offset = offset;
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    if (!point_has_texts(point, shape, problem))
        return;
    const char *text = point_argument(point, "function")->text;
    const struct node *module = point_argument(point, "module");
    struct search search = {
        probes, arena_text(probes->arena, text, strcspn(text, "@")), strrchr(shape, ')') + 1, found,
        {0},    point->span.source->kind == SOURCE_BUILTIN};
    bool is_raw = strcmp(point->components.items[0].name, "kprobe") == 0;
    const char *owner = module ? module->text : "";
    bool has_copies =
        text_is_glob(search.glob) && !*search.suffix && !search.is_built_in && !text_is_glob(owner);
    if (is_raw && text_is_glob(search.glob))
        resolve_typed(&search, module, problem);
    else if (is_raw)
        add_raw_site(&search, point_text(probes->arena, point), owner, problem);
    else if (strchr(owner, '/') || strcmp(search.suffix, ".inline") == 0 ||
             (strchr(text, '@') && text_is_glob(search.glob)))
        search_dwarf(&search, owner, text, problem);
    else if (!(strchr(text, '@') || has_copies) || !search_dwarf(&search, owner, text, problem))
        resolve_by_name(&search, module, problem);
}

#define FORMS(owner) owner ".function(...)", owner ".function(...).call", owner ".function(...).return"

static const char *const SHAPES[] = {FORMS("kernel"),
                                     FORMS("module(...)"),
                                     FORMS("kprobe"),
                                     FORMS("kprobe.module(...)"),
                                     "kernel.function(...).inline",
                                     "module(...).function(...).inline",
                                     NULL};

const struct family kernel_function_family = {SHAPES, resolve, typed_read};
