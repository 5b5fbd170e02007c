/* Running a filter here, for an event whose fields its handler could not read. */
#pragma once

#include "tools/live/filter/filter.h"

struct filter_value {
    enum value_kind kind;
    int64_t integer;
    double real;
    const char *text;
};

/* Is embedded first in the caller's own struct. */
struct filter_subject {
    /* False if the event has no such field. */
    bool (*find)(const struct filter_subject *subject, const struct field_reference *field,
                 struct filter_value *value);
};

bool filter_accepts(const struct filter *filter, const struct filter_subject *subject);

/* As strcmp(), for strings that are given as their pieces. One that matches the other's wildcards is equal to
 * it. */
int filter_order(const text_list *left, const text_list *right);
/* Whether a comparison is true of two values in this order. */
bool filter_order_holds(enum filter_operator comparison, int order);
