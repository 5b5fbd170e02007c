#include "lang/syntax/tree.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

struct node *node_new(struct arena *arena, enum node_kind kind, struct span span)
{
    struct node *node = arena_new(arena, struct node);
    node->kind = kind;
    node->span = span;
    return node;
}

struct node *node_add(struct arena *arena, struct node *parent, struct node *child)
{
    vector_push(arena, &parent->children, child);
    if (child && child->height >= parent->height)
        parent->height = child->height + 1;
    return parent;
}

struct node *node_number(struct arena *arena, struct span span, int64_t number)
{
    struct node *node = node_new(arena, NODE_NUMBER, span);
    node->number = number;
    return node;
}

struct node *node_named(struct arena *arena, enum node_kind kind, struct span span, const char *text)
{
    struct node *node = node_new(arena, kind, span);
    node->text = text;
    return node;
}

struct node *node_operation(struct arena *arena, enum node_kind kind, enum operation operation,
                            struct node *left, struct node *right)
{
    struct node *node = node_add(arena, node_new(arena, kind, left->span), left);
    node->operation = operation;
    if (!right)
        return node;
    node->span = span_join(left->span, right->span);
    return node_add(arena, node, right);
}

struct node *node_choice(struct arena *arena, enum node_kind kind, struct span span, struct node *condition,
                         struct node *then, struct node *otherwise)
{
    struct node *choice = node_add(arena, node_new(arena, kind, span), condition);
    return node_add(arena, node_add(arena, choice, then), otherwise);
}

struct node *node_next_unless(struct arena *arena, struct span span, struct node *condition)
{
    return node_choice(arena, NODE_IF, span, node_operation(arena, NODE_UNARY, OP_NOT, condition, NULL),
                       node_new(arena, NODE_NEXT, span), NULL);
}

struct node *node_call(struct arena *arena, struct span span, const char *name, ...)
{
    struct node *call = node_named(arena, NODE_CALL, span, name);
    va_list arguments;
    va_start(arguments, name);
    for (struct node *argument; (argument = va_arg(arguments, struct node *));)
        node_add(arena, call, argument);
    va_end(arguments);
    return call;
}

struct node *node_float(struct arena *arena, struct span span, const char *text)
{
    struct node *node = node_named(arena, NODE_FLOAT, span, text);
    /* A script's point is the same in every locale. */
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    double value = strtod_l(text, NULL, plain);
    freelocale(plain);
    memcpy(&node->number, &value, sizeof value);
    return node;
}

struct node *node_copy(struct arena *arena, const struct node *node)
{
    if (!node)
        return NULL;
    struct node *copy = arena_copy(arena, node, sizeof *node);
    copy->children = (node_list){0};
    vector_each(child, &node->children)
        node_add(arena, copy, node_copy(arena, *child));
    return copy;
}

bool node_any(const struct node *node, bool (*test)(const struct node *node, const void *data),
              const void *data)
{
    if (!node)
        return false;
    if (test(node, data))
        return true;
    vector_each(child, &node->children)
        if (node_any(*child, test, data))
            return true;
    return false;
}

static bool has_kind(const struct node *node, const void *kind)
{
    return node->kind == *(const enum node_kind *)kind;
}

bool node_contains(const struct node *node, enum node_kind kind)
{
    return node_any(node, has_kind, &kind);
}

struct node *node_base_variable(const struct node *node)
{
    if (node->kind == NODE_INDEX || node->kind == NODE_IN)
        node = node_child(node, 0);
    return node->kind == NODE_VARIABLE ? (struct node *)node : NULL;
}

bool node_is_named(const struct node *node, const char *name)
{
    return node->kind == NODE_AT && strcmp(node->text, name) == 0;
}

bool node_is_comparison(const struct node *node)
{
    return node->kind == NODE_BINARY && node->operation >= OP_EQUAL && node->operation <= OP_GREATER_EQUAL;
}

const char *type_name(enum type type)
{
    static const char *const names[] = {"unknown",   "long",      "string", "float",
                                        "aggregate", "histogram", "nothing"};
    return names[type];
}

const char *operation_text(enum operation operation)
{
    static const char *const texts[] = {"",   "+",  "-", "*",   "/",  "%", "<<", ">>", ">>>",
                                        "&",  "|",  "^", "==",  "!=", "<", "<=", ">",  ">=",
                                        "&&", "||", ".", "<<<", "!",  "~", "&"};
    return texts[operation];
}
