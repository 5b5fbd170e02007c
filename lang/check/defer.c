/* A variable of an alias that reads a process's memory is fetched where the handler first uses it. So the
 * script's filter comes first, and a process that it ignores causes neither work nor a failed read.
 *
 * The alias's `name = VALUE` goes, and each `name` becomes `(__has_name++ ? name : (name = VALUE))`. */
#include "lang/check/passes.h"

#include <string.h>

static bool is_variable(const struct node *node, const void *name)
{
    return node && node->kind == NODE_VARIABLE && strcmp(node->text, name) == 0;
}

/* Whether the node does more with the variable than take its value. */
static bool needs_the_variable(const struct node *node, const void *name)
{
    switch (node->kind) {
    case NODE_ASSIGN:
    case NODE_POSTFIX:
    case NODE_DELETE:
    case NODE_INDEX:
    case NODE_MEMBER:
    case NODE_IN:
        return is_variable(node_child(node, 0), name);
    case NODE_TRY:
        return is_variable(node_child(node, 1), name);
    case NODE_FOREACH:
        return is_variable(node_child(node, FOREACH_VALUE), name) ||
               is_variable(node_child(node, FOREACH_SOURCE), name) ||
               node_any(node_child(node, FOREACH_KEYS), is_variable, name);
    case NODE_AT:
        return node_any(node, is_variable, name);
    default:
        return false;
    }
}

static struct node *fetch_once(struct arena *arena, struct node *use, struct node *assignment)
{
    struct node *flag =
        node_named(arena, NODE_VARIABLE, assignment->span, arena_printf(arena, "__has_%s", use->text));
    struct node *choice = node_new(arena, NODE_CONDITIONAL, use->span);
    node_add(arena, choice,
             node_operation(arena, NODE_POSTFIX, OP_ADD, flag, node_number(arena, flag->span, 1)));
    node_add(arena, choice, use);
    node_add(arena, choice, node_copy(arena, assignment));
    return choice;
}

static void replace_uses(struct arena *arena, struct node *node, struct node *assignment)
{
    vector_each(child, &node->children) {
        if (is_variable(*child, node_child(assignment, 0)->text))
            *child = fetch_once(arena, *child, assignment);
        else if (*child)
            replace_uses(arena, *child, assignment);
    }
}

void defer_alias_variables(struct program *program, struct routine *handler)
{
    vector_each(statement, &handler->body->children) {
        struct node *assignment = *statement;
        if (!assignment->can_wait)
            continue;
        *statement = node_new(program->arena, NODE_BLOCK, assignment->span);
        if (node_any(handler->body, needs_the_variable, node_child(assignment, 0)->text))
            *statement = assignment;
        else
            replace_uses(program->arena, handler->body, assignment);
    }
}
