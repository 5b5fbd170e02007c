/* Name resolution, shared by the files that do it. Private to `lang/`. */
#pragma once

#include "lang/check/passes.h"

struct resolver {
    struct program *program;
    struct routine *routine;
    int loop_depth;
};

/* resolve.c */
void resolve_value(struct resolver *resolver, struct node *node);
void resolve_statement(struct resolver *resolver, struct node *node);
/* Reports an error, and makes the node one that later passes accept as anything. */
struct diagnostic *resolver_reject(struct resolver *resolver, struct node *node, enum diagnostic_tag tag,
                                   const char *text);
#define REJECT(resolver, node, tag, ...) \
    resolver_reject(resolver, node, tag, arena_printf((resolver)->program->arena, __VA_ARGS__))

/* context.c */
bool is_context(const struct node *node);
void resolve_context(struct resolver *resolver, struct node *node);
void resolve_context_assignment(struct resolver *resolver, struct node *node);
bool is_defined(struct resolver *resolver, const struct node *node);
/* Whether the condition is settled by @defined alone. The branch that it rules out may then name anything. */
bool is_settled(struct resolver *resolver, const struct node *node, bool *holds);
/* The same where other parts of the condition must still be evaluated, as in `f() && @defined($x)`. */
bool is_decided(struct resolver *resolver, const struct node *node, bool *holds);
/* Drops what such a condition rules out, from an `if`, `?:`, `&&` or `||`. */
void drop_unreachable(struct resolver *resolver, struct node *node);
/* Replaces an `if` or `?:` that @defined settles by the branch that remains. */
bool choose_branch(struct resolver *resolver, struct node *node);

/* embedded.c */
void resolve_embedded(struct resolver *resolver, struct node *piece);

/* entry.c. `node` is an @entry. */
void resolve_entry(struct resolver *resolver, struct node *node);
bool entry_is_defined(struct resolver *resolver, const struct node *node);
