/* LTTng's filter expressions, as a tree. docs/filters.md has the language.
 *
 * A filter is parsed once, without knowing any event. translate.h then turns it into script text for one
 * kind of event, and evaluate.h runs it on values that are at hand. */
#pragma once

#include "support/problem.h"
#include "support/vector.h"

enum filter_operator {
    FILTER_INTEGER,
    FILTER_FLOAT,
    FILTER_STRING,
    FILTER_FIELD,

    /* These have only `left`. */
    FILTER_PLUS,
    FILTER_MINUS,
    FILTER_NOT,
    FILTER_COMPLEMENT,

    FILTER_SHIFT_LEFT,
    FILTER_SHIFT_RIGHT,
    FILTER_BIT_AND,
    FILTER_BIT_XOR,
    FILTER_BIT_OR,

    FILTER_LESS,
    FILTER_AT_MOST,
    FILTER_GREATER,
    FILTER_AT_LEAST,
    FILTER_EQUAL,
    FILTER_UNEQUAL,

    FILTER_AND,
    FILTER_OR,
};

/* What a field can be. An integer of any width or sign counts as an int64_t. */
enum value_kind {
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_KINDS,
};

/* `$ctx.vpid` is the context "vpid", and `seq[7]` is "seq" with the index 7. Only a last index is split off,
 * so `a.b[1][2]` has the name "a.b[1]". */
struct field_reference {
    const char *name;
    bool is_context;
    bool has_index;
    uint64_t index; /* at most INT32_MAX */
};

struct filter_node {
    enum filter_operator operation;
    size_t position; /* in the filter's text */
    const struct filter_node *left, *right;
    int64_t integer;
    double real;
    text_list pieces; /* of a string: what stands before, between and after its wildcards */
    struct field_reference field;
};

struct filter {
    const char *text; /* as it was given, but on one line */
    const struct filter_node *root;
    text_list contexts; /* those that it names */
};

/* NULL if it is malformed. The problem then shows where. */
const struct filter *filter_parse(struct arena *arena, const char *text, struct problem *problem);

/* As a filter spells it, such as "<=". */
const char *filter_spelling(enum filter_operator operation);

static inline bool filter_is_comparison(enum filter_operator operation)
{
    return operation >= FILTER_LESS && operation <= FILTER_UNEQUAL;
}

/* A string whose only wildcard is at its end. It can be ordered, unlike one with any other wildcard. */
static inline bool filter_is_prefix(const text_list *pieces)
{
    return pieces->count == 2 && !*pieces->items[1];
}

static inline bool filter_is_pattern(const text_list *pieces)
{
    return pieces->count > 1 && !filter_is_prefix(pieces);
}
