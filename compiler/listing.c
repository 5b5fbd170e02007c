#include "compiler/listing.h"

#include "probes/probes.h"

probe_variable_list listing_variables(struct arena *arena, const struct routine *handler)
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
            with_variables ? listing_variables(arena, *handler) : (probe_variable_list){0};
        vector_push(arena, &lines,
                    arena_printf(arena, "%s%s%s", (*handler)->name, variables.count ? " " : "",
                                 probe_variables_text(arena, &variables, "")));
    }
    text_list_sort(&lines);
    vector_each(line, &lines)
        buffer_printf(out, "%s\n", *line);
}
