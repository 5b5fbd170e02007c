/* Script arguments and macros. Conditionals come last, in conditional.c. */
#include "lang/syntax/parser.tab.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_MACRO_DEPTH = 100,
    MAX_EXPANDED_TOKENS = 2000000
};

struct expander {
    struct reader *reader;
    struct arena *arena;
    struct map *macros;
    size_t produced;
    bool gave_up;
};

struct cursor {
    const token_list *tokens;
    size_t next;
};

static const struct token *peek(const struct cursor *cursor)
{
    return cursor->next < cursor->tokens->count ? &cursor->tokens->items[cursor->next] : NULL;
}

static const struct token *accept(struct cursor *cursor, int kind)
{
    const struct token *token = peek(cursor);
    if (!token || token->kind != kind)
        return NULL;
    cursor->next++;
    return token;
}

static void paste_argument(struct reader *reader, const struct token *use, token_list *out)
{
    struct arena *arena = reader->diagnostics->arena;
    const text_list *arguments = &reader->environment->arguments;
    size_t number = strtoul(use->text + 1, NULL, 10);
    const char *value = arena_printf(arena, "%zu", arguments->count);
    reader->has_read_arguments = true;
    if (use->text[1] != '#') {
        /* A missing argument stays as it is. That is no error if a conditional drops it. */
        if (number == 0 || number > arguments->count) {
            vector_push(arena, out, *use);
            return;
        }
        value = arguments->items[number - 1];
    }
    if (use->text[0] == '@') {
        vector_push(arena, out, (struct token){TOKEN_STRING, use->span, value, 0});
        return;
    }
    const char *name = arena_printf(arena, "<argument %s>", use->text + 1);
    token_list pasted = lex(arena, source_new(arena, name, value, strlen(value), SOURCE_TAPSET));
    vector_each(token, &pasted) {
        token->span.from = arena_copy(arena, &use->span, sizeof use->span);
        vector_push(arena, out, *token);
    }
}

static bool read_parameters(struct arena *arena, struct cursor *cursor, text_list *parameters)
{
    if (!accept(cursor, '(') || accept(cursor, ')'))
        return true;
    do {
        const struct token *name = accept(cursor, TOKEN_NAME);
        if (!name)
            return false;
        vector_push(arena, parameters, name->text);
    } while (accept(cursor, ','));
    return accept(cursor, ')');
}

static bool read_body(struct arena *arena, struct cursor *cursor, token_list *body)
{
    if (!accept(cursor, TOKEN_OPEN))
        return false;
    int depth = 1;
    for (const struct token *token; (token = peek(cursor));) {
        cursor->next++;
        depth += (token->kind == TOKEN_OPEN) - (token->kind == TOKEN_CLOSE);
        if (depth == 0)
            return true;
        vector_push(arena, body, *token);
    }
    return false;
}

static void define(struct expander *expander, struct cursor *cursor, const struct token *keyword)
{
    struct diagnostics *diagnostics = expander->reader->diagnostics;
    struct macro *macro = arena_new(expander->arena, struct macro);
    const struct token *name = accept(cursor, TOKEN_NAME);
    if (!name || !read_parameters(expander->arena, cursor, &macro->parameters) ||
        !read_body(expander->arena, cursor, &macro->body)) {
        diagnose_error(diagnostics, keyword->span, TAG_MACRO, "this macro definition is malformed")->hint =
            "write @define NAME(PARAMETER, ...) %( BODY %)";
        expander->gave_up = true;
        return;
    }
    macro->span = name->span;
    const struct macro *earlier = map_get(expander->macros, name->text);
    if (earlier)
        diagnostic_add_note(
            diagnostics,
            diagnose_error(diagnostics, name->span, TAG_DUPLICATE, "macro @%s is defined twice", name->text),
            earlier->span, "the first definition is here");
    map_put(expander->arena, expander->macros, name->text, macro);
}

/* The macro being expanded. Its arguments are already expanded. */
struct expansion {
    const struct macro *macro;
    VECTOR(token_list) arguments;
    const struct span *use;
    int depth;
};

static void expand(struct expander *expander, const token_list *tokens, const struct expansion *inside,
                   token_list *out);

static void give_up(struct expander *expander, struct span span, const char *why)
{
    if (!expander->gave_up)
        diagnose_error(expander->reader->diagnostics, span, TAG_MACRO, "%s", why);
    expander->gave_up = true;
}

static int nesting_change(int kind)
{
    return (kind == '(' || kind == '[' || kind == TOKEN_OPEN) -
           (kind == ')' || kind == ']' || kind == TOKEN_CLOSE);
}

static bool read_arguments(struct expander *expander, struct cursor *cursor, const struct expansion *inside,
                           struct expansion *call)
{
    if (!accept(cursor, '('))
        return false;
    struct expansion deeper = *inside;
    deeper.depth++;
    size_t start = cursor->next;
    int depth = 0;
    for (const struct token *token; (token = peek(cursor));) {
        cursor->next++;
        depth += nesting_change(token->kind);
        if (depth > 0 || (depth == 0 && token->kind != ','))
            continue;
        token_list argument = {cursor->tokens->items + start, cursor->next - 1 - start, 0};
        token_list expanded = {0};
        expand(expander, &argument, &deeper, &expanded);
        vector_push(expander->arena, &call->arguments, expanded);
        if (depth < 0)
            return call->arguments.count == call->macro->parameters.count;
        start = cursor->next;
    }
    return false;
}

static void invoke(struct expander *expander, struct cursor *cursor, const struct token *use,
                   const struct macro *macro, const struct expansion *inside, token_list *out)
{
    struct expansion call = {.macro = macro, .depth = inside->depth + 1};
    call.use = arena_copy(expander->arena, &use->span, sizeof use->span);
    size_t count = macro->parameters.count;
    if (call.depth > MAX_MACRO_DEPTH) {
        give_up(expander, use->span, "macros are nested more than 100 deep; a macro cannot use itself");
    } else if (count && !read_arguments(expander, cursor, inside, &call)) {
        give_up(expander, use->span,
                arena_printf(expander->arena, "macro %s takes %zu argument%s", use->text, count,
                             count == 1 ? "" : "s"));
    } else {
        struct cursor ahead = *cursor;
        if (!count && accept(&ahead, '(') && accept(&ahead, ')'))
            *cursor = ahead;
        expand(expander, &macro->body, &call, out);
    }
}

static const token_list *find_argument(const struct expansion *inside, const char *name)
{
    for (size_t i = 0; i < inside->arguments.count; i++)
        if (strcmp(inside->macro->parameters.items[i], name) == 0)
            return &inside->arguments.items[i];
    return NULL;
}

static const struct macro *find_macro(struct expander *expander, const char *name)
{
    const struct macro *macro = map_get(expander->macros, name);
    struct reader *reader = expander->reader;
    return macro || !reader->find_macro ? macro : reader->find_macro(reader, name);
}

static void expand(struct expander *expander, const token_list *tokens, const struct expansion *inside,
                   token_list *out)
{
    struct cursor cursor = {tokens, 0};
    while (peek(&cursor) && !expander->gave_up) {
        struct token token = tokens->items[cursor.next++];
        if (inside->use)
            token.span.from = inside->use;
        const char *name = token.kind == TOKEN_AT ? token.text + 1 : NULL;
        const token_list *argument = name ? find_argument(inside, name) : NULL;
        const struct macro *macro = name && !argument ? find_macro(expander, name) : NULL;
        if (inside->depth)
            expander->produced += argument ? argument->count + 1 : 1;

        if (expander->produced > MAX_EXPANDED_TOKENS)
            give_up(expander, token.span, "macros expand to more than 2,000,000 tokens");
        else if (argument)
            vector_each(pasted, argument)
                vector_push(expander->arena, out, *pasted);
        else if (macro)
            invoke(expander, &cursor, &token, macro, inside, out);
        else if (name && strcmp(name, "define") == 0 && inside->depth)
            give_up(expander, token.span, "a macro cannot be defined inside another");
        else if (name && strcmp(name, "define") == 0)
            define(expander, &cursor, &token);
        else if (token.kind == TOKEN_ARGUMENT)
            paste_argument(expander->reader, &token, out);
        else
            vector_push(expander->arena, out, token);
    }
}

token_list preprocess(struct reader *reader, const token_list *tokens, struct map *macros)
{
    struct expander expander = {.reader = reader, .arena = reader->diagnostics->arena, .macros = macros};
    token_list expanded = {0};
    expand(&expander, tokens, &(struct expansion){0}, &expanded);
    return expander.gave_up ? (token_list){0} : choose_branches(reader, &expanded);
}
