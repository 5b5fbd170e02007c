#include "lang/check/stripes.h"

#include <string.h>

#include "lang/check/builtins.h"

struct check {
    const struct program *program;
    const struct variable *array;
    bool *is_seen; /* per routine */
    const struct routine *routine;
    bool *holds_tid; /* per local, at the place being checked */
};

/* The builtin, or a function that only returns it. */
static bool is_tid_call(const struct node *node)
{
    if (node->kind == NODE_BUILTIN)
        return strcmp(node->builtin->name, "tid") == 0;
    if (node->kind != NODE_CALL || node->children.count || node->function->effects.counts_actions)
        return false;
    const struct node *body = node->function->body;
    const struct node *only = body->children.count == 1 ? node_child(body, 0) : NULL;
    return only && only->kind == NODE_RETURN && node_child(only, 0) && is_tid_call(node_child(only, 0));
}

/* The local that a statement sets to tid(), or NULL. */
static const struct variable *local_given_tid(const struct node *node)
{
    if (node->kind != NODE_ASSIGN || node->operation != OP_NONE || !is_tid_call(node_child(node, 1)))
        return NULL;
    const struct node *target = node_child(node, 0);
    return target->kind == NODE_VARIABLE && !target->variable->global ? target->variable : NULL;
}

static bool changes_otherwise(const struct node *node, const struct variable *local)
{
    if (!node || local_given_tid(node))
        return false;
    vector_each(child, &node->children)
        if (changes_otherwise(*child, local))
            return true;
    return node->kind == NODE_VARIABLE && node->variable == local && node->use & USE_CHANGE;
}

static bool is_tid(const struct check *check, const struct node *node)
{
    return is_tid_call(node) || (node->kind == NODE_VARIABLE && !node->variable->global &&
                                 check->holds_tid[node->variable->number]);
}

static bool check_routine(struct check check, const struct routine *routine);

static bool check_node(const struct check *check, const struct node *node)
{
    if (!node)
        return true;
    if (node->kind == NODE_VARIABLE)
        return node->variable != check->array;
    if (node->kind == NODE_CALL && !check_routine(*check, node->function))
        return false;
    bool is_own_part = (node->kind == NODE_INDEX || node->kind == NODE_IN) && node->children.count > 1 &&
                       node_child(node, 0)->kind == NODE_VARIABLE && is_tid(check, node_child(node, 1));
    struct check inner = *check;
    for (size_t i = is_own_part; i < node->children.count; i++) {
        if (!check_node(&inner, node_child(node, i)))
            return false;
        const struct variable *local = node->kind == NODE_BLOCK ? local_given_tid(node_child(node, i)) : NULL;
        if (local && !changes_otherwise(check->routine->body, local)) {
            inner.holds_tid =
                arena_copy(check->program->arena, inner.holds_tid, check->routine->locals.count);
            inner.holds_tid[local->number] = true;
        }
    }
    return true;
}

static bool check_routine(struct check check, const struct routine *routine)
{
    if (!routine || check.is_seen[routine->number] || !routine->effects.uses[check.array->number])
        return true;
    check.is_seen[routine->number] = true;
    check.routine = routine;
    check.holds_tid = arena_array(check.program->arena, bool, routine->locals.count);
    return check_node(&check, routine->body) && check_routine(check, routine->fallback);
}

bool array_is_per_thread(const struct program *program, const struct variable *array)
{
    struct check check = {program, array, arena_array(program->arena, bool, program->routines.count), NULL,
                          NULL};
    vector_each(handler, &program->handlers)
        if ((*handler)->binding->phase == PHASE_EVENT && !check_routine(check, *handler))
            return false;
    return array->key_count > 0;
}

static bool names_array(const struct node *node, const void *array)
{
    return node->kind == NODE_VARIABLE && node->variable == array;
}

static bool walks_array(const struct node *node, const void *array)
{
    return node->kind == NODE_FOREACH && node_any(node_child(node, FOREACH_SOURCE), names_array, array);
}

bool array_is_walked(const struct program *program, const struct variable *array)
{
    vector_each(routine, &program->routines)
        if (node_any((*routine)->body, walks_array, array))
            return true;
    return false;
}
