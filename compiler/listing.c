#include "compiler/listing.h"

#include <string.h>

#include "lang/syntax/unparse.h"
#include "probes/probes.h"
#include "support/printable.h"

static probe_variable_list variables_of(struct arena *arena, const struct routine *handler)
{
    probe_variable_list variables = {0};
    vector_each(local, &handler->locals)
        if ((*local)->name[0] != '_')
            vector_push(arena, &variables,
                        (struct probe_variable){(*local)->name, cell_type(&(*local)->value), NULL});
    const struct site *site = site_of(handler);
    if (site->variables_known)
        vector_each(variable, &site->variables)
            vector_push(arena, &variables, *variable);
    return variables;
}

void listing_write(const struct program *program, bool with_variables, struct buffer *out)
{
    struct arena *arena = program->arena;
    struct map seen = {0};
    text_list lines = {0};
    vector_each(handler, &program->handlers) {
        if ((*handler)->unit != program->script || map_get(&seen, (*handler)->name))
            continue;
        map_put(arena, &seen, (*handler)->name, *handler);
        probe_variable_list variables =
            with_variables ? variables_of(arena, *handler) : (probe_variable_list){0};
        vector_push(arena, &lines,
                    arena_printf(arena, "%s%s%s", (*handler)->name, variables.count ? " " : "",
                                 probe_variables_text(arena, &variables, "")));
    }
    text_list_sort(&lines);
    vector_each(line, &lines)
        buffer_printf(out, "%s\n", printable_text(arena, *line));
}

static void add_listed(struct arena *arena, const struct routine *handler, point_listing *found)
{
    enum probe_kind kind = site_of(handler)->attachment.kind;
    struct listed_point point = {.name = handler->name,
                                 .needs_kernel = !probe_kind_is_in_process(kind),
                                 .is_provisional = handler->binding->is_provisional,
                                 .is_tracepoint = kind == PROBE_TRACEPOINT};
    if (!probe_kind_is_event(kind))
        return;
    vector_each(other, found)
        if (strcmp(other->name, point.name) == 0)
            return;
    point.variables = variables_of(arena, handler);
    vector_push(arena, found, point);
}

void listing_add_events(const struct program *program, point_listing *found)
{
    vector_each(handler, &program->handlers)
        if ((*handler)->unit == program->script)
            add_listed(program->arena, *handler, found);
}

bool listing_add_tracepoints(struct arena *arena, struct host *host, point_listing *found,
                             struct problem *problem)
{
    struct kernel kernel;
    struct probes probes;
    kernel_init(&kernel, arena, NULL, NULL);
    kernel_set_host(&kernel, host);
    probes_init(&probes, &kernel);
    struct point point = {0};
    vector_push(arena, &point.components, (struct point_component){"kernel", NULL});
    vector_push(arena, &point.components,
                (struct point_component){"trace", node_named(arena, NODE_STRING, (struct span){0}, "*")});
    binding_list sites = {0};
    probes.provider.reads_variables = true;
    probes.provider.resolve(&probes.provider, &point, &sites, problem);
    vector_each(binding, &sites) {
        const struct site *site = (const struct site *)*binding;
        vector_push(arena, found,
                    (struct listed_point){site->attachment.tracepoint, site->variables, true, false, true});
    }
    return sites.count;
}

static void add_functions(struct arena *arena, const struct unit *unit, text_list *lines)
{
    vector_each(item, &unit->functions) {
        const struct function_declaration *function = *item;
        text_list parameters = {0};
        vector_each(parameter, &function->parameters)
            vector_push(arena, &parameters,
                        arena_printf(arena, "%s:%s", parameter->name,
                                     parameter->type ? type_name(parameter->type) : "unknown"));
        if (!function->is_private && *function->name != '_')
            vector_push(arena, lines,
                        arena_printf(arena, "%s:%s (%s)", function->name,
                                     function->type ? type_name(function->type) : "unknown",
                                     text_list_join(arena, &parameters, ", ")));
    }
}

static void add_aliases(struct arena *arena, const struct unit *unit, text_list *lines)
{
    vector_each(alias, &unit->aliases) {
        text_list points = {0};
        vector_each(point, &(*alias)->points)
            if (*(*point)->components.items[0].name != '_')
                vector_push(arena, &points, point_text(arena, *point));
        vector_each(name, &(*alias)->names)
            if (*(*name)->components.items[0].name != '_')
                vector_push(arena, lines,
                            arena_printf(arena, "%s = %s", point_text(arena, *name),
                                         text_list_join(arena, &points, ", ")));
    }
}

void listing_write_library(struct program *program, enum library_part part, struct buffer *out)
{
    text_list lines = {0};
    unit_list units =
        part == PART_FAMILIES
            ? (unit_list){0}
            : library_find(program->library, part == PART_ALIASES ? DECLARES_ALIAS : DECLARES_FUNCTION, "*");
    if (part == PART_FAMILIES)
        program->provider->list_points(program->provider, &lines);
    vector_each(unit, &units)
        (part == PART_ALIASES ? add_aliases : add_functions)(program->arena, *unit, &lines);
    text_list_sort(&lines);
    vector_each(line, &lines)
        buffer_printf(out, "%s\n", *line);
}
