/* A script with everything resolved: what `codegen` takes in. It lives in the compilation's arena. */
#pragma once

#include "abi/control/metrics.h"
#include "lang/syntax/library.h"
#include "support/buffer.h"
#include "support/problem.h"

enum {
    MAX_KEYS = 9
};

struct program;
struct routine;

/* When a handler runs, relative to event handlers. */
enum phase {
    PHASE_ALONE,  /* in the controller, before or after them */
    PHASE_BESIDE, /* in the controller, at the same time */
    PHASE_EVENT,
};

typedef VECTOR(struct binding *) binding_list;

/* A probe point that a provider has resolved. Providers extend this with what they need. */
struct binding {
    const char *text;
    enum phase phase;
    bool is_provisional;    /* only the run will show whether it matches anything */
    binding_list preferred; /* provisional ones that came before it with a `!`, and that it stands in for */
};

/* What ties a hit to the start of the call that it is in, for @entry. A call is named by its owner,
 * its place and its identity, as runtime/core/context/calls.c has them. */
struct pairing {
    struct binding *entry;
    struct node *entry_key[3], *key[3]; /* which give those three numbers there, and here */
    bool nests;                         /* calls in progress may have one key, and the innermost ends first */
    bool is_certain;                    /* every hit has an entry, so one without counts as lost */
    bool continues;                     /* the call goes on after this hit */
};

/* Where a pairing `continues`, the handler runs even if the entry was not seen, and this local is then 0.
 * Only the provider may use @entry there, with the node's `number` set. */
#define ENTRY_WAS_SEEN "__entry_slot"

/* How the language reaches probe families without knowing them. */
struct provider {
    /* Finding nothing, it may say why in `problem`. */
    void (*resolve)(struct provider *self, const struct point *point, binding_list *found,
                    struct problem *problem);
    /* Turns `$x`, `$x->a[1]`, `&$x->a` or `@cast(...)->a`, or an assignment to one, into ordinary
     * nodes. The expression may also start at a resolved node with a `target_type`. `binding` is NULL in a
     * function. */
    struct node *(*read_context)(struct provider *self, struct binding *binding, struct node *expression,
                                 struct problem *problem);
    /* For hints: the shapes of the points that exist. */
    void (*list_points)(struct provider *self, text_list *points);
    /* May put statements before the handler's own. Names have not been resolved yet. May be NULL. */
    void (*add_prologue)(struct provider *self, struct program *program, struct routine *handler);
    /* False if the binding has no entry. May be NULL. */
    bool (*pair)(struct provider *self, struct binding *binding, struct span span, struct pairing *pairing);
    /* Set for resolve(): the handler names $variables. If not, one binding can serve many places. */
    bool reads_variables;
    text_list changed_variables; /* likewise: the $variables that it assigns to */
};

enum storage {
    STORAGE_PLAIN,   /* never changed while an event handler could look */
    STORAGE_SHARDED, /* event handlers only add to it, each in a copy of its own */
    STORAGE_LOCKED,
};

struct variable {
    const char *name;
    struct span span;
    const struct global_declaration *global; /* NULL for a local */
    size_t number;                           /* among the globals, or the routine's locals */
    unsigned uses;                           /* enum use, over the whole program */
    struct node *assignment;                 /* of a local: the last that has been resolved */
    struct variable *source;                 /* for a value of @entry: the local that has it at the entry */
    bool is_misused;                         /* and an error has said so */

    int key_count; /* 0 for a scalar; -1 until a use shows which it is */
    struct span shape_reason;
    struct type_cell value, keys[MAX_KEYS];
    const char *key_names[MAX_KEYS]; /* from the expressions that it is written with; or NULL */

    unsigned extractors; /* bit per enum extractor */
    bool has_percentiles;
    struct buckets buckets;
    struct span buckets_reason;
    enum storage storage;
};

typedef VECTOR(struct variable *) variable_list;
typedef VECTOR(struct routine *) routine_list;

/* A global as --listen serves it. */
struct metric {
    const struct variable *global;
    enum metric_kind kind;
    const char *name;
    text_list labels;
};

/* What a routine does, itself or through its calls. */
struct effects {
    uint8_t *uses; /* per global: enum use */
    unsigned builtin_flags;
    bool can_fail, prints, counts_actions, has_foreach;
};

/* A function or a probe's handler. */
struct routine {
    const char *name; /* of a handler: the point as the script spells it, with wildcards filled in */
    struct span span;
    struct span cause; /* where the user's script first needs it */
    struct unit *unit;
    struct node *body;
    size_t number;        /* among the program's routines */
    variable_list locals; /* parameters first */
    struct map local_names;

    const struct function_declaration *function;
    struct type_cell result;
    struct routine *fallback; /* the overload that `next` goes on to */
    node_list results;        /* the values of its `return` statements */
    struct binding *caller;   /* whose $variables it reads, or NULL. It then serves only that one. */
    node_list dead_code;
    bool returns_value, is_recursive, is_resolved;

    struct binding *binding;
    size_t origin;     /* handlers that stem from one written point share this */
    size_t group;      /* and those that stem from one point with its aliases expanded share this */
    size_t gate_count; /* of the provider's statements that must come even before @entry's */
    struct entry_values *entry_values;   /* NULL without @entry */
    bool is_optional, has_own_functions; /* the second: some have it as their `caller` */
    text_list alias_names;               /* of all that its aliases offer, for hints */

    routine_list callees;
    struct effects effects;
};

static inline struct binding *routine_binding(const struct routine *routine)
{
    return routine->binding ? routine->binding : routine->caller;
}

static inline size_t routine_parameter_count(const struct routine *routine)
{
    return routine->function ? routine->function->parameters.count : 0;
}

struct program {
    struct arena *arena;
    struct diagnostics *diagnostics;
    struct library *library;
    struct provider *provider;
    bool is_listing;    /* keeps alias variables that nothing reads, and lets a point match nothing */
    bool skips_badvars; /* a missing $variable reads as 0 */
    bool hides_unread_globals, has_metrics;
    bool has_functions_with_variables; /* some file in use has one that reads a $variable */

    struct unit *script;
    unit_list units; /* those in use */
    routine_list routines;
    routine_list handlers; /* in the order in which they run on one point */
    variable_list globals;
    VECTOR(struct metric) metrics; /* if it `has_metrics` */
    size_t origin_count, expansion_steps;
    size_t entry_longs, entry_strings; /* the most values that @entry keeps for one call */
};

/* Runs every pass over `program->script`. False if there were errors. */
bool program_elaborate(struct program *program);
void program_describe(const struct program *program, struct buffer *out);

/* Whether the node neither touches a global that can change during the run, nor has an effect outside its
 * handler. */
bool node_is_private(const struct program *program, const struct node *node);
enum type cell_type(const struct type_cell *cell);

/* embedded.c: what the language knows of a piece of embedded C */
bool embedded_may_print(const struct program *program, const struct node *piece);
/* enum builtin_flag */
unsigned embedded_flags(const struct node *piece);
/* Its `%{`, for a message about the whole of it. */
struct span embedded_start(const struct node *code);
