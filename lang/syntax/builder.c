#include "lang/syntax/builder.h"

#include <string.h>

#include "lang/syntax/parser.tab.h"

enum {
    MAX_POINTS = 10000,
    MAX_ARRAY_SIZE = 1000000000
};

struct unit *parse_source(struct reader *reader, const struct source *source)
{
    struct diagnostics *diagnostics = reader->diagnostics;
    struct parser parser = {.arena = diagnostics->arena, .diagnostics = diagnostics};
    parser.unit = arena_new(parser.arena, struct unit);
    parser.unit->source = source;

    struct map macros = {0};
    token_list tokens = lex(parser.arena, source);
    tokens = preprocess(reader, &tokens, &macros);
    parser.tokens = finish_tokens(diagnostics, &tokens);
    parser.end = (struct token){.kind = TOKEN_END, .span = {.source = source}};
    if (parser.tokens.count) {
        parser.end.span = vector_last(&parser.tokens).span;
        parser.end.span.start = parser.end.span.end;
    }
    script_parse(&parser);
    return parser.unit;
}

static const struct token *token_at(const struct parser *parser, size_t index)
{
    return index < parser->tokens.count ? &parser->tokens.items[index] : &parser->end;
}

const struct token *parser_next_token(struct parser *parser)
{
    return token_at(parser, parser->next++);
}

static bool starts_declaration(int kind)
{
    return kind == TOKEN_PROBE || kind == TOKEN_GLOBAL || kind == TOKEN_FUNCTION || kind == TOKEN_PRIVATE ||
           kind == TOKEN_END;
}

void parser_skip_declaration(struct parser *parser, int lookahead)
{
    if (starts_declaration(lookahead))
        parser->next--;
    while (!starts_declaration(token_at(parser, parser->next)->kind))
        parser->next++;
}

/* The innermost bracket that is still open at token `at`, or NULL. */
static const struct token *open_bracket(const struct parser *parser, size_t at)
{
    for (int depth = 0; at-- > 0;) {
        int kind = token_at(parser, at)->kind;
        if (starts_declaration(kind))
            break;
        depth += (kind == ')' || kind == ']' || kind == '}') -
                 (kind == '(' || kind == '[' || kind == '{' || kind == TOKEN_CHOICE);
        if (depth < 0)
            return token_at(parser, at);
    }
    return NULL;
}

/* Bison lists every token that could come next. Name the idea instead. */
static const char *summarise(struct arena *arena, const text_list *expected)
{
    if (text_list_has(expected, "'probe'"))
        return "'probe', 'function' or 'global'";
    if (text_list_has(expected, "'while'"))
        return text_list_has(expected, "'}'") ? "a statement or '}'" : "a statement";
    if (text_list_has(expected, "a $variable"))
        return "an expression";
    if (text_list_has(expected, "'{' of a choice"))
        return "a probe point";
    static const char *const CLOSERS[] = {"')'", "']'", "','", "':'", "';'", "'{'"};
    text_list shown = {0};
    for (size_t i = 0; i < COUNT_OF(CLOSERS) && expected->count > 4; i++)
        if (text_list_has(expected, CLOSERS[i]))
            vector_push(arena, &shown, CLOSERS[i]);
    return text_list_join(arena, shown.count ? &shown : expected, " or ");
}

void parser_report_syntax(struct parser *parser, const text_list *expected)
{
    size_t at = parser->next - 1;
    const struct token *token = token_at(parser, at);
    const char *found = token->kind == TOKEN_STRING ? "a string" : "the end of the script";
    if (token->kind != TOKEN_END && token->kind != TOKEN_STRING)
        found = arena_printf(parser->arena, "'%s'", token->text);
    struct diagnostic *error =
        diagnose_error(parser->diagnostics, token->span, TAG_SYNTAX, "expected %s, but found %s",
                       summarise(parser->arena, expected), found);

    const struct token *bracket = open_bracket(parser, at);
    if (bracket && (starts_declaration(token->kind) || (token->kind == '}' && bracket->kind != '{')))
        diagnostic_add_note(parser->diagnostics, error, bracket->span,
                            arena_printf(parser->arena, "this '%s' is not closed", bracket->text));
    if (token->kind == TOKEN_NAME && text_list_has(expected, "'probe'")) {
        const char *keywords[] = {"probe", "function", "global"};
        error->hint = suggest_name(parser->arena, token->text, &(text_list){keywords, COUNT_OF(keywords), 0});
    }
}

void parser_report_depth(struct parser *parser, struct span span)
{
    diagnose_error(parser->diagnostics, span, TAG_TOO_DEEP, "this is nested more than %d levels deep",
                   MAX_TREE_HEIGHT)
        ->hint = "split it into several statements or functions";
}

static struct node *limit_height(struct parser *parser, struct node *node)
{
    if (!node || node->height <= MAX_TREE_HEIGHT)
        return node;
    parser_report_depth(parser, node->span);
    return node_new(parser->arena, NODE_BLOCK, node->span);
}

struct node *build_node(struct parser *parser, enum node_kind kind, struct span span, struct node **children,
                        size_t count)
{
    struct node *node = node_new(parser->arena, kind, span);
    for (size_t i = 0; i < count; i++)
        node_add(parser->arena, node, children[i]);
    return node;
}

struct node *build_call(enum node_kind kind, const struct token *name, struct span span,
                        struct node *arguments)
{
    arguments->kind = kind;
    arguments->text = name->text;
    arguments->span = span;
    return arguments;
}

struct node *build_index(struct parser *parser, enum node_kind kind, struct span span, struct node *base,
                         const struct node *keys)
{
    struct node *node = build_node(parser, kind, span, &base, 1);
    vector_each(key, &keys->children)
        node_add(parser->arena, node, *key);
    return node;
}

struct node *build_prefix(struct parser *parser, struct span span, enum operation operation,
                          struct node *operand)
{
    if (operand->kind == NODE_NUMBER && operation == OP_SUBTRACT)
        return node_number(parser->arena, span, (int64_t)-(uint64_t)operand->number);
    struct node *node = node_operation(parser->arena, NODE_UNARY, operation, operand, NULL);
    node->span = span;
    return node;
}

/* Wraps the array, until build_foreach() moves the extractor to the loop. */
struct node *build_sort_extractor(struct parser *parser, struct node *array, const struct token *extractor)
{
    if (!array->sort_direction)
        diagnose_error(parser->diagnostics, extractor->span, TAG_SYNTAX, "expected '+' or '-' after %s",
                       extractor->text);
    struct node *wrapper = build_node(parser, NODE_EXTRACT, extractor->span, &array, 1);
    wrapper->text = extractor->text;
    return wrapper;
}

struct node *build_foreach(struct parser *parser, struct node *loop)
{
    struct node **source = &loop->children.items[FOREACH_SOURCE];
    if ((*source)->kind == NODE_EXTRACT) {
        loop->text = (*source)->text;
        *source = node_child(*source, 0);
    }
    struct node *value = node_child(loop, FOREACH_VALUE);
    if (value && value->sort_direction && (*source)->sort_direction)
        diagnose_error(parser->diagnostics, value->span, TAG_SYNTAX, "a foreach can sort by only one thing");
    if (value && value->sort_direction) {
        (*source)->sort_direction = value->sort_direction;
        value->sort_direction = 0;
    }
    bool sorted = (*source)->sort_direction;
    vector_each(key, &node_child(loop, FOREACH_KEYS)->children) {
        if ((*key)->sort_direction && sorted)
            diagnose_error(parser->diagnostics, (*key)->span, TAG_SYNTAX,
                           "a foreach can sort by only one thing");
        sorted |= (*key)->sort_direction != 0;
    }
    return loop;
}

enum type build_type(struct parser *parser, const struct token *name)
{
    for (enum type type = TYPE_LONG; type <= TYPE_FLOAT; type++)
        if (strcmp(name->text, type_name(type)) == 0)
            return type;
    diagnose_error(parser->diagnostics, name->span, TAG_SYNTAX,
                   "expected 'long', 'float' or 'string', but found '%s'", name->text);
    return TYPE_UNKNOWN;
}

int64_t build_size(struct parser *parser, const struct token *number)
{
    if (number->number <= 0 || number->number > MAX_ARRAY_SIZE)
        diagnose_error(parser->diagnostics, number->span, TAG_ARRAY_SIZE,
                       "an array's size must be from 1 to %d", MAX_ARRAY_SIZE);
    return number->number;
}

point_list points_single(struct parser *parser, const struct token *name, struct node *argument)
{
    struct point *point = arena_new(parser->arena, struct point);
    point->span = name->span;
    vector_push(parser->arena, &point->components, (struct point_component){name->text, argument});
    point_list list = {0};
    vector_push(parser->arena, &list, point);
    return list;
}

point_list points_append(struct parser *parser, point_list first, point_list second)
{
    vector_each(point, &second)
        vector_push(parser->arena, &first, *point);
    return first;
}

static struct node *both(struct parser *parser, struct node *first, struct node *second)
{
    if (!first || !second)
        return first ? first : second;
    return limit_height(parser, node_operation(parser->arena, NODE_BINARY, OP_LOGICAL_AND, first, second));
}

point_list points_product(struct parser *parser, point_list heads, point_list tails)
{
    enum {
        MAX_COMPONENTS = 32
    };
    if (heads.count * tails.count > MAX_POINTS ||
        vector_last(&heads)->components.count + vector_last(&tails)->components.count > MAX_COMPONENTS) {
        diagnose_error(parser->diagnostics, heads.items[0]->span, TAG_TOO_LARGE,
                       "a probe point can have %d parts and expand to %d points", MAX_COMPONENTS, MAX_POINTS);
        return heads;
    }
    point_list product = {0};
    vector_each(head, &heads) {
        vector_each(tail, &tails) {
            struct point *point = arena_new(parser->arena, struct point);
            point->span = (*head)->span;
            point->optional = (*head)->optional || (*tail)->optional;
            point->sufficient = (*head)->sufficient || (*tail)->sufficient;
            point->condition = both(parser, (*head)->condition, (*tail)->condition);
            vector_each(component, &(*head)->components)
                vector_push(parser->arena, &point->components, *component);
            vector_each(component, &(*tail)->components)
                vector_push(parser->arena, &point->components, *component);
            vector_push(parser->arena, &product, point);
        }
    }
    return product;
}

point_list points_qualify(struct parser *parser, point_list points, struct span span, bool optional,
                          bool sufficient, struct node *condition)
{
    vector_each(point, &points) {
        (*point)->span = span;
        (*point)->optional |= optional;
        (*point)->condition = both(parser, (*point)->condition, limit_height(parser, condition));
    }
    vector_last(&points)->sufficient |= sufficient;
    return points;
}

void declare_probe(struct parser *parser, struct span span, const point_list *names, const point_list *points,
                   struct node *body, struct node *epilogue)
{
    struct probe_declaration *probe = arena_new(parser->arena, struct probe_declaration);
    probe->span = span;
    probe->points = *points;
    probe->body = limit_height(parser, body);
    probe->epilogue = limit_height(parser, epilogue);
    if (names)
        probe->names = *names;
    vector_push(parser->arena, names ? &parser->unit->aliases : &parser->unit->probes, probe);
}

void declare_function(struct parser *parser, struct function_declaration function)
{
    function.body = limit_height(parser, function.body);
    vector_push(parser->arena, &parser->unit->functions,
                arena_copy(parser->arena, &function, sizeof function));
}

void declare_global(struct parser *parser, const struct token *name, bool wraps, int64_t size,
                    struct node *initial)
{
    struct unit *unit = parser->unit;
    const struct global_declaration *earlier = map_get(&unit->global_names, name->text);
    if (earlier) {
        struct diagnostic *error = diagnose_error(parser->diagnostics, name->span, TAG_DUPLICATE,
                                                  "global '%s' is declared twice", name->text);
        diagnostic_add_note(parser->diagnostics, error, earlier->span, "the first declaration is here");
        return;
    }
    struct global_declaration *global = arena_new(parser->arena, struct global_declaration);
    *global =
        (struct global_declaration){name->text, name->span, parser->in_private, wraps, size, initial, NULL};
    vector_push(parser->arena, &unit->globals, global);
    map_put(parser->arena, &unit->global_names, name->text, global);
}
