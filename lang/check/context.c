/* Expressions that reach into the probed program. The provider turns each into ordinary nodes.
 *
 * It also marks a pointer with its type there. That type follows the value through locals, conditionals and
 * the results of functions, so that `->` can be applied to those too. */
#include "lang/check/resolver.h"

#include <string.h>

enum {
    LONGEST_TRAIL = 200
};

static bool is_address(const struct node *node)
{
    return node->kind == NODE_UNARY && node->operation == OP_ADDRESS;
}

/* Whether the provider knows the type without being told. */
static bool is_source(const struct node *node)
{
    return node->kind == NODE_CONTEXT || node_is_named(node, "@cast") || node_is_named(node, "@var") ||
           node_is_named(node, "@const") || node_is_named(node, "@enum") ||
           (node_is_named(node, "@enumname") && node->children.count);
}

bool is_context(const struct node *node)
{
    if (node->is_resolved)
        return false;
    if (node->kind == NODE_INDEX)
        return is_context(node_child(node, 0));
    return is_source(node) || node->kind == NODE_MEMBER || is_address(node) || node_is_named(node, "@entry");
}

static struct node *root_of(struct node *node)
{
    while (is_context(node) && (node->kind == NODE_MEMBER || node->kind == NODE_INDEX || is_address(node)))
        node = node_child(node, 0);
    return node;
}

struct search {
    struct program *program;
    bool met_error;
};

static const struct ctype *find_type(struct search *search, struct node *node, int depth);

static const struct ctype *find_result_type(struct search *search, struct routine *function, int depth)
{
    const struct span *cause = search->program->diagnostics->cause;
    blame_routine(search->program, function);
    resolve_routine(search->program, function);
    search->program->diagnostics->cause = cause;
    const struct ctype *type = NULL;
    for (size_t i = 0; i < function->results.count && !type; i++)
        type = find_type(search, function->results.items[i], depth);
    return type;
}

static const struct ctype *find_type(struct search *search, struct node *node, int depth)
{
    if (!node || depth++ > LONGEST_TRAIL)
        return NULL;
    search->met_error |= node->kind == NODE_WILDCARD;
    if (node->target_type || node->type_was_sought)
        return node->target_type;
    node->type_was_sought = true;
    if (node->kind == NODE_VARIABLE)
        node->target_type = find_type(search, node->assignment, depth);
    else if (node->kind == NODE_CALL)
        node->target_type = find_result_type(search, node->function, depth);
    /* A value without a type, such as 0, leaves that of the other branch or of the earlier assignment. */
    if (node->kind == NODE_CONDITIONAL || (node->kind == NODE_ASSIGN && node->operation == OP_NONE))
        node->target_type = find_type(search, node_child(node, 1), depth);
    if (!node->target_type && (node->kind == NODE_CONDITIONAL || node->kind == NODE_ASSIGN))
        node->target_type = find_type(search, node_child(node, node->kind == NODE_ASSIGN ? 0 : 2), depth);
    return node->target_type;
}

/* NULL with an empty problem means that an error has been reported already. */
static struct node *read_context(struct resolver *resolver, struct node *node, struct problem *problem)
{
    struct program *program = resolver->program;
    struct node *root = root_of(node->kind == NODE_ASSIGN ? node_child(node, 0) : node);
    problem->text[0] = '\0';
    if (node_is_named(root, "@enumname") && root->children.count == 1)
        root = root_of(node_child(root, 0));
    if (!is_source(root)) {
        struct search search = {program, false};
        resolve_value(resolver, root);
        root->is_resolved = true;
        if (!find_type(&search, root, 0)) {
            if (!search.met_error || !program->diagnostics->error_count)
                problem_describe(problem,
                                 "the type of %s in the probed program is not known; give it with "
                                 "@cast(ADDRESS, \"TYPE\")",
                                 root->kind == NODE_VARIABLE
                                     ? arena_printf(program->arena, "'%s'", root->text)
                                     : "this value");
            return NULL;
        }
    }
    return program->provider->read_context(program->provider, routine_binding(resolver->routine), node,
                                           problem);
}

void resolve_context(struct resolver *resolver, struct node *node)
{
    if (node_is_named(node, "@entry")) {
        resolve_entry(resolver, node);
        return;
    }
    struct problem problem;
    struct node *replacement = read_context(resolver, node, &problem);
    if (!replacement && !problem.text[0]) {
        *node = (struct node){.kind = NODE_WILDCARD, .span = node->span};
        return;
    }
    if (!replacement && resolver->program->skips_badvars) {
        diagnose_warning(resolver->program->diagnostics, node->span, TAG_UNKNOWN_CONTEXT, "%s; it reads as 0",
                         problem.text);
        replacement = node_number(resolver->program->arena, node->span, 0);
    }
    if (!replacement) {
        const char *plain = node->kind == NODE_CONTEXT ? node->text + 1 : "";
        bool is_of_alias = text_list_has(&resolver->routine->alias_names, plain);
        resolver_reject(resolver, node, TAG_UNKNOWN_CONTEXT, problem.text)->hint =
            is_of_alias ? arena_printf(resolver->program->arena,
                                       "did you mean '%s'? An alias's variables have no $.", plain)
                        : NULL;
        return;
    }
    const struct ctype *type = replacement->target_type;
    *node = *replacement;
    resolve_value(resolver, node);
    node->target_type = type ? type : node->target_type;
}

/* The provider sees only a plain `=`. */
void resolve_context_assignment(struct resolver *resolver, struct node *node)
{
    struct arena *arena = resolver->program->arena;
    struct node *target = node_child(node, 0);
    struct node *value = node_child(node, 1);
    if (!resolver->program->library->reader.environment->guru) {
        resolver_reject(resolver, node, TAG_GURU, "changing the target's variables needs -g");
        return;
    }
    if (node_is_named(target, "@entry")) {
        resolver_reject(resolver, node, TAG_NOT_ASSIGNABLE, "a value from the entry cannot be changed");
        return;
    }
    struct node *change = node_operation(
        arena, NODE_ASSIGN, OP_NONE, target,
        node->operation ? node_operation(arena, NODE_BINARY, node->operation, node_copy(arena, target), value)
                        : value);
    resolve_context(resolver, change);
    if (node->kind == NODE_POSTFIX) {
        change->is_resolved = true;
        change = node_operation(arena, NODE_BINARY, node->operation == OP_ADD ? OP_SUBTRACT : OP_ADD, change,
                                node_number(arena, node->span, 1));
    }
    *node = *change;
}

bool is_defined(struct resolver *resolver, const struct node *node)
{
    if (!node || node->is_resolved)
        return true;
    if (node_is_named(node, "@entry"))
        return entry_is_defined(resolver, node);
    bool holds;
    if (node_is_named(node, "@choose_defined") || node_is_named(node, "@defined") ||
        (node->kind == NODE_CONDITIONAL && is_settled(resolver, node_child(node, 0), &holds)))
        return true;
    if (!is_context(node)) {
        vector_each(child, &node->children)
            if (!is_defined(resolver, *child))
                return false;
        return true;
    }
    struct problem ignored;
    struct node *copy = node_copy(resolver->program->arena, node);
    const struct node *root = root_of(copy);
    const struct node *value =
        is_source(root) || is_defined(resolver, root) ? read_context(resolver, copy, &ignored) : NULL;
    return value && is_defined(resolver, value);
}

static bool assigns_to(const struct node *node, const void *name)
{
    const struct node *target = node->kind == NODE_ASSIGN || node->kind == NODE_POSTFIX
                                    ? node_base_variable(node_child(node, 0))
                                    : NULL;
    return target && strcmp(target->text, name) == 0;
}

bool is_settled(struct resolver *resolver, const struct node *node, bool *holds)
{
    if (node_is_named(node, "@defined") && node->children.count == 1) {
        *holds = is_defined(resolver, node_child(node, 0));
        return true;
    }
    if (node_is_named(node, "@probewrite") && node->children.count == 1 &&
        node_child(node, 0)->kind == NODE_VARIABLE) {
        *holds = false;
        vector_each(statement, &resolver->routine->body->children)
            *holds |=
                !(*statement)->from_alias && node_any(*statement, assigns_to, node_child(node, 0)->text);
        return true;
    }
    bool is_logical =
        node->kind == NODE_BINARY && (node->operation == OP_LOGICAL_AND || node->operation == OP_LOGICAL_OR);
    bool is_negation = node->kind == NODE_UNARY && node->operation == OP_NOT;
    if ((!is_logical && !is_negation) || !is_settled(resolver, node_child(node, 0), holds))
        return false;
    *holds ^= is_negation;
    return is_negation || *holds == (node->operation == OP_LOGICAL_OR) ||
           is_settled(resolver, node_child(node, 1), holds);
}

bool is_decided(struct resolver *resolver, const struct node *node, bool *holds)
{
    if (is_settled(resolver, node, holds))
        return true;
    if (node->kind == NODE_UNARY && node->operation == OP_NOT &&
        is_decided(resolver, node_child(node, 0), holds)) {
        *holds = !*holds;
        return true;
    }
    if (node->kind != NODE_BINARY || (node->operation != OP_LOGICAL_AND && node->operation != OP_LOGICAL_OR))
        return false;
    vector_each(operand, &node->children)
        if (is_decided(resolver, *operand, holds) && *holds == (node->operation == OP_LOGICAL_OR))
            return true;
    return false;
}

void drop_unreachable(struct resolver *resolver, struct node *node)
{
    bool holds;
    bool is_logical =
        node->kind == NODE_BINARY && (node->operation == OP_LOGICAL_AND || node->operation == OP_LOGICAL_OR);
    if ((!is_logical && node->kind != NODE_IF && node->kind != NODE_CONDITIONAL) ||
        !is_decided(resolver, node_child(node, 0), &holds))
        return;
    struct node **dead = &node->children.items[is_logical || !holds ? 1 : 2];
    if (is_logical && holds == (node->operation == OP_LOGICAL_OR))
        *dead = node_number(resolver->program->arena, node->span, 0);
    else if (node->kind == NODE_IF)
        *dead = node_new(resolver->program->arena, NODE_BLOCK, node->span);
    else if (node->kind == NODE_CONDITIONAL)
        *dead = node_copy(resolver->program->arena, node_child(node, holds ? 1 : 2));
}

bool choose_branch(struct resolver *resolver, struct node *node)
{
    bool holds;
    if (!is_settled(resolver, node_child(node, 0), &holds))
        return false;
    const struct node *branch = node_child(node, holds ? 1 : 2);
    *node = branch ? *branch : (struct node){.kind = NODE_BLOCK, .span = node->span};
    return true;
}
