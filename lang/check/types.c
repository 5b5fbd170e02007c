/* Type inference. Things that must have the same type are joined into one set, in any order, and a set takes
 * the first type that anything gives it. Functions have one type for all their callers. */
#include "lang/check/passes.h"

#include <string.h>

#include "lang/check/builtins.h"

struct inference {
    struct program *program;
    struct routine *routine;
    bool returns_value;
};

static struct type_cell *root_of(struct type_cell *cell)
{
    for (; cell->parent; cell = cell->parent)
        if (cell->parent->parent)
            cell->parent = cell->parent->parent;
    return cell;
}

enum type cell_type(const struct type_cell *cell)
{
    return root_of((struct type_cell *)cell)->type;
}

static struct type_cell *new_cell(struct inference *inference, enum type type, struct span reason)
{
    return arena_copy(inference->program->arena,
                      &(struct type_cell){.type = type == TYPE_FLOAT ? TYPE_LONG : type, .reason = reason},
                      sizeof(struct type_cell));
}

static const char *with_article(enum type type)
{
    static const char *const NAMES[] = {"?",           "a long", "a string", "a float", "an aggregate",
                                        "a histogram", "nothing"};
    return NAMES[type];
}

static const char *conversion_hint(enum type wanted, enum type found)
{
    if (wanted == TYPE_STAT || found == TYPE_STAT)
        return "an aggregate takes values with <<<, and gives them through @count, @sum, @min, @max or @avg";
    if (wanted == TYPE_STRING && found == TYPE_LONG)
        return "sprint() makes a string of a number, and user_string() reads one at an address";
    return wanted == TYPE_LONG && found == TYPE_STRING
               ? "strtol() makes a number of a string, and '.' joins strings"
               : NULL;
}

static bool same_place(const struct span *a, const struct span *b)
{
    return a->source == b->source && a->start == b->start;
}

static void explain(struct inference *inference, struct diagnostic *error, const struct type_cell *cell)
{
    if (!same_place(&cell->reason, &error->span))
        diagnostic_add_note(
            inference->program->diagnostics, error, cell->reason,
            arena_printf(inference->program->arena, "the type %s comes from here", type_name(cell->type)));
}

static void unify(struct inference *inference, struct type_cell *wanted, struct type_cell *found,
                  struct span where)
{
    wanted = root_of(wanted);
    found = root_of(found);
    if (wanted == found)
        return;
    if (!wanted->type) {
        wanted->parent = found;
    } else if (!found->type) {
        found->parent = wanted;
    } else if (wanted->type != found->type) {
        struct diagnostic *error = diagnose_error(inference->program->diagnostics, where, TAG_TYPE_MISMATCH,
                                                  "expected %s, but this is %s", with_article(wanted->type),
                                                  with_article(found->type));
        explain(inference, error, wanted);
        explain(inference, error, found);
        error->hint = conversion_hint(wanted->type, found->type);
    }
}

static struct type_cell *infer(struct inference *inference, struct node *node);

static void expect_cell(struct inference *inference, struct node *node, struct type_cell *cell)
{
    if (node)
        unify(inference, cell, infer(inference, node), node->span);
}

static void expect(struct inference *inference, struct node *node, enum type type)
{
    if (node)
        expect_cell(inference, node, new_cell(inference, type, node->span));
}

static void expect_condition(struct inference *inference, struct node *node)
{
    const struct diagnostics *diagnostics = inference->program->diagnostics;
    size_t known = diagnostics->list.count;
    expect(inference, node, TYPE_LONG);
    if (diagnostics->list.count > known && node->kind == NODE_ASSIGN && node->operation == OP_NONE)
        vector_last(&diagnostics->list)->hint = "'=' assigns, and '==' compares";
}

static const char *shape_name(struct arena *arena, int key_count)
{
    return key_count ? arena_printf(arena, "an array with %d key%s", key_count, key_count == 1 ? "" : "s")
                     : "a single value";
}

static bool expect_shape(struct inference *inference, struct variable *variable, int key_count,
                         struct span where)
{
    if (variable->key_count < 0) {
        variable->key_count = key_count;
        variable->shape_reason = where;
    }
    if (variable->key_count == key_count)
        return true;
    struct program *program = inference->program;
    struct diagnostic *error =
        diagnose_error(program->diagnostics, where, TAG_ARITY, "'%s' is used here as %s", variable->name,
                       shape_name(program->arena, key_count));
    diagnostic_add_note(
        program->diagnostics, error, variable->shape_reason,
        arena_printf(program->arena, "but here it is %s", shape_name(program->arena, variable->key_count)));
    return false;
}

static struct type_cell *infer_element(struct inference *inference, struct node *node)
{
    struct variable *array = node_child(node, 0)->variable;
    bool fits = expect_shape(inference, array, (int)node->children.count - 1, node->span);
    for (size_t i = 1; i < node->children.count; i++)
        expect_cell(inference, node_child(node, i),
                    fits ? &array->keys[i - 1] : new_cell(inference, TYPE_UNKNOWN, node->span));
    return &array->value;
}

static enum type operand_type(enum operation operation)
{
    return operation == OP_CONCATENATE ? TYPE_STRING : TYPE_LONG;
}

static struct type_cell *infer_assignment(struct inference *inference, struct node *node)
{
    struct node *target = node_child(node, 0);
    struct node *value = node_child(node, 1);
    if (node->operation == OP_NONE) {
        expect_cell(inference, value, infer(inference, target));
    } else {
        expect(inference, target,
               node->operation == OP_ACCUMULATE ? TYPE_STAT : operand_type(node->operation));
        expect(inference, value, operand_type(node->operation));
    }
    return value->cell;
}

static void infer_print(struct inference *inference, struct node *node)
{
    if (!node->print->has_format) {
        vector_each(value, &node->children)
            infer(inference, *value);
        return;
    }
    size_t next = 0;
    vector_each(directive, &node->print->directives) {
        if (directive->style & STYLE_WIDTH_ARGUMENT)
            expect(inference, node_child(node, next++), TYPE_LONG);
        if (directive->style & STYLE_PRECISION_ARGUMENT)
            expect(inference, node_child(node, next++), TYPE_LONG);
        if (directive->style & STYLE_LETTER)
            expect(inference, node_child(node, next++),
                   (directive->style & STYLE_LETTER) == 's' ? TYPE_STRING : TYPE_LONG);
    }
}

/* To the language, C's `$point.x` is two things joined by a dot. */
static const char *dot_hint(const struct node *join)
{
    const struct node *left = node_child(join, 0);
    const struct node *right = node_child(join, 1);
    bool is_member = left->span.source && left->span.source == right->span.source &&
                     left->span.end + 1 == right->span.start &&
                     left->span.source->text[left->span.start] == '$' && right->kind == NODE_VARIABLE;
    return is_member ? "'.' joins strings; write -> for a member, also where C has a dot" : NULL;
}

static void infer_concatenation(struct inference *inference, struct node *join)
{
    struct node *left = node_child(join, 0);
    struct type_cell *cell = infer(inference, left);
    const char *hint = cell_type(cell) == TYPE_LONG ? dot_hint(join) : NULL;
    if (hint) {
        diagnose_error(inference->program->diagnostics, left->span, TAG_TYPE_MISMATCH,
                       "expected a string, but this is a long")
            ->hint = hint;
        return;
    }
    unify(inference, new_cell(inference, TYPE_STRING, left->span), cell, left->span);
    expect(inference, node_child(join, 1), TYPE_STRING);
}

/* For the nodes whose type follows from their kind. */
static enum type infer_fixed(struct inference *inference, struct node *node)
{
    switch (node->kind) {
    case NODE_STRING:
        return TYPE_STRING;
    case NODE_IN:
        infer_element(inference, node);
        return TYPE_LONG;
    case NODE_BUILTIN:
        for (size_t i = 0; i < node->children.count; i++)
            expect(inference, node_child(node, i),
                   node->builtin->parameters[i] == 's' ? TYPE_STRING : TYPE_LONG);
        return node->builtin->result;
    case NODE_PRINT:
        infer_print(inference, node);
        return node->print->destination == TO_STRING ? TYPE_STRING : TYPE_VOID;
    case NODE_EXTRACT:
    case NODE_HISTOGRAM:
        expect(inference, node_child(node, 0), TYPE_STAT);
        return node->kind == NODE_EXTRACT ? TYPE_LONG : TYPE_HISTOGRAM;
    case NODE_PERCENTILE:
        expect(inference, node_child(node, 0), TYPE_STAT);
        expect(inference, node_child(node, 1), TYPE_LONG);
        return TYPE_LONG;
    case NODE_BUCKET:
        infer(inference, node_child(node, 0));
        expect(inference, node_child(node, 1), TYPE_LONG);
        return TYPE_LONG;
    case NODE_EMBEDDED:
        vector_each(variable, &node->children)
            infer(inference, *variable);
        if (node->number == EMBEDDED_BODY)
            return TYPE_UNKNOWN;
        return strstr(node->text, "/* string */") ? TYPE_STRING : TYPE_LONG;
    case NODE_WILDCARD:
        return TYPE_UNKNOWN;
    default:
        if (node_is_comparison(node))
            expect_cell(inference, node_child(node, 1), infer(inference, node_child(node, 0)));
        else if (node->operation == OP_CONCATENATE)
            infer_concatenation(inference, node);
        else
            vector_each(operand, &node->children)
                expect(inference, *operand,
                       node->kind == NODE_MATCH ? TYPE_STRING : operand_type(node->operation));
        return operand_type(node->operation);
    }
}

static struct type_cell *infer(struct inference *inference, struct node *node)
{
    switch (node->kind) {
    case NODE_VARIABLE:
        expect_shape(inference, node->variable, 0, node->span);
        return node->cell = &node->variable->value;
    case NODE_INDEX:
        return node->cell = infer_element(inference, node);
    case NODE_CALL:
        for (size_t i = 0; i < node->children.count; i++)
            expect_cell(inference, node_child(node, i), &node->function->locals.items[i]->value);
        return node->cell = &node->function->result;
    case NODE_CONDITIONAL:
        expect(inference, node_child(node, 0), TYPE_LONG);
        node->cell = infer(inference, node_child(node, 1));
        expect_cell(inference, node_child(node, 2), node->cell);
        return node->cell;
    case NODE_ASSIGN:
    case NODE_POSTFIX:
        return node->cell = infer_assignment(inference, node);
    default:
        return node->cell = new_cell(inference, infer_fixed(inference, node), node->span);
    }
}

static void infer_foreach(struct inference *inference, struct node *loop)
{
    struct node *source = node_child(loop, FOREACH_SOURCE);
    struct node *keys = node_child(loop, FOREACH_KEYS);
    infer(inference, source);
    expect(inference, node_child(loop, FOREACH_LIMIT), TYPE_LONG);
    if (source->kind == NODE_HISTOGRAM) {
        if (keys->children.count != 1)
            diagnose_error(inference->program->diagnostics, keys->span, TAG_ARITY,
                           "a histogram has one index");
        expect(inference, node_child(keys, 0), TYPE_LONG);
        expect(inference, node_child(loop, FOREACH_VALUE), TYPE_LONG);
    } else if (source->kind == NODE_INDEX) {
        struct variable *array = node_child(source, 0)->variable;
        if (array->key_count == (int)source->children.count - 1 &&
            expect_shape(inference, array, (int)keys->children.count, keys->span))
            for (size_t i = 0; i < keys->children.count; i++)
                expect_cell(inference, node_child(keys, i), &array->keys[i]);
        expect_cell(inference, node_child(loop, FOREACH_VALUE), &array->value);
        if (loop->text)
            unify(inference, new_cell(inference, TYPE_STAT, source->span), &array->value, source->span);
    }
}

static bool is_dead_store(const struct node *node)
{
    const struct node *target =
        node->kind == NODE_ASSIGN && node->operation == OP_NONE ? node_child(node, 0) : NULL;
    return target && target->kind == NODE_VARIABLE && !target->variable->global &&
           target->variable->uses == USE_WRITE;
}

/* A local that nothing reads may be given values of any type. */
static void infer_dead_store(struct inference *inference, struct node *store)
{
    struct type_cell *wanted = infer(inference, node_child(store, 0));
    struct node *value = node_child(store, 1);
    store->cell = infer(inference, value);
    if (cell_type(wanted) && cell_type(store->cell) && cell_type(wanted) != cell_type(store->cell))
        *store = *value;
    else
        unify(inference, wanted, store->cell, value->span);
}

static void infer_statement(struct inference *inference, struct node *node)
{
    if (!node)
        return;
    switch (node->kind) {
    case NODE_BLOCK:
    case NODE_IF:
    case NODE_LOOP:
    case NODE_TRY:
        for (size_t i = 0; i < node->children.count; i++) {
            if (node->kind == NODE_TRY && i == 1)
                expect(inference, node_child(node, i), TYPE_STRING);
            else if ((node->kind == NODE_IF && i == 0) || (node->kind == NODE_LOOP && i == 1))
                expect_condition(inference, node_child(node, i));
            else
                infer_statement(inference, node_child(node, i));
        }
        break;
    case NODE_FOREACH:
        infer_foreach(inference, node);
        infer_statement(inference, node_child(node, FOREACH_BODY));
        break;
    case NODE_DELETE:
        /* A bare name may be a whole array. */
        if (node_child(node, 0)->kind != NODE_VARIABLE)
            infer(inference, node_child(node, 0));
        break;
    case NODE_RETURN:
        inference->returns_value |= node_child(node, 0) != NULL;
        expect_cell(inference, node_child(node, 0), &inference->routine->result);
        break;
    case NODE_NEXT:
    case NODE_BREAK:
    case NODE_CONTINUE:
        break;
    default:
        if (is_dead_store(node))
            infer_dead_store(inference, node);
        else
            infer(inference, node);
    }
}

void infer_statement_types(struct program *program, struct routine *routine, struct node *statement)
{
    infer_statement(&(struct inference){program, routine, false}, statement);
}

void infer_types(struct program *program, struct routine *routine)
{
    struct inference inference = {program, routine, false};
    infer_statement(&inference, routine->body);
    struct routine *fallback = routine->fallback;
    if (fallback) {
        unify(&inference, &routine->result, &fallback->result, fallback->span);
        for (size_t i = 0; i < routine->function->parameters.count; i++)
            unify(&inference, &routine->locals.items[i]->value, &fallback->locals.items[i]->value,
                  fallback->span);
    }
    routine->returns_value = inference.returns_value || (routine->function && routine->function->type);
}
