/* Which numbers are floats. Inference takes all for longs. Here a variable, key, parameter or result becomes
 * a float if any float is given to it, unless it is declared as a long. Longs that meet a float are
 * converted, and a float is never cut to a long unasked.
 *
 * SystemTap keeps a float's bits in a long. A long that comes from its fp_ functions, or goes into one, is
 * marked as such. Between it and a float, the bits are passed as they are. */
#include <string.h>

#include "lang/check/builtins.h"
#include "lang/check/passes.h"

struct pass {
    struct program *program;
    struct routine *routine;
    bool has_changed;
    bool converts; /* in the last round */
};

static enum number_kind larger(enum number_kind left, enum number_kind right)
{
    return left > right ? left : right;
}

static void raise_to(struct pass *pass, struct type_cell *cell, enum number_kind kind)
{
    if (kind <= cell->number || (kind == NUMBER_FLOAT && cell->is_declared))
        return;
    cell->number = kind;
    pass->has_changed = true;
}

/* Where the node's value is kept, or NULL. */
static struct type_cell *cell_of(const struct node *node)
{
    if (node->kind == NODE_CALL)
        return &node->function->result;
    const struct node *base = node->kind == NODE_IN ? NULL : node_base_variable(node);
    return base ? &base->variable->value : NULL;
}

static bool is_builtin(const struct node *node, const char *name)
{
    return node->kind == NODE_BUILTIN && strcmp(node->builtin->name, name) == 0;
}

static void wrap(struct pass *pass, struct node *node, const char *name)
{
    struct arena *arena = pass->program->arena;
    struct node *inner = arena_copy(arena, node, sizeof *node);
    const struct builtin *builtin = builtin_find(name);
    *node = *node_add(arena, node_named(arena, NODE_BUILTIN, inner->span, name), inner);
    node->builtin = builtin;
    node->type = builtin->result;
}

/* For a value of the kind `found`, where one of the kind `wanted` is needed. */
static void convert(struct pass *pass, struct node *node, enum number_kind found, enum number_kind wanted)
{
    if (wanted == NUMBER_BITS && cell_of(node))
        raise_to(pass, cell_of(node), NUMBER_BITS);
    if (!pass->converts || (found == NUMBER_FLOAT) == (wanted == NUMBER_FLOAT))
        return;
    if (wanted == NUMBER_FLOAT && node->kind == NODE_NUMBER)
        *node = *node_float(pass->program->arena, node->span,
                            arena_printf(pass->program->arena, "%lld.0", (long long)node->number));
    else if (wanted == NUMBER_FLOAT)
        wrap(pass, node, found == NUMBER_BITS ? "__float_of_bits" : "__float_of_long");
    else if (wanted == NUMBER_BITS)
        wrap(pass, node, "__bits_of_float");
    else
        diagnose_error(pass->program->diagnostics, node->span, TAG_TYPE_MISMATCH,
                       "expected a long, but this is a float")
            ->hint =
            "float_to_long() gives its whole part, and float_to_bits() its bits; %f, %e and %g print it";
    node->type = wanted == NUMBER_FLOAT ? TYPE_FLOAT : node->type;
}

static enum number_kind visit(struct pass *pass, struct node *node);

static void need(struct pass *pass, struct node *node, enum number_kind wanted)
{
    if (node)
        convert(pass, node, visit(pass, node), wanted);
}

static void give(struct pass *pass, struct node *node, struct type_cell *cell)
{
    if (!node || node->kind == NODE_WILDCARD)
        return;
    enum number_kind kind = visit(pass, node);
    raise_to(pass, cell, kind);
    convert(pass, node, kind, cell->number);
}

static struct node *zero(const struct pass *pass, struct span span)
{
    struct node *node = node_float(pass->program->arena, span, "0.0");
    node->type = TYPE_FLOAT;
    return node;
}

/* Makes it `node OPERATION 0.0`. */
static void combine_with_zero(const struct pass *pass, struct node *node, enum operation operation,
                              enum type type)
{
    struct arena *arena = pass->program->arena;
    *node = *node_operation(arena, NODE_BINARY, operation, arena_copy(arena, node, sizeof *node),
                            zero(pass, node->span));
    node->type = type;
}

static void test(struct pass *pass, struct node *condition)
{
    if (visit(pass, condition) == NUMBER_FLOAT && pass->converts)
        combine_with_zero(pass, condition, OP_NOT_EQUAL, TYPE_LONG);
}

/* Adding 0 makes the two zeros one key. */
static void visit_keys(struct pass *pass, struct node *node)
{
    struct variable *array = node_child(node, 0)->variable;
    for (size_t i = 1; i < node->children.count; i++) {
        give(pass, node_child(node, i), &array->keys[i - 1]);
        if (pass->converts && node_child(node, i)->type == TYPE_FLOAT)
            combine_with_zero(pass, node_child(node, i), OP_ADD, TYPE_FLOAT);
    }
}

/* Two values that are to be of one kind. */
static enum number_kind visit_pair(struct pass *pass, struct node *left, struct node *right)
{
    enum number_kind first = visit(pass, left);
    enum number_kind second = visit(pass, right);
    if (larger(first, second) == NUMBER_FLOAT && type_holding(left->type) == type_holding(right->type)) {
        convert(pass, left, first, NUMBER_FLOAT);
        convert(pass, right, second, NUMBER_FLOAT);
    }
    return larger(first, second);
}

static bool is_arithmetic(enum operation operation)
{
    return operation >= OP_ADD && operation <= OP_REMAINDER;
}

static enum number_kind visit_assignment(struct pass *pass, struct node *node)
{
    struct node *target = node_child(node, 0);
    struct node *value = node_child(node, 1);
    struct type_cell *cell = cell_of(target);
    if (node->operation == OP_NONE) {
        give(pass, value, cell);
    } else if (is_arithmetic(node->operation)) {
        enum number_kind kind = visit(pass, value);
        raise_to(pass, cell, kind == NUMBER_FLOAT ? kind : NUMBER_WHOLE);
        convert(pass, value, kind, cell->number == NUMBER_FLOAT ? NUMBER_FLOAT : NUMBER_WHOLE);
    } else {
        need(pass, value, NUMBER_WHOLE);
        need(pass, target, NUMBER_WHOLE);
        return NUMBER_WHOLE;
    }
    return visit(pass, target);
}

static enum number_kind visit_operation(struct pass *pass, struct node *node)
{
    enum operation operation = node->operation;
    if (node->kind == NODE_UNARY && is_arithmetic(operation))
        return visit(pass, node_child(node, 0)) == NUMBER_FLOAT ? NUMBER_FLOAT : NUMBER_WHOLE;
    if (is_arithmetic(operation) || node_is_comparison(node)) {
        enum number_kind kind = visit_pair(pass, node_child(node, 0), node_child(node, 1));
        return kind == NUMBER_FLOAT && is_arithmetic(operation) ? kind : NUMBER_WHOLE;
    }
    vector_each(operand, &node->children) {
        if (operation == OP_NOT || operation == OP_LOGICAL_AND || operation == OP_LOGICAL_OR)
            test(pass, *operand);
        else
            need(pass, *operand, NUMBER_WHOLE);
    }
    return NUMBER_WHOLE;
}

static enum number_kind visit_builtin(struct pass *pass, struct node *node)
{
    enum number_kind of_longs = is_builtin(node, "float_of_bits") ? NUMBER_BITS : NUMBER_WHOLE;
    for (size_t i = 0; i < node->children.count; i++)
        need(pass, node_child(node, i), node->builtin->parameters[i] == 'f' ? NUMBER_FLOAT : of_longs);
    if (is_builtin(node, "bits_of_float"))
        return NUMBER_BITS;
    return node->builtin->result == TYPE_FLOAT ? NUMBER_FLOAT : NUMBER_WHOLE;
}

/* The formats for unread globals are written before it is known which of them are floats. */
static void visit_print(struct pass *pass, struct node *node)
{
    if (!node->print->has_format) {
        vector_each(value, &node->children)
            visit(pass, *value);
        if (pass->converts)
            describe_plain_print(pass->program, node);
        return;
    }
    size_t next = 0;
    vector_each(directive, &node->print->directives) {
        if (directive->style & STYLE_WIDTH_ARGUMENT)
            need(pass, node_child(node, next++), NUMBER_WHOLE);
        if (directive->style & STYLE_PRECISION_ARGUMENT)
            need(pass, node_child(node, next++), NUMBER_WHOLE);
        if (!(directive->style & STYLE_LETTER))
            continue;
        struct node *value = node_child(node, next++);
        enum number_kind kind = visit(pass, value);
        if (node->number && kind == NUMBER_FLOAT)
            directive->style = LETTER_FLOAT;
        convert(pass, value, kind, directive_takes_float(directive) ? NUMBER_FLOAT : NUMBER_WHOLE);
    }
}

/* A loop's variables get their bits as they are, so they are of the array's own kinds. */
static void share(struct pass *pass, struct node *variable, struct type_cell *cell)
{
    if (!variable)
        return;
    raise_to(pass, cell_of(variable), cell->number);
    if ((visit(pass, variable) == NUMBER_FLOAT) != (cell->number == NUMBER_FLOAT) && pass->converts)
        diagnose_error(pass->program->diagnostics, variable->span, TAG_TYPE_MISMATCH,
                       "'%s' is a %s elsewhere, and this loop has another type for it", variable->text,
                       type_name(variable->type))
            ->hint = "give the loop a variable of its own";
}

static void visit_foreach(struct pass *pass, struct node *loop)
{
    struct node *source = node_child(loop, FOREACH_SOURCE);
    const node_list *keys = &node_child(loop, FOREACH_KEYS)->children;
    struct variable *array = source->kind == NODE_INDEX ? node_child(source, 0)->variable : NULL;
    struct type_cell whole = {0};
    visit(pass, source);
    for (size_t i = 0; i < keys->count; i++)
        share(pass, keys->items[i], array ? &array->keys[i] : &whole);
    share(pass, node_child(loop, FOREACH_VALUE), array ? &array->value : &whole);
    need(pass, node_child(loop, FOREACH_LIMIT), NUMBER_WHOLE);
    visit(pass, node_child(loop, FOREACH_BODY));
}

/* C is compiled without floating point, as the kernel is, and would take a float's bits for a long. */
static void refuse_floats_in_c(const struct pass *pass, const struct node *piece)
{
    const char *name = piece->number == EMBEDDED_BODY && pass->routine->result.number == NUMBER_FLOAT
                           ? "STAP_RETVALUE"
                           : NULL;
    vector_each(variable, &piece->children)
        name = (*variable)->variable->value.number == NUMBER_FLOAT ? (*variable)->text : name;
    if (name && pass->converts)
        diagnose_error(pass->program->diagnostics, embedded_start(piece), TAG_TYPE_MISMATCH,
                       "C has only longs and strings, but '%s' is a float", name)
            ->hint = "scale it and pass float_to_long() of that, or pass its float_to_bits()";
}

static enum number_kind kind_of(struct pass *pass, struct node *node)
{
    switch (node->kind) {
    case NODE_FLOAT:
        return NUMBER_FLOAT;
    case NODE_VARIABLE:
        return node->variable->value.number;
    case NODE_INDEX:
    case NODE_IN:
        visit_keys(pass, node);
        return node->kind == NODE_IN ? NUMBER_WHOLE : cell_of(node)->number;
    case NODE_CALL:
        for (size_t i = 0; i < node->children.count; i++)
            give(pass, node_child(node, i), &node->function->locals.items[i]->value);
        return node->function->result.number;
    case NODE_BUILTIN:
        return visit_builtin(pass, node);
    case NODE_UNARY:
    case NODE_BINARY:
        return visit_operation(pass, node);
    case NODE_CONDITIONAL:
        test(pass, node_child(node, 0));
        return visit_pair(pass, node_child(node, 1), node_child(node, 2));
    case NODE_ASSIGN:
    case NODE_POSTFIX:
        return visit_assignment(pass, node);
    case NODE_PRINT:
        visit_print(pass, node);
        break;
    case NODE_FOREACH:
        visit_foreach(pass, node);
        break;
    case NODE_RETURN:
        give(pass, node_child(node, 0), &pass->routine->result);
        break;
    case NODE_EMBEDDED:
        refuse_floats_in_c(pass, node);
        vector_each(variable, &node->children)
            visit(pass, *variable);
        break;
    case NODE_PERCENTILE:
    case NODE_BUCKET:
        visit(pass, node_child(node, 0));
        need(pass, node_child(node, 1), NUMBER_WHOLE);
        break;
    default:
        for (size_t i = 0; i < node->children.count; i++) {
            if ((node->kind == NODE_IF && i == 0) || (node->kind == NODE_LOOP && i == 1))
                test(pass, node_child(node, i));
            else
                visit(pass, node_child(node, i));
        }
    }
    return NUMBER_WHOLE;
}

static enum number_kind visit(struct pass *pass, struct node *node)
{
    enum number_kind kind = node ? kind_of(pass, node) : NUMBER_WHOLE;
    if (kind == NUMBER_FLOAT && pass->converts && node->type == TYPE_LONG)
        node->type = TYPE_FLOAT;
    return kind;
}

static void join(struct pass *pass, struct type_cell *first, struct type_cell *second)
{
    raise_to(pass, first, second->number);
    raise_to(pass, second, first->number);
    if (pass->converts && (first->number == NUMBER_FLOAT) != (second->number == NUMBER_FLOAT))
        diagnose_error(pass->program->diagnostics, second->reason, TAG_TYPE_MISMATCH,
                       "this is a float in one function of its name, and a long in another");
}

static void visit_program(struct pass *pass)
{
    vector_each(item, &pass->program->routines) {
        struct routine *routine = pass->routine = *item;
        blame_routine(pass->program, routine);
        visit(pass, routine->body);
        vector_each(local, &routine->locals)
            if ((*local)->source)
                raise_to(pass, &(*local)->value, (*local)->source->value.number);
        if (!routine->fallback)
            continue;
        join(pass, &routine->result, &routine->fallback->result);
        for (size_t i = 0; i < routine_parameter_count(routine); i++)
            join(pass, &routine->locals.items[i]->value, &routine->fallback->locals.items[i]->value);
    }
}

void find_floats(struct program *program)
{
    for (struct pass pass = {program, .has_changed = true}; pass.has_changed;) {
        pass.has_changed = false;
        visit_program(&pass);
    }
}

/* Each gets a type of its own, before any is changed. */
static void settle_cell(struct type_cell *cell, bool is_second_round)
{
    if (!is_second_round) {
        cell->type = cell_type(cell);
        return;
    }
    cell->parent = NULL;
    cell->type = cell->number == NUMBER_FLOAT && cell->type == TYPE_LONG ? TYPE_FLOAT : cell->type;
}

static void settle_variables(const variable_list *variables, bool is_second_round)
{
    vector_each(variable, variables) {
        settle_cell(&(*variable)->value, is_second_round);
        for (int i = 0; i < (*variable)->key_count; i++)
            settle_cell(&(*variable)->keys[i], is_second_round);
    }
}

void settle_floats(struct program *program)
{
    for (int round = 0; round < 2; round++) {
        settle_variables(&program->globals, round);
        vector_each(routine, &program->routines) {
            settle_variables(&(*routine)->locals, round);
            settle_cell(&(*routine)->result, round);
        }
    }
    visit_program(&(struct pass){program, .converts = true});
    vector_each(global, &program->globals) {
        struct node *initial = (*global)->global->initial;
        if (initial && initial->kind == NODE_NUMBER)
            convert(&(struct pass){program, .converts = true}, initial, NUMBER_WHOLE,
                    (*global)->value.number);
    }
}
