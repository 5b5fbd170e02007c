/* From a filter to an expression in tscript's language.
 *
 * A handler may serve many events, and learn only at a hit whether its event has a field, and of which type.
 * So a *resolver* describes each field as a list of alternatives. For a marker's `arg1` they are:
 *
 *   if it has a first operand, and that is no float:  an integer, `$$bits1`
 *   if it has one, and that is a float:               a float, `__float_operand(0)`
 *
 * Only those that suit the operator are kept, so `arg1 & 4` becomes the first condition and `$$bits1 & 4`. */
#pragma once

#include "tools/live/filter/filter.h"

/* The texts are expressions. They need no parentheses around them. */
struct alternative {
    /* Whether the event has the field in this form; NULL for always. At most one of a field's holds. If none
     * does, the whole filter is false. */
    const char *condition;
    enum value_kind kind;
    const char *expression;
    /* For an element of a sequence: whether the index is in bounds; or NULL. Unlike `condition`, it makes the
     * filter false only if && and || do not skip the field. */
    const char *is_in_bounds;
};

typedef VECTOR(struct alternative) alternative_list;

/* Is embedded first in the caller's own struct. */
struct resolver {
    /* Adds nothing if the field is surely missing. */
    void (*resolve)(const struct resolver *resolver, struct arena *arena, const struct field_reference *field,
                    alternative_list *found);
};

/* A condition, in parentheses. NULL if the filter can never be true. It uses locals whose names start with
 * `_filter_`. */
const char *filter_translate(struct arena *arena, const struct filter *filter,
                             const struct resolver *resolver);

/* A literal for any bytes. */
const char *script_string(struct arena *arena, const char *text);
