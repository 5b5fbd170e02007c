/* kernel.trace("NAME") and kernel.trace("SYSTEM:NAME").
 *
 * For each tracepoint the kernel has a function __traceiter_NAME, whose BTF gives the arguments their names.
 *
 * Its fields are in the record that it makes for perf, which only another kind of hook gets. That hook is
 * attached first, so it always runs just before the handler, and passes the fields on as a function's entry
 * does for @entry.
 */
#include <fnmatch.h>
#include <string.h>

#include "debuginfo/trace_format.h"
#include "probes/typed/typed.h"

static const char PREFIX[] = "__traceiter_";

struct search {
    struct probes *probes;
    const char *system, *name; /* globs; `system` may be NULL */
    binding_list *found;
    text_list names; /* of all, for a hint */
    bool lacks_systems;
};

struct tracepoint_site {
    struct typed_site typed;
    trace_field_list fields;
    bool fields_are_read;
};

static const trace_field_list *fields_of(struct probes *probes, struct site *site)
{
    struct tracepoint_site *own = (struct tracepoint_site *)site;
    if (!own->fields_are_read)
        own->fields = trace_format_fields(
            probes->arena, kernel_tracepoint_format(probes->kernel, site->attachment.tracepoint));
    own->fields_are_read = true;
    return &own->fields;
}

static void pair(struct probes *probes, struct site *site, struct span span, struct pairing *pairing)
{
    struct tracepoint_site *record = arena_copy(probes->arena, site, sizeof *record);
    record->typed.site.attachment.kind = PROBE_TRACE_RECORD;
    record->typed.site.pair = NULL;
    pair_by_thread(probes, &record->typed.site, true, span, pairing);
    pairing->is_certain = true;
}

static struct node *fetch_field(struct probes *probes, const struct trace_field *field, struct span span)
{
    struct arena *arena = probes->arena;
    static const char *const READERS[] = {[TRACE_NUMBER] = "__field_number",
                                          [TRACE_POINTER] = "__field_number",
                                          [TRACE_TEXT] = "__field_text",
                                          [TRACE_TEXT_BY_OFFSET] = "__field_text_by_offset",
                                          [TRACE_TEXT_BY_DISTANCE] = "__field_text_by_distance"};
    return builtin_call(probes, span, READERS[field->form], node_number(arena, span, (int64_t)field->offset),
                        node_number(arena, span,
                                    field->is_signed && field->form == TRACE_NUMBER ? -(int64_t)field->size
                                                                                    : (int64_t)field->size),
                        NULL);
}

static void list_fields(struct probes *probes, struct site *site)
{
    vector_each(field, fields_of(probes, site)) {
        const char *name = arena_printf(probes->arena, "$%s", field->name);
        if (!probe_variables_have(&site->variables, name))
            vector_push(
                probes->arena, &site->variables,
                (struct probe_variable){name, field->form >= TRACE_TEXT ? TYPE_STRING : TYPE_LONG, NULL});
    }
}

/* An argument hides a field of its name. The library's tapsets use only arguments, which need no tracefs. */
static struct node *read_variable(struct probes *probes, struct site *site, struct node *expression,
                                  struct problem *problem)
{
    bool is_argument = expression->kind != NODE_CONTEXT || expression->text[1] == '$' ||
                       expression->span.source->kind == SOURCE_BUILTIN;
    vector_each(variable, &((struct typed_site *)site)->variables)
        is_argument = is_argument || strcmp(variable->name, expression->text) == 0;
    for (size_t i = 0; !is_argument && i < fields_of(probes, site)->count; i++) {
        const struct trace_field *field = &fields_of(probes, site)->items[i];
        if (strcmp(field->name, expression->text + 1) != 0)
            continue;
        if (site->attachment.kind == PROBE_TRACE_RECORD)
            return fetch_field(probes, field, expression->span);
        site->pair = pair;
        return node_add(probes->arena, node_named(probes->arena, NODE_AT, expression->span, "@entry"),
                        node_copy(probes->arena, expression));
    }
    if (!is_argument && !strchr(expression->text + 1, '$')) {
        list_fields(probes, site);
        problem_describe(problem, "no variable '%s' in probe %s, which has %s%s", expression->text,
                         site->binding.text, probe_variables_text(probes->arena, &site->variables, "none"),
                         fields_of(probes, site)->count
                             ? ""
                             : "; its record's fields are known only to root, on the kernel itself");
    }
    return typed_read(probes, site, expression, problem);
}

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
    struct typed_site *site = (struct typed_site *)site_add(
        probes, &tracepoint_family, sizeof(struct tracepoint_site), text, PROBE_TRACEPOINT, search->found);
    site->site.name = site->site.attachment.tracepoint = name;
    site->site.from_wildcard = text_is_glob(search->name);
    site->btf = btf;
    typed_add_parameters(probes, site, function, 1, MAX_OPERANDS);
    if (probes->is_listing)
        list_fields(probes, &site->site);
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
    const char *text = vector_last(&point->components).argument->text;
    const char *colon = strchr(text, ':');
    struct search search = {.probes = probes, .name = colon ? colon + 1 : text, .found = found};
    search.system = colon ? arena_text(probes->arena, text, (size_t)(colon - text)) : NULL;
    const struct node *module = point_argument(point, "module");
    /* The library's modules may be built into the kernel. */
    if (!module || point->span.source->kind == SOURCE_BUILTIN)
        search_btf(&search, kernel->btf);
    if (module || (kernel->is_running && (!found->count || text_is_glob(text)))) {
        text_list modules = kernel_modules(kernel, module ? module->text : "*");
        vector_each(name, &modules)
            search_btf(&search, kernel_module_btf(kernel, *name, problem));
    }

    const char *suggestion = found->count ? NULL : suggest_name(probes->arena, search.name, &search.names);
    if (module && !kernel_modules(kernel, module->text).count)
        kernel_module_btf(kernel, module->text, problem);
    else if (search.lacks_systems)
        problem_describe(
            problem,
            "a wildcard within a system needs the running kernel's tracefs, which cannot be read; match by "
            "name instead, as in kernel.trace(\"%s_*\")",
            search.system);
    else
        problem_describe(problem, "kernel %s has no tracepoint \"%s\"; %s", kernel->release, text,
                         suggestion ? suggestion : "list them with -l 'kernel.trace(\"*\")'");
}

static const char *const SHAPES[] = {"kernel.trace(...)", "kernel.tracepoint(...)", "module(...).trace(...)",
                                     NULL};

const struct family tracepoint_family = {SHAPES, resolve, read_variable};
