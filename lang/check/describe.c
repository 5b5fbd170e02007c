/* What -p2 prints: the resolved program, with its types and the storage of its globals. */
#include "lang/check/program.h"

#include "lang/syntax/unparse.h"

static void describe_variable(struct buffer *out, const char *prefix, const struct variable *variable)
{
    buffer_printf(out, "%s%s:%s", prefix, variable->name, type_name(cell_type(&variable->value)));
    for (int i = 0; i < variable->key_count; i++)
        buffer_printf(out, "%s%s%s", i ? ", " : " [", type_name(cell_type(&variable->keys[i])),
                      i + 1 == variable->key_count ? "]" : "");
}

static void describe_routine(struct buffer *out, const struct routine *routine)
{
    size_t parameters = routine_parameter_count(routine);
    if (routine->function) {
        buffer_printf(out, "function %s:%s (", routine->name, type_name(cell_type(&routine->result)));
        for (size_t i = 0; i < parameters; i++)
            describe_variable(out, i ? ", " : "", routine->locals.items[i]);
        buffer_add_text(out, ")\n");
    } else {
        buffer_printf(out, "probe %s /* from %s */\n", routine->binding->text, routine->name);
    }
    for (size_t i = parameters; i < routine->locals.count; i++) {
        describe_variable(out, "# local ", routine->locals.items[i]);
        buffer_add_text(out, "\n");
    }
    unparse_statement(out, routine->body, 0);
    buffer_add_text(out, "\n");
}

void program_describe(const struct program *program, struct buffer *out)
{
    static const char *const STORAGES[] = {"plain", "sharded", "locked"};
    vector_each(global, &program->globals) {
        describe_variable(out, "global ", *global);
        buffer_printf(out, " /* %s */\n", STORAGES[(*global)->storage]);
    }
    vector_each(routine, &program->routines)
        if ((*routine)->function)
            describe_routine(out, *routine);
    vector_each(handler, &program->handlers)
        describe_routine(out, *handler);
}
