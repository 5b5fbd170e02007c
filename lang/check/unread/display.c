/* A global that the script writes and never reads is printed at the end. This writes the probe that does so,
 * as script text, which then goes through the ordinary passes. */
#include "lang/check/passes.h"

static void add_value(struct buffer *format, struct buffer *values, enum type type, const char *expression)
{
    static const char *const SHOWN[] = {"@count", "@min", "@max", "@sum", "@avg"};
    if (type != TYPE_STAT) {
        buffer_add_text(format, type == TYPE_STRING ? "\\\"%s\\\"" : "%d");
        buffer_printf(values, ", %s", expression);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(SHOWN); i++) {
        buffer_printf(format, " %s=%%d", SHOWN[i]);
        buffer_printf(values, ", %s(%s)", SHOWN[i], expression);
    }
}

static void add_display(struct arena *arena, struct buffer *out, const struct variable *global)
{
    struct buffer format = {0};
    struct buffer values = {0};
    text_list keys = {0};
    buffer_add_text(&format, global->name);
    for (int i = 0; i < global->key_count; i++) {
        enum type type = cell_type(&global->keys[i]);
        vector_push(arena, &keys, arena_printf(arena, "__key_%d_of_%s", i, global->name));
        buffer_add_text(&format, i ? "," : "[");
        add_value(&format, &values, type, vector_last(&keys));
    }
    const char *element = global->name;
    enum type type = cell_type(&global->value);
    if (keys.count) {
        const char *list = text_list_join(arena, &keys, ", ");
        element = arena_printf(arena, "%s[%s]", global->name, list);
        buffer_add_text(&format, "]");
        buffer_printf(out, "foreach ([%s] in %s-) ", list, global->name);
    } else if (type == TYPE_STAT) {
        buffer_printf(out, "if (!@count(%s)) printf(\"%s @count=%%d\\n\", 0) else ", element, element);
    }
    buffer_add_text(&format, type == TYPE_STAT ? "" : "=");
    add_value(&format, &values, type, element);
    buffer_printf(out, "printf(\"%s\\n\"%s)\n", buffer_finish(&format, arena), buffer_finish(&values, arena));
}

/* The number tells the output which global a printf is about. */
static void mark_prints(struct node *node, const struct variable *global)
{
    if (node && node->kind == NODE_CALL)
        node->number = (int64_t)global->number + 1;
    else if (node)
        vector_each(child, &node->children)
            mark_prints(*child, global);
}

bool global_is_unread(const struct variable *global)
{
    return global && global->uses && !(global->uses & USE_READ) && cell_type(&global->value);
}

const struct probe_declaration *display_unread_globals(struct program *program)
{
    struct buffer text = {0};
    variable_list shown = {0};
    vector_each(declaration, &program->script->globals) {
        const struct variable *global = (*declaration)->variable;
        if (global_is_unread(global)) {
            add_display(program->arena, &text, global);
            vector_push(program->arena, &shown, (*declaration)->variable);
        }
    }
    if (!text.length)
        return NULL;
    struct buffer probe = {0};
    buffer_printf(&probe, "probe end {\n%s}\n", buffer_finish(&text, program->arena));
    size_t length = probe.length;
    const struct source *source = source_new(program->arena, "<unread globals>",
                                             buffer_finish(&probe, program->arena), length, SOURCE_SCRIPT);
    const struct unit *unit = parse_source(&program->library->reader, source);
    if (!unit->probes.count)
        return NULL;
    for (size_t i = 0; i < shown.count; i++)
        mark_prints(node_child(unit->probes.items[0]->body, i), shown.items[i]);
    return unit->probes.items[0];
}
