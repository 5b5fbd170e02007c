/* The syntax tree, which the later passes annotate in place. It lives in the compilation's arena.
 *
 * There is one node type, so that one function can copy or walk any tree. Each kind lists its children,
 * and a child in brackets may be NULL. An expression is also a statement. */
#pragma once

#include "abi/directive.h"
#include "lang/syntax/source.h"
#include "support/map.h"

enum node_kind {
    NODE_NUMBER,
    NODE_FLOAT, /* `number` has its bits, and `text` its spelling */
    NODE_STRING,
    NODE_VARIABLE,
    NODE_CONTEXT,     /* $name */
    NODE_MEMBER,      /* base; `text` is the member, or `$` or `$$` to describe the base */
    NODE_INDEX,       /* base, keys... */
    NODE_EMBEDDED,    /* variables... that the C in `text` may use; `number` is EMBEDDED_BODY for a function's
                         body */
    NODE_WILDCARD,    /* the `*` of a slice */
    NODE_CALL,        /* arguments... */
    NODE_AT,          /* arguments... of @name */
    NODE_UNARY,       /* operand */
    NODE_BINARY,      /* left, right */
    NODE_CONDITIONAL, /* condition, then, else */
    NODE_ASSIGN,      /* target, value; `operation` is what `+=` adds to `=`, and `++x` is `x += 1` */
    NODE_POSTFIX,     /* target, the number 1 */
    NODE_IN,          /* array, keys... */
    NODE_MATCH,       /* subject, pattern */

    /* Name resolution turns calls and @names into these. */
    NODE_BUILTIN, /* arguments... */
    NODE_PRINT,   /* values...; `print` says how; `number` is 1 + that of the unread global that it shows */
    NODE_EXTRACT, /* aggregate; `number` is the enum extractor */
    NODE_PERCENTILE, /* aggregate, percent */
    NODE_HISTOGRAM,  /* aggregate */
    NODE_BUCKET,     /* histogram, number */

    NODE_BLOCK,   /* statements... */
    NODE_IF,      /* condition, then, [else] */
    NODE_LOOP,    /* [start], [condition], [step], body */
    NODE_FOREACH, /* see enum foreach_child */
    NODE_DELETE,  /* target */
    NODE_RETURN,  /* [value] */
    NODE_TRY,     /* body, [variable], handler */
    NODE_NEXT,
    NODE_BREAK,
    NODE_CONTINUE,
};

enum {
    EMBEDDED_BODY = 1
};

enum foreach_child {
    FOREACH_VALUE,  /* [variable] */
    FOREACH_KEYS,   /* a block of variables */
    FOREACH_SOURCE, /* an array, a slice of one, or a histogram */
    FOREACH_LIMIT,  /* [count] */
    FOREACH_BODY,
};

enum operation {
    OP_NONE,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_SHIFT_RIGHT_UNSIGNED,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_LOGICAL_AND,
    OP_LOGICAL_OR,
    OP_CONCATENATE,
    OP_ACCUMULATE,
    OP_NOT,
    OP_COMPLEMENT,
    OP_ADDRESS,
};

enum type {
    TYPE_UNKNOWN,
    TYPE_LONG,
    TYPE_STRING,
    TYPE_FLOAT,
    TYPE_STAT,
    TYPE_HISTOGRAM,
    TYPE_VOID,
};

/* How a value is kept, passed and packed. */
enum holding {
    HELD_NOWHERE,
    HELD_IN_WORD,
    HELD_IN_BUFFER,
};

static inline enum holding type_holding(enum type type)
{
    switch (type) {
    case TYPE_LONG:
    case TYPE_FLOAT:
        return HELD_IN_WORD;
    case TYPE_STRING:
        return HELD_IN_BUFFER;
    case TYPE_UNKNOWN:
    case TYPE_STAT:
    case TYPE_HISTOGRAM:
    case TYPE_VOID:
        break;
    }
    return HELD_NOWHERE;
}

/* What a long or a float is known to be. Each takes the place of those before it. See lang/check/floats.c. */
enum number_kind {
    NUMBER_WHOLE,
    NUMBER_BITS, /* a long with the bits of a float, as SystemTap's functions have them */
    NUMBER_FLOAT,
};

/* Things that must have one type share a root cell. While types are inferred, TYPE_LONG stands for floats
 * too. */
struct type_cell {
    struct type_cell *parent;
    enum type type;
    struct span reason;
    enum number_kind number; /* of this very variable, key or result, whatever it shares */
    bool is_declared;
};

/* What an expression does with a variable. */
enum use {
    USE_READ = 1 << 0,
    USE_WRITE = 1 << 1,
    USE_ACCUMULATE = 1 << 2, /* adds to it, and ignores the result */
    USE_UPDATE = 1 << 3,     /* changes it in another way that needs its old value, and ignores the result */
    USE_CHANGE = USE_WRITE | USE_ACCUMULATE | USE_UPDATE,
};

/* Where a print sends its text. */
enum destination {
    TO_OUTPUT,
    TO_STRING,
};

struct print {
    enum destination destination;
    bool has_format;
    const char *literal;            /* the format or separator, as the call gave it */
    const char *separator, *ending; /* without a format */
    VECTOR(struct directive) directives;
};

typedef VECTOR(struct node *) node_list;

struct node {
    enum node_kind kind;
    enum operation operation;
    struct span span;
    const char *text; /* a name or a string; the extractor that a foreach sorts by */
    int64_t number;
    node_list children;
    uint32_t height;
    int sort_direction; /* +1 or -1, on the key or the array of a foreach */
    bool from_alias;    /* on the statements of an alias */
    bool can_wait; /* on such an assignment, whose value is the same wherever the handler first reads it */

    unsigned use; /* on a variable: enum use */
    struct type_cell *cell;
    enum type type;

    /* For `->` on a plain value. See context.c. */
    const struct ctype *target_type; /* in the probed program; only the provider looks inside */
    struct node *assignment;         /* on a local: the last one before this */
    bool is_resolved, type_was_sought;

    union {
        struct variable *variable;
        struct routine *function;
        const struct builtin *builtin;
        struct print *print;
        const struct regex *regex;
    };
};

struct point_component {
    const char *name;
    struct node *argument; /* a number or string, or NULL */
};

struct point {
    struct span span;
    VECTOR(struct point_component) components;
    bool optional, sufficient; /* `?` and `!` */
    struct node *condition;
};

typedef VECTOR(struct point *) point_list;

/* A probe, or with `names` an alias. */
struct probe_declaration {
    struct span span;
    point_list names, points;
    struct node *body;     /* of an alias: its prologue, or NULL */
    struct node *epilogue; /* or NULL */
};

struct parameter {
    const char *name;
    struct span span;
    enum type type;
};

typedef VECTOR(struct parameter) parameter_list;

struct function_declaration {
    const char *name;
    struct span span;
    bool is_private;
    enum type type;
    int64_t priority;
    parameter_list parameters;
    struct node *body;
    struct routine *routine; /* once it is used */
};

struct global_declaration {
    const char *name;
    struct span span;
    bool is_private, wraps;
    int64_t size;
    struct node *initial;
    struct variable *variable; /* once it is used */
};

/* One parsed file. */
struct unit {
    const struct source *source;
    VECTOR(struct probe_declaration *) probes, aliases;
    VECTOR(struct function_declaration *) functions;
    VECTOR(struct global_declaration *) globals;
    node_list embedded;
    struct map global_names, function_names;
    bool is_used;
    bool reads_arguments; /* noted only for a tapset */
};

/* Deeper trees are refused, so that every pass may recurse. */
enum {
    MAX_TREE_HEIGHT = 1000
};

struct node *node_new(struct arena *arena, enum node_kind kind, struct span span);
/* Appends a child, which may be NULL, and returns the parent. */
struct node *node_add(struct arena *arena, struct node *parent, struct node *child);
struct node *node_number(struct arena *arena, struct span span, int64_t number);
struct node *node_float(struct arena *arena, struct span span, const char *text);
struct node *node_named(struct arena *arena, enum node_kind kind, struct span span, const char *text);
struct node *node_operation(struct arena *arena, enum node_kind kind, enum operation operation,
                            struct node *left, struct node *right);
/* A NODE_IF or a NODE_CONDITIONAL. */
struct node *node_choice(struct arena *arena, enum node_kind kind, struct span span, struct node *condition,
                         struct node *then, struct node *otherwise);
/* `if (!condition) next` */
struct node *node_next_unless(struct arena *arena, struct span span, struct node *condition);
/* A call with the arguments that come before the NULL. */
struct node *node_call(struct arena *arena, struct span span, const char *name, ...)
    __attribute__((sentinel));
struct node *node_copy(struct arena *arena, const struct node *node);
/* Whether `test` holds for the node or any node below it. */
bool node_any(const struct node *node, bool (*test)(const struct node *node, const void *data),
              const void *data);
bool node_contains(const struct node *node, enum node_kind kind);
/* The variable node in `a` or `a[...]`, or NULL. */
struct node *node_base_variable(const struct node *node);
/* Whether it is `@name`, which includes the `@`. */
bool node_is_named(const struct node *node, const char *name);
bool node_is_comparison(const struct node *node);

static inline struct node *node_child(const struct node *node, size_t index)
{
    return node->children.items[index];
}

const char *type_name(enum type type);
const char *operation_text(enum operation operation);
