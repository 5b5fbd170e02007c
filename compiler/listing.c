#include "compiler/listing.h"

#include "probes/probes.h"

void listing_add_variables(struct arena *arena, const struct routine *handler, text_list *words)
{
    vector_each(local, &handler->locals)
        if ((*local)->name[0] != '_')
            vector_push(arena, words,
                        arena_printf(arena, "%s:%s", (*local)->name, type_name(cell_type(&(*local)->value))));
    const struct site *site = site_of(handler);
    if (site->variables_known)
        vector_each(variable, &site->variables)
            vector_push(arena, words, *variable);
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
        text_list words = {0};
        vector_push(arena, &words, (*handler)->name);
        if (with_variables)
            listing_add_variables(arena, *handler, &words);
        vector_push(arena, &lines, text_list_join(arena, &words, " "));
    }
    text_list_sort(&lines);
    vector_each(line, &lines)
        buffer_printf(out, "%s\n", *line);
}
