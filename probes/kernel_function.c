/* The entries and returns of the kernel's functions. BTF knows those that were not inlined, and their
 * parameters. In a return probe, a parameter has the value that it had at the call. */
#include <fnmatch.h>
#include <string.h>

#include "bundle/kernel_abi.h"
#include "lang/unparse.h"
#include "probes/typed.h"

struct search {
    struct probes *probes;
    const char *glob;
    const char *suffix; /* "", ".call" or ".return" */
    binding_list *found;
    text_list names; /* of all, for a hint */
};

static struct typed_site *add_site(const struct search *search, const char *text, const char *module,
                                   const char *name)
{
    enum probe_kind kind = strcmp(search->suffix, ".return") == 0 ? PROBE_RETURN : PROBE_FUNCTION;
    struct typed_site *site = (struct typed_site *)site_add(search->probes, &kernel_function_family,
                                                            sizeof *site, text, kind, search->found);
    site->site.attachment.file = module;
    site->site.attachment.name = name;
    return site;
}

static void search_btf(struct search *search, const struct btf *btf, const char *module)
{
    struct probes *probes = search->probes;
    const struct btf *base = btf ? btf__base_btf(btf) : NULL;
    for (uint32_t id = base ? btf__type_cnt(base) : 1; btf && id < btf__type_cnt(btf); id++) {
        const struct btf_type *function = btf__type_by_id(btf, id);
        if (!btf_is_func(function))
            continue;
        const char *name = btf__name_by_offset(btf, function->name_off);
        vector_push(probes->arena, &search->names, name);
        if (fnmatch(search->glob, name, 0) != 0)
            continue;
        const char *owner = *module ? arena_printf(probes->arena, "module(\"%s\")", module) : "kernel";
        struct typed_site *site = add_site(
            search, arena_printf(probes->arena, "%s.function(\"%s\")%s", owner, name, search->suffix), module,
            name);
        site->site.attachment.number = id;
        site->site.from_wildcard = strpbrk(search->glob, "*?[");
        site->btf = btf;
        uint32_t result = btf__type_by_id(btf, function->type)->type;
        /* A large result is returned through a hidden first argument, which would shift the others. */
        if (result && btf__resolve_size(btf, result) > 2 * (int64_t)sizeof(uint64_t))
            continue;
        if (result && site->site.attachment.kind == PROBE_RETURN)
            typed_add_variable(probes, site, "return", result, RETURN_OPERAND);
        typed_add_parameters(probes, site, function, 0, FUNCTION_ARGUMENTS);
    }
}

static void resolve_typed(struct search *search, const struct node *module, struct problem *problem)
{
    struct kernel *kernel = search->probes->kernel;
    if (!kernel_btf(kernel, problem))
        return;
    text_list modules = module ? kernel_modules(kernel, module->text) : (text_list){0};
    if (module && !modules.count) {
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
                     search->glob, suggestion ? suggestion : "it may have been inlined, or be in a module");
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    if (!point_has_texts(point, shape, problem))
        return;
    const char *text = point_argument(point, "function")->text;
    const struct node *module = point_argument(point, "module");
    struct search search = {
        probes, arena_text(probes->arena, text, strcspn(text, "@")), strrchr(shape, ')') + 1, found, {0}};
    bool is_raw = strcmp(point->components.items[0].name, "kprobe") == 0;
    if (strpbrk(search.glob, "*?[") && (is_raw || strchr(text, '@')))
        problem_describe(problem, "%s",
                         is_raw ? "kprobe.function takes one whole name; kernel.function takes wildcards"
                                : "BTF does not say which file a function is in; match by name alone");
    else if (is_raw)
        add_site(&search, point_text(probes->arena, point), module ? module->text : "", search.glob);
    else
        resolve_typed(&search, module, problem);
}

#define FORMS(owner) owner ".function(...)", owner ".function(...).call", owner ".function(...).return"

static const char *const SHAPES[] = {FORMS("kernel"), FORMS("module(...)"), FORMS("kprobe"),
                                     FORMS("kprobe.module(...)"), NULL};

const struct family kernel_function_family = {SHAPES, resolve, typed_read};
