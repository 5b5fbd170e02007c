/* An alias fetches every variable that it offers, and most handlers want few of them. This pass runs before
 * names are resolved, so a variable that nothing reads costs nothing and need not even exist in the target.
 */
#include "lang/check/passes.h"

#include <string.h>

#include "lang/check/builtins.h"
#include "lang/check/program.h"

enum {
    MAX_CALL_DEPTH = 8
};

struct inspection {
    struct program *program;
    int depth;
};

static bool is_global(struct program *program, const struct node *variable)
{
    return is_global_name(program, unit_of(program, variable->span.source), variable->text);
}

static bool has_effect(const struct node *node, const void *data);

static bool call_has_effect(const struct inspection *inspection, const struct node *call)
{
    const struct builtin *builtin = builtin_find(call->text);
    if (builtin)
        return builtin->flags & BUILTIN_EFFECT;
    if (strncmp(call->text, "sprint", strlen("sprint")) == 0)
        return false;
    overload_list functions = find_functions(inspection->program, call->span.source, call->text);
    struct inspection deeper = {inspection->program, inspection->depth + 1};
    if (!functions.count || deeper.depth > MAX_CALL_DEPTH)
        return true;
    vector_each(function, &functions)
        if (node_any((*function)->body, has_effect, &deeper))
            return true;
    return false;
}

/* Raising an error is no effect: a string that nobody wants need not be readable. */
static bool has_effect(const struct node *node, const void *data)
{
    const struct inspection *inspection = data;
    if (node->kind == NODE_CALL)
        return call_has_effect(inspection, node);
    if (node->kind == NODE_EMBEDDED)
        return embedded_flags(node) & BUILTIN_EFFECT;
    if (node->kind != NODE_ASSIGN && node->kind != NODE_POSTFIX && node->kind != NODE_DELETE)
        return node->kind == NODE_MATCH;
    const struct node *target = node_child(node, 0);
    return inspection->depth == 0 || target->kind != NODE_VARIABLE || is_global(inspection->program, target);
}

static void note_mentions(struct arena *arena, struct map *mentioned, struct node *node)
{
    if (!node)
        return;
    if (node->kind == NODE_VARIABLE)
        map_put(arena, mentioned, node->text, node);
    vector_each(child, &node->children)
        note_mentions(arena, mentioned, *child);
}

static bool is_unwanted(struct program *program, const struct node *statement, const struct map *mentioned)
{
    if (!statement->from_alias || statement->kind != NODE_ASSIGN)
        return false;
    const struct node *target = node_child(statement, 0);
    /* The aliases that ship with tscript never overwrite a global of the script that shares a name. */
    if (target->kind == NODE_VARIABLE && statement->span.source->kind == SOURCE_BUILTIN &&
        map_get(&program->script->global_names, target->text))
        return true;
    return target->kind == NODE_VARIABLE && !map_get(mentioned, target->text) &&
           !is_global(program, target) &&
           !node_any(node_child(statement, 1), has_effect, &(struct inspection){program, 0});
}

void prune_alias_variables(struct program *program, struct routine *handler)
{
    node_list *statements = &handler->body->children;
    vector_each(statement, statements)
        if ((*statement)->from_alias && (*statement)->kind == NODE_ASSIGN &&
            node_child(*statement, 0)->kind == NODE_VARIABLE)
            text_list_add(program->arena, &handler->alias_names, node_child(*statement, 0)->text);

    struct map mentioned = {0};
    for (size_t i = statements->count; i-- > 0;) {
        if (is_unwanted(program, statements->items[i], &mentioned))
            statements->items[i] = node_new(program->arena, NODE_BLOCK, statements->items[i]->span);
        note_mentions(program->arena, &mentioned, statements->items[i]);
    }
}
