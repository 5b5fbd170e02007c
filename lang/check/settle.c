/* After inference: finds variables that nothing sets, gives a type to whatever nothing constrained, and
 * checks that aggregates, histograms and functions with no result stand only where they can. */
#include "lang/check/passes.h"

static bool returns_value(const struct routine *function)
{
    return function && (function->returns_value || returns_value(function->fallback));
}

static void settle_cell(struct type_cell *cell)
{
    while (cell->parent)
        cell = cell->parent;
    if (!cell->type)
        cell->type = TYPE_LONG;
}

static text_list names_in_scope(struct program *program, const struct routine *routine)
{
    text_list names = {0};
    size_t parameters = routine_parameter_count(routine);
    vector_each(name, &routine->alias_names)
        text_list_add(program->arena, &names, *name);
    vector_each(local, &routine->locals)
        if ((*local)->uses & USE_CHANGE || (*local)->number < parameters)
            text_list_add(program->arena, &names, (*local)->name);
    return names;
}

/* SystemTap only warns of a local that nothing sets, as long as it has a type. So it is an error only where
 * it has none, or is plainly a misspelling. */
static void check_unset(struct program *program, const struct routine *routine, const struct variable *local)
{
    struct arena *arena = program->arena;
    text_list locals = names_in_scope(program, routine);
    text_list candidates = {locals.items, locals.count, 0};
    vector_each(global, &program->script->globals)
        vector_push(arena, &candidates, (*global)->name);
    const char *suggestion = suggest_name(arena, local->name, &candidates);
    const char *kind = routine->function ? "function" : "probe";
    if (!suggestion && cell_type(&local->value)) {
        diagnose_warning(program->diagnostics, local->span, TAG_NEVER_ASSIGNED,
                         "nothing sets '%s' in %s %s, so it is %s", local->name, kind, routine->name,
                         cell_type(&local->value) == TYPE_STRING ? "empty" : "0");
        return;
    }
    struct diagnostic *error = diagnose_error(program->diagnostics, local->span, TAG_UNKNOWN_VARIABLE,
                                              "no variable '%s' in %s %s", local->name, kind, routine->name);
    if (library_find(program->library, DECLARES_FUNCTION, local->name).count)
        suggestion = arena_printf(arena, "did you mean '%s()'?", local->name);
    error->hint = suggestion;
    if (locals.count)
        error->hint = arena_printf(arena, "%s%sThis %s has %s.", suggestion ? suggestion : "",
                                   suggestion ? " " : "", kind, text_list_join(arena, &locals, ", "));
}

static void check_locals(struct program *program, const struct routine *routine)
{
    enum {
        MAX_REPORTS = 20
    };
    int reports = 0;
    for (size_t i = routine_parameter_count(routine); i < routine->locals.count; i++)
        if (!(routine->locals.items[i]->uses & USE_CHANGE) && reports++ < MAX_REPORTS)
            check_unset(program, routine, routine->locals.items[i]);
}

static void settle_variable(struct program *program, struct variable *variable)
{
    const struct global_declaration *global = variable->global;
    if (global && (global->size || global->wraps) && variable->key_count == 0) {
        struct diagnostic *error = diagnose_error(program->diagnostics, variable->shape_reason, TAG_ARITY,
                                                  "'%s' is used here as a single value", variable->name);
        diagnostic_add_note(program->diagnostics, error, global->span, "but it is declared as an array");
    }
    if (variable->key_count < 0)
        variable->key_count = 0;
    settle_cell(&variable->value);
    for (int i = 0; i < variable->key_count; i++)
        settle_cell(&variable->keys[i]);
}

/* Whether child number `index` of `parent` must be a number or a string. */
static bool needs_value(const struct node *parent, size_t index, bool parent_is_value)
{
    switch (parent->kind) {
    case NODE_BLOCK:
    case NODE_TRY:
    case NODE_DELETE:
    case NODE_EXTRACT:
    case NODE_HISTOGRAM:
        return false;
    case NODE_IF:
        return index == 0;
    case NODE_LOOP:
        return index == 1;
    case NODE_FOREACH:
        return index == FOREACH_VALUE || index == FOREACH_LIMIT;
    case NODE_INDEX:
    case NODE_IN:
    case NODE_PERCENTILE:
    case NODE_BUCKET:
        return index > 0;
    case NODE_ASSIGN:
        return index > 0 || parent->operation != OP_ACCUMULATE;
    case NODE_CONDITIONAL:
        return index == 0 || parent_is_value;
    case NODE_PRINT:
        return node_child(parent, index)->kind != NODE_HISTOGRAM;
    default:
        return true;
    }
}

static void report_not_value(struct program *program, const struct node *node)
{
    struct diagnostics *diagnostics = program->diagnostics;
    if (node->type == TYPE_VOID)
        diagnose_error(diagnostics, node->span, TAG_NO_VALUE, "%s returns no value",
                       node->text ? node->text : "this");
    else if (node->type == TYPE_HISTOGRAM)
        diagnose_error(diagnostics, node->span, TAG_TYPE_MISMATCH,
                       "a histogram can only be printed, indexed or walked");
    else
        diagnose_error(diagnostics, node->span, TAG_TYPE_MISMATCH, "an aggregate is not a value")->hint =
            "read it with @count, @sum, @min, @max or @avg";
}

static void settle_node(struct program *program, struct node *node, bool is_value)
{
    if (!node)
        return;
    if (node->cell) {
        settle_cell(node->cell);
        node->type =
            node->kind == NODE_CALL && !returns_value(node->function) ? TYPE_VOID : cell_type(node->cell);
    }
    if (is_value && type_holding(node->type) == HELD_NOWHERE) {
        report_not_value(program, node);
        return;
    }
    for (size_t i = 0; i < node->children.count; i++)
        settle_node(program, node_child(node, i), needs_value(node, i, is_value));
}

void settle_types(struct program *program)
{
    vector_each(routine, &program->routines) {
        blame_routine(program, *routine);
        check_locals(program, *routine);
        /* Where its callers want a value all the same, it gives 0 or "". */
        (*routine)->returns_value |= (*routine)->function && cell_type(&(*routine)->result);
    }
    vector_each(global, &program->globals)
        settle_variable(program, *global);
    vector_each(routine, &program->routines) {
        blame_routine(program, *routine);
        vector_each(local, &(*routine)->locals)
            settle_variable(program, *local);
        settle_cell(&(*routine)->result);
        settle_node(program, (*routine)->body, false);
    }
}
