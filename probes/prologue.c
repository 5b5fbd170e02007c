#include "probes/prologue.h"

#include <string.h>

#include "lang/syntax/unparse.h"

struct node *prologue_parse(struct program *program, const char *name, const char *text)
{
    struct arena *arena = program->arena;
    text = arena_printf(arena, "probe never {\n%s\n}\n", text);
    struct source *source =
        source_new(arena, arena_printf(arena, "<%s>", name), text, strlen(text), SOURCE_BUILTIN);
    return parse_source(&program->library->reader, source)->probes.items[0]->body;
}

void prologue_add(struct program *program, struct routine *handler, const char *text)
{
    struct node *body = prologue_parse(program, handler->binding->text, text);
    vector_each(statement, &body->children)
        (*statement)->from_alias = true;
    vector_each(statement, &handler->body->children)
        node_add(program->arena, body, *statement);
    handler->body->children = body->children;
}

const char *prologue_quote(struct arena *arena, const char *text)
{
    struct buffer literal = {0};
    unparse_string(&literal, text);
    return buffer_finish(&literal, arena);
}
