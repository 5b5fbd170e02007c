#include "lang/syntax/unparse.h"

#include <inttypes.h>

void unparse_string(struct buffer *out, const char *text)
{
    buffer_add_text(out, "\"");
    for (; *text; text++) {
        const char *start = text;
        while ((unsigned char)*text >= ' ' && *text != '"' && *text != '\\')
            text++;
        buffer_append(out, start, (size_t)(text - start));
        if (!*text)
            break;
        if (*text == '\n' || *text == '\t')
            buffer_add_text(out, *text == '\n' ? "\\n" : "\\t");
        else if ((unsigned char)*text < ' ')
            buffer_printf(out, "\\%03o", *text);
        else
            buffer_printf(out, "\\%c", *text);
    }
    buffer_add_text(out, "\"");
}

static void put_direction(struct buffer *out, const struct node *node)
{
    if (node->sort_direction)
        buffer_add_text(out, node->sort_direction > 0 ? "+" : "-");
}

static void put_list(struct buffer *out, const char *open, const struct node *node, size_t first,
                     const char *close)
{
    buffer_add_text(out, open);
    if (node->kind == NODE_PRINT && node->print->literal) {
        unparse_string(out, node->print->literal);
        buffer_add_text(out, node->children.count ? ", " : "");
    }
    for (size_t i = first; i < node->children.count; i++) {
        buffer_add_text(out, i > first ? ", " : "");
        unparse_expression(out, node_child(node, i));
        if (node->kind == NODE_BLOCK)
            put_direction(out, node_child(node, i));
    }
    buffer_add_text(out, close);
}

static void put_operand(struct buffer *out, const struct node *node)
{
    bool compound = (node->kind >= NODE_UNARY && node->kind <= NODE_MATCH) ||
                    (node->kind == NODE_NUMBER && node->number < 0);
    buffer_add_text(out, compound ? "(" : "");
    unparse_expression(out, node);
    buffer_add_text(out, compound ? ")" : "");
}

static void put_infix(struct buffer *out, const struct node *node, size_t left, const char *sign,
                      const char *suffix)
{
    put_operand(out, node_child(node, left));
    buffer_printf(out, " %s%s ", sign, suffix);
    put_operand(out, node_child(node, left + 1));
}

static void put_operation(struct buffer *out, const struct node *node)
{
    const char *sign = operation_text(node->operation);
    switch (node->kind) {
    case NODE_UNARY:
        buffer_add_text(out, sign);
        put_operand(out, node_child(node, 0));
        break;
    case NODE_POSTFIX:
        put_operand(out, node_child(node, 0));
        buffer_printf(out, "%s%s", sign, sign);
        break;
    case NODE_CONDITIONAL:
        put_operand(out, node_child(node, 0));
        buffer_add_text(out, " ? ");
        put_infix(out, node, 1, ":", "");
        break;
    case NODE_MATCH:
        put_infix(out, node, 0, node->operation == OP_EQUAL ? "=~" : "!~", "");
        break;
    default:
        put_infix(out, node, 0, sign,
                  node->kind == NODE_ASSIGN && node->operation != OP_ACCUMULATE ? "=" : "");
    }
}

void unparse_expression(struct buffer *out, const struct node *node)
{
    if (!node)
        return;
    switch (node->kind) {
    case NODE_NUMBER:
        buffer_printf(out, "%" PRId64, node->number);
        break;
    case NODE_STRING:
        unparse_string(out, node->text);
        break;
    case NODE_FLOAT:
    case NODE_VARIABLE:
    case NODE_CONTEXT:
    case NODE_EMBEDDED:
        buffer_add_text(out, node->text);
        break;
    case NODE_WILDCARD:
        buffer_add_text(out, "*");
        break;
    case NODE_MEMBER:
        put_operand(out, node_child(node, 0));
        buffer_printf(out, "%s%s", *node->text == '$' ? " " : "->", node->text);
        break;
    case NODE_INDEX:
    case NODE_BUCKET:
        put_operand(out, node_child(node, 0));
        put_list(out, "[", node, 1, "]");
        break;
    case NODE_IN:
        put_list(out, "[", node, 1, "] in ");
        unparse_expression(out, node_child(node, 0));
        break;
    case NODE_CALL:
    case NODE_AT:
    case NODE_BUILTIN:
    case NODE_PRINT:
    case NODE_EXTRACT:
    case NODE_PERCENTILE:
    case NODE_HISTOGRAM:
        buffer_add_text(out, node->text);
        put_list(out, "(", node, 0, ")");
        break;
    default:
        put_operation(out, node);
    }
}

static void put_around(struct buffer *out, const char *before, const struct node *node, const char *after)
{
    buffer_add_text(out, before);
    unparse_expression(out, node);
    buffer_add_text(out, after);
}

static void put_foreach_head(struct buffer *out, const struct node *node)
{
    buffer_add_text(out, "foreach (");
    if (node_child(node, FOREACH_VALUE))
        put_around(out, "", node_child(node, FOREACH_VALUE), " = ");
    put_list(out, "[", node_child(node, FOREACH_KEYS), 0, "] in ");
    unparse_expression(out, node_child(node, FOREACH_SOURCE));
    if (node->text)
        buffer_printf(out, " %s", node->text);
    put_direction(out, node_child(node, FOREACH_SOURCE));
    if (node_child(node, FOREACH_LIMIT))
        put_around(out, " limit ", node_child(node, FOREACH_LIMIT), "");
    buffer_add_text(out, ") ");
}

static void put_line(struct buffer *out, const struct node *node, int indent)
{
    buffer_printf(out, "%*s", indent * 4, "");
    unparse_statement(out, node, indent);
    buffer_add_text(out, "\n");
}

/* Always with braces, so that an `else` cannot change its owner. */
static void put_block(struct buffer *out, const struct node *node, int indent)
{
    buffer_add_text(out, "{\n");
    if (node->kind != NODE_BLOCK)
        put_line(out, node, indent + 1);
    else
        vector_each(child, &node->children)
            if ((*child)->kind != NODE_BLOCK || (*child)->children.count)
                put_line(out, *child, indent + 1);
    buffer_printf(out, "%*s}", indent * 4, "");
}

void unparse_statement(struct buffer *out, const struct node *node, int indent)
{
    switch (node->kind) {
    case NODE_BLOCK:
        put_block(out, node, indent);
        break;
    case NODE_IF:
        put_around(out, "if (", node_child(node, 0), ") ");
        put_block(out, node_child(node, 1), indent);
        if (node_child(node, 2)) {
            buffer_add_text(out, " else ");
            put_block(out, node_child(node, 2), indent);
        }
        break;
    case NODE_LOOP:
        put_around(out, "for (", node_child(node, 0), "; ");
        put_around(out, "", node_child(node, 1), "; ");
        put_around(out, "", node_child(node, 2), ") ");
        put_block(out, node_child(node, 3), indent);
        break;
    case NODE_FOREACH:
        put_foreach_head(out, node);
        put_block(out, node_child(node, FOREACH_BODY), indent);
        break;
    case NODE_TRY:
        buffer_add_text(out, "try ");
        put_block(out, node_child(node, 0), indent);
        buffer_add_text(out, " catch ");
        if (node_child(node, 1))
            put_around(out, "(", node_child(node, 1), ") ");
        put_block(out, node_child(node, 2), indent);
        break;
    case NODE_DELETE:
    case NODE_RETURN:
        put_around(out, node->kind == NODE_DELETE ? "delete " : "return ", node_child(node, 0), ";");
        break;
    case NODE_NEXT:
        buffer_add_text(out, "next;");
        break;
    case NODE_BREAK:
    case NODE_CONTINUE:
        buffer_add_text(out, node->kind == NODE_BREAK ? "break;" : "continue;");
        break;
    default:
        put_around(out, "", node, ";");
    }
}

static void put_components(struct buffer *out, const struct point *point)
{
    vector_each(component, &point->components) {
        buffer_printf(out, "%s%s", component > point->components.items ? "." : "", component->name);
        if (component->argument)
            put_around(out, "(", component->argument, ")");
    }
}

char *point_text(struct arena *arena, const struct point *point)
{
    struct buffer text = {0};
    put_components(&text, point);
    return buffer_finish(&text, arena);
}

char *point_shape(struct arena *arena, const struct point *point)
{
    struct buffer text = {0};
    vector_each(component, &point->components)
        buffer_printf(&text, "%s%s%s", component > point->components.items ? "." : "", component->name,
                      component->argument ? "(...)" : "");
    return buffer_finish(&text, arena);
}

static void put_points(struct buffer *out, const point_list *points)
{
    vector_each(point, points) {
        buffer_add_text(out, point > points->items ? ", " : "");
        put_components(out, *point);
        if ((*point)->optional)
            buffer_add_text(out, (*point)->sufficient ? " !" : " ?");
        if ((*point)->condition)
            put_around(out, " if (", (*point)->condition, ")");
    }
    buffer_add_text(out, " ");
}

static void put_probe(struct buffer *out, const struct probe_declaration *probe)
{
    buffer_add_text(out, "probe ");
    if (probe->names.count) {
        put_points(out, &probe->names);
        buffer_add_text(out, probe->body ? "= " : "+= ");
    }
    put_points(out, &probe->points);
    if (probe->body)
        put_block(out, probe->body, 0);
    if (probe->epilogue) {
        buffer_add_text(out, probe->body ? ", " : "");
        put_block(out, probe->epilogue, 0);
    }
    buffer_add_text(out, "\n");
}

static void put_typed_name(struct buffer *out, const char *name, enum type type)
{
    buffer_printf(out, "%s%s%s", name, type ? ":" : "", type ? type_name(type) : "");
}

static void put_function(struct buffer *out, const struct function_declaration *function)
{
    buffer_add_text(out, function->is_private ? "private function " : "function ");
    put_typed_name(out, function->name, function->type);
    buffer_add_text(out, "(");
    vector_each(parameter, &function->parameters) {
        buffer_add_text(out, parameter > function->parameters.items ? ", " : "");
        put_typed_name(out, parameter->name, parameter->type);
    }
    buffer_add_text(out, ") ");
    if (function->priority != 1)
        buffer_printf(out, ":%" PRId64 " ", function->priority);
    const struct node *first = function->body->children.count ? node_child(function->body, 0) : NULL;
    const struct node *value = first && first->kind == NODE_RETURN ? node_child(first, 0) : NULL;
    if (value && value->kind == NODE_EMBEDDED && value->number == EMBEDDED_BODY)
        buffer_add_text(out, value->text);
    else
        put_block(out, function->body, 0);
    buffer_add_text(out, "\n");
}

static void put_global(struct buffer *out, const struct global_declaration *global)
{
    buffer_printf(out, "%sglobal %s%s", global->is_private ? "private " : "", global->name,
                  global->wraps ? "%" : "");
    if (global->size)
        buffer_printf(out, "[%" PRId64 "]", global->size);
    put_around(out, global->initial ? " = " : "", global->initial, "\n");
}

void unparse_unit(struct buffer *out, const struct unit *unit)
{
    vector_each(code, &unit->embedded)
        buffer_printf(out, "%s\n", (*code)->text);
    vector_each(global, &unit->globals)
        put_global(out, *global);
    vector_each(function, &unit->functions)
        put_function(out, *function);
    vector_each(alias, &unit->aliases)
        put_probe(out, *alias);
    vector_each(probe, &unit->probes)
        put_probe(out, *probe);
}
