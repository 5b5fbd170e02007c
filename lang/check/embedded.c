/* The C is not parsed. A piece gets the script's variables that it may use as its children, and its comments
 * say the rest. */
#include "lang/check/program.h"

#include <string.h>

#include "lang/check/builtins.h"
#include "lang/check/resolver.h"

static bool mentions_printing(const struct node *code)
{
    return strstr(code->text, "STAP_PRINTF") || strstr(code->text, "_stp_printf");
}

bool embedded_may_print(const struct program *program, const struct node *piece)
{
    vector_each(unit, &program->units)
        vector_each(block, &(*unit)->embedded)
            if (mentions_printing(*block))
                return true;
    return mentions_printing(piece);
}

unsigned embedded_flags(const struct node *piece)
{
    return BUILTIN_EMBEDDED | BUILTIN_FAILS | (strstr(piece->text, "/* pure */") ? 0 : BUILTIN_EFFECT) |
           (piece->span.source->kind == SOURCE_BUILTIN ? BUILTIN_KERNEL : 0);
}

struct span embedded_start(const struct node *code)
{
    return (struct span){code->span.source, code->span.start, code->span.start + (uint32_t)strlen("%{"),
                         code->span.from};
}

/* The built-in library's C is trusted, unless it says otherwise. */
bool check_embedded_is_allowed(struct program *program, const struct routine *routine,
                               const struct node *code)
{
    bool is_own = code->span.source->kind != SOURCE_BUILTIN;
    if (program->library->reader.environment->guru || (!is_own && !strstr(code->text, "/* guru */")))
        return true;
    if (is_own || !routine || !routine->cause.source)
        diagnose_error(program->diagnostics, embedded_start(code), TAG_GURU,
                       "embedded C can affect the system, so it needs -g");
    else
        diagnose_error(program->diagnostics, routine->cause, TAG_GURU,
                       "this can affect the system, so it needs -g");
    return false;
}

static struct node *add_variable(struct resolver *resolver, struct node *piece, const char *name)
{
    vector_each(child, &piece->children)
        if (strcmp((*child)->text, name) == 0)
            return *child;
    struct node *variable = node_named(resolver->program->arena, NODE_VARIABLE, piece->span, name);
    resolve_value(resolver, variable);
    node_add(resolver->program->arena, piece, variable);
    return variable;
}

static void add_globals(struct resolver *resolver, struct node *piece, const char *pragma, unsigned use)
{
    for (const char *at = piece->text; (at = strstr(at, pragma));) {
        at += strlen(pragma);
        struct node *variable =
            add_variable(resolver, piece, arena_text(resolver->program->arena, at, strcspn(at, " *")));
        variable->use |= use;
        variable->variable->uses |= use;
        if (!variable->variable->global)
            diagnose_error(resolver->program->diagnostics, piece->span, TAG_EMBEDDED_C,
                           "a pragma names '%s', which is no global here", variable->text);
    }
}

void resolve_embedded(struct resolver *resolver, struct node *piece)
{
    const struct routine *routine = resolver->routine;
    if (!check_embedded_is_allowed(resolver->program, routine, piece)) {
        piece->kind = NODE_WILDCARD;
        return;
    }
    vector_each(local, &routine->locals)
        if ((*local)->number < routine_parameter_count(routine) ||
            strstr(piece->text, arena_printf(resolver->program->arena, "STAP_ARG_%s", (*local)->name)))
            add_variable(resolver, piece, (*local)->name);
    add_globals(resolver, piece, "/* pragma:read:", USE_READ);
    add_globals(resolver, piece, "/* pragma:write:", USE_WRITE);
}
