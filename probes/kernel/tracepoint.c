/* kernel.trace("NAME") and kernel.trace("SYSTEM:NAME").
 *
 * For each tracepoint the kernel has a function __traceiter_NAME, whose BTF gives the arguments their names.
 */
#include <fnmatch.h>
#include <string.h>

#include "probes/typed/typed.h"

static const char PREFIX[] = "__traceiter_";

struct search {
    struct probes *probes;
    const char *system, *name; /* globs; `system` may be NULL */
    binding_list *found;
    text_list names; /* of all, for a hint */
    bool lacks_systems;
};

static void add_tracepoint(struct search *search, const struct btf *btf, const struct btf_type *function,
                           const char *name)
{
    struct probes *probes = search->probes;
    const char *system =
        search->system || probes->is_listing ? kernel_tracepoint_system(probes->kernel, name) : NULL;
    if (search->system && strcmp(search->system, "*") != 0) {
        /* Names are unique, so a whole one needs no system. */
        search->lacks_systems = !probes->kernel->systems.count && text_is_glob(search->name);
        if (search->lacks_systems ||
            (probes->kernel->systems.count && (!system || fnmatch(search->system, system, 0) != 0)))
            return;
    }
    const char *text = arena_printf(probes->arena, "kernel.trace(\"%s%s%s\")", system ? system : "",
                                    system ? ":" : "", name);
    struct typed_site *site = (struct typed_site *)site_add(probes, &tracepoint_family, sizeof *site, text,
                                                            PROBE_TRACEPOINT, search->found);
    site->site.name = site->site.attachment.tracepoint = name;
    site->site.from_wildcard = text_is_glob(search->name);
    site->btf = btf;
    typed_add_parameters(probes, site, function, 1, MAX_OPERANDS);
}

static void search_btf(struct search *search, const struct btf *btf)
{
    for (uint32_t id = kernel_btf_first_id(btf); btf && id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_func(type) ? btf__name_by_offset(btf, type->name_off) : "";
        if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        name += strlen(PREFIX);
        vector_push(search->probes->arena, &search->names, name);
        if (fnmatch(search->name, name, 0) == 0)
            add_tracepoint(search, btf, type, name);
    }
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    struct kernel *kernel = probes->kernel;
    if (!point_has_texts(point, shape, problem) || !kernel_btf(kernel, problem))
        return;
    const char *text = point_argument(point, "trace")->text;
    const char *colon = strchr(text, ':');
    struct search search = {.probes = probes, .name = colon ? colon + 1 : text, .found = found};
    search.system = colon ? arena_text(probes->arena, text, (size_t)(colon - text)) : NULL;
    const struct node *module = point_argument(point, "module");
    if (!module)
        search_btf(&search, kernel->btf);
    if (module || (kernel->is_running && (!found->count || text_is_glob(text)))) {
        text_list modules = kernel_modules(kernel, module ? module->text : "*");
        vector_each(name, &modules)
            search_btf(&search, kernel_module_btf(kernel, *name, problem));
    }

    const char *suggestion = found->count ? NULL : suggest_name(probes->arena, search.name, &search.names);
    if (search.lacks_systems)
        problem_describe(
            problem,
            "a wildcard within a system needs the running kernel's tracefs, which cannot be read; match by "
            "name instead, as in kernel.trace(\"%s_*\")",
            search.system);
    else
        problem_describe(problem, "kernel %s has no tracepoint \"%s\"; %s", kernel->release, text,
                         suggestion ? suggestion : "list them with -l 'kernel.trace(\"*\")'");
}

static const char *const SHAPES[] = {"kernel.trace(...)", "module(...).trace(...)", NULL};

const struct family tracepoint_family = {SHAPES, resolve, typed_read};
