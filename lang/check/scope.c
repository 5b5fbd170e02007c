/* Which declaration a name means.
 *
 * A file sees its own declarations first, then the script's, then the library's. The functions that ship with
 * tscript do not see the script's, so that no choice of names in a script can break them. Only their filters
 * can be replaced. */
#include "lang/check/passes.h"

#include <fnmatch.h>
#include <string.h>

void use_unit(struct program *program, struct unit *unit)
{
    if (!unit->is_used)
        vector_push(program->arena, &program->units, unit);
    for (size_t i = 0; !unit->is_used && i < unit->functions.count; i++)
        program->has_functions_with_variables |= node_contains(unit->functions.items[i]->body, NODE_CONTEXT);
    unit->is_used = true;
}

struct unit *unit_of(const struct program *program, const struct source *source)
{
    vector_each(file, &program->library->files)
        if ((*file)->unit && (*file)->unit->source == source)
            return (*file)->unit;
    return program->script;
}

/* Text from a macro belongs to the file that used the macro. */
static const struct source *home_of(const struct span *span)
{
    while (span->from)
        span = span->from;
    return span->source;
}

void blame_routine(struct program *program, const struct routine *routine)
{
    program->diagnostics->cause = routine->cause.source ? &routine->cause : NULL;
}

struct routine *add_routine(struct program *program, struct unit *unit, const char *name, struct span span)
{
    struct routine *routine = arena_new(program->arena, struct routine);
    *routine = (struct routine){.name = name, .span = span, .unit = unit, .number = program->routines.count};
    vector_push(program->arena, &program->routines, routine);
    use_unit(program, unit);
    return routine;
}

static struct variable *add_variable(struct program *program, variable_list *list, const char *name,
                                     struct span span)
{
    struct variable *variable = arena_new(program->arena, struct variable);
    *variable = (struct variable){.name = name, .span = span, .number = list->count, .shape_reason = span};
    vector_push(program->arena, list, variable);
    return variable;
}

struct variable *add_local(struct program *program, struct routine *routine, const char *name,
                           struct span span)
{
    struct variable *local = add_variable(program, &routine->locals, name, span);
    map_put(program->arena, &routine->local_names, name, local);
    return local;
}

static struct global_declaration *public_global(const struct unit *unit, const char *name)
{
    struct global_declaration *global = map_get(&unit->global_names, name);
    return global && !global->is_private ? global : NULL;
}

static struct global_declaration *find_global(struct program *program, struct unit *from, bool sees_script,
                                              const char *name)
{
    struct global_declaration *global = map_get(&from->global_names, name);
    if (!global && sees_script)
        global = public_global(program->script, name);
    if (global)
        return global;
    unit_list units = library_find(program->library, DECLARES_GLOBAL, name);
    for (size_t i = 0; i < units.count && !global; i++)
        global = public_global(units.items[i], name);
    return global;
}

bool is_global_name(struct program *program, struct unit *from, const char *name)
{
    return find_global(program, from, true, name);
}

static struct type_cell declared_cell(enum type type, struct span span)
{
    return (struct type_cell){.type = type == TYPE_FLOAT ? TYPE_LONG : type,
                              .reason = span,
                              .number = type == TYPE_FLOAT ? NUMBER_FLOAT : NUMBER_WHOLE,
                              .is_declared = type};
}

static struct variable *use_global(struct program *program, struct global_declaration *global)
{
    if (global->variable)
        return global->variable;
    struct variable *variable = add_variable(program, &program->globals, global->name, global->span);
    variable->global = global;
    variable->key_count = global->initial ? 0 : -1;
    if (global->initial)
        variable->value =
            (struct type_cell){.type = global->initial->kind == NODE_STRING ? TYPE_STRING : TYPE_LONG,
                               .reason = global->initial->span,
                               .number = global->initial->kind == NODE_FLOAT ? NUMBER_FLOAT : NUMBER_WHOLE};
    use_unit(program, unit_of(program, home_of(&global->span)));
    return global->variable = variable;
}

struct variable *use_variable(struct program *program, struct routine *routine, const struct node *node)
{
    struct variable *local = map_get(&routine->local_names, node->text);
    if (local)
        return local;
    bool sees_script = !routine->function || routine->unit->source->kind != SOURCE_BUILTIN;
    struct global_declaration *global =
        find_global(program, unit_of(program, home_of(&node->span)), sees_script, node->text);
    return global ? use_global(program, global) : add_local(program, routine, node->text, node->span);
}

/* Each unit's functions are indexed by name at the first search. */
static const overload_list *functions_named(struct program *program, struct unit *unit, const char *name)
{
    static const overload_list NONE = {0};
    if (!unit->function_names.count) {
        vector_each(function, &unit->functions) {
            overload_list *list = map_get(&unit->function_names, (*function)->name);
            if (!list)
                list = arena_new(program->arena, overload_list);
            vector_push(program->arena, list, *function);
            map_put(program->arena, &unit->function_names, (*function)->name, list);
        }
    }
    const overload_list *list = map_get(&unit->function_names, name);
    return list ? list : &NONE;
}

overload_list find_functions(struct program *program, const struct source *from, const char *name)
{
    struct unit *home = unit_of(program, from);
    unit_list units = {0};
    vector_push(program->arena, &units, home);
    if (home != program->script &&
        (home->source->kind != SOURCE_BUILTIN || fnmatch("*mib_filter_key", name, 0) == 0))
        vector_push(program->arena, &units, program->script);
    unit_list library = library_find(program->library, DECLARES_FUNCTION, name);
    vector_each(unit, &library)
        if (*unit != home)
            vector_push(program->arena, &units, *unit);

    overload_list found = {0};
    vector_each(unit, &units)
        vector_each(function, functions_named(program, *unit, name))
            if (!(*function)->is_private || *unit == home)
                vector_push(program->arena, &found, *function);
    return found;
}

struct reach {
    struct program *program;
    overload_list *seen;
};

static bool reaches(const struct node *node, const void *data)
{
    const struct reach *reach = data;
    if (node->kind != NODE_CALL || !node->span.source || node->span.source->kind == SOURCE_BUILTIN)
        return node->kind == NODE_CONTEXT;
    overload_list functions = find_functions(reach->program, home_of(&node->span), node->text);
    vector_each(function, &functions) {
        bool is_seen = (*function)->span.source->kind == SOURCE_BUILTIN;
        vector_each(other, reach->seen)
            is_seen |= *other == *function;
        if (is_seen)
            continue;
        vector_push(reach->program->arena, reach->seen, *function);
        if (node_any((*function)->body, reaches, data))
            return true;
    }
    return false;
}

bool reaches_target_variables(struct program *program, const struct node *body)
{
    return program->has_functions_with_variables &&
           node_any(body, reaches, &(struct reach){program, &(overload_list){0}});
}

static struct routine *instantiate(struct program *program, struct function_declaration *function,
                                   struct span cause, struct routine *caller)
{
    use_unit(program, unit_of(program, home_of(&function->span)));
    struct binding *binding =
        reaches_target_variables(program, function->body) ? routine_binding(caller) : NULL;
    caller->has_own_functions |= binding != NULL;
    if (function->routine && function->routine->caller == binding)
        return function->routine;
    for (size_t i = program->routines.count; binding && i-- > 0;)
        if (program->routines.items[i]->function == function && program->routines.items[i]->caller == binding)
            return program->routines.items[i];
    struct unit *unit = unit_of(program, home_of(&function->span));
    struct routine *routine = function->routine = add_routine(program, unit, function->name, function->span);
    routine->function = function;
    routine->caller = binding;
    routine->body = node_copy(program->arena, function->body);
    routine->cause = cause;
    routine->result = declared_cell(function->type, function->span);
    vector_each(parameter, &function->parameters) {
        if (map_get(&routine->local_names, parameter->name))
            diagnose_error(program->diagnostics, parameter->span, TAG_DUPLICATE,
                           "two parameters are named '%s'", parameter->name);
        struct variable *local = add_local(program, routine, parameter->name, parameter->span);
        local->value = declared_cell(parameter->type, parameter->span);
    }
    return routine;
}

static void report_unknown_function(struct program *program, const struct node *call)
{
    static const char *const PRINTS[] = {"print",   "println", "printf",  "sprint",
                                         "sprintf", "printd",  "printdln"};
    text_list names = {0};
    vector_each(function, &program->script->functions)
        vector_push(program->arena, &names, (*function)->name);
    for (size_t i = 0; i < COUNT_OF(PRINTS); i++)
        vector_push(program->arena, &names, PRINTS[i]);
    library_list_names(program->library, DECLARES_FUNCTION, &names);
    diagnose_error(program->diagnostics, call->span, TAG_UNKNOWN_FUNCTION, "no function '%s'", call->text)
        ->hint = suggest_name(program->arena, call->text, &names);
}

static void report_arity(struct program *program, const struct node *call, const overload_list *functions)
{
    text_list counts = {0};
    vector_each(function, functions)
        text_list_add(program->arena, &counts,
                      arena_printf(program->arena, "%zu", (*function)->parameters.count));
    text_list_sort(&counts);
    const char *expected = text_list_join(program->arena, &counts, " or ");
    struct diagnostic *error = diagnose_error(program->diagnostics, call->span, TAG_ARGUMENT_COUNT,
                                              "'%s' takes %s argument%s, not %zu", call->text, expected,
                                              strcmp(expected, "1") ? "s" : "", call->children.count);
    diagnostic_add_note(program->diagnostics, error, functions->items[0]->span, "it is declared here");
}

/* By priority, and otherwise in the order found. */
static overload_list order_overloads(struct program *program, const overload_list *functions, size_t arity)
{
    overload_list ordered = {0};
    vector_each(function, functions) {
        if ((*function)->parameters.count != arity)
            continue;
        vector_push(program->arena, &ordered, *function);
        for (size_t i = ordered.count - 1; i > 0 && ordered.items[i - 1]->priority > (*function)->priority;
             i--) {
            ordered.items[i] = ordered.items[i - 1];
            ordered.items[i - 1] = *function;
        }
    }
    return ordered;
}

struct routine *use_function(struct program *program, struct routine *caller, const struct node *call)
{
    overload_list functions = find_functions(program, home_of(&call->span), call->text);
    overload_list ordered = order_overloads(program, &functions, call->children.count);
    if (!functions.count)
        report_unknown_function(program, call);
    else if (!ordered.count)
        report_arity(program, call, &functions);

    const struct span *in_script = span_in_script(&call->span);
    struct routine *first = NULL;
    struct routine **link = &first;
    for (size_t i = 0; i < ordered.count; i++) {
        if (!*link)
            *link = instantiate(program, ordered.items[i], in_script ? *in_script : caller->cause, caller);
        if (!node_contains(ordered.items[i]->body, NODE_NEXT))
            break;
        link = &(*link)->fallback;
    }
    return first;
}
