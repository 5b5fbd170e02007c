/* The events of LTTng-UST's providers, as handlers and the recorder see them.
 *
 * A provider's own code evaluates an event's fields into an array of words, its *values*: one for a number or
 * a string, and a count and a pointer for an array. Which word has which field is known only once the
 * provider's file is met, and a handler was compiled before that. So the supervisor writes each event's
 * *facts* to the region, and a hit has their offset as an operand. */
#pragma once

#include "abi/common.h"

enum {
    PROVIDED_ARGUMENTS = MAX_OPERANDS - 2, /* so many fields are also $arg1 and so on */
    PROVIDED_VALUES_OPERAND = PROVIDED_ARGUMENTS,
    PROVIDED_FACTS_OPERAND,
    PROVIDED_MOST_FIELDS = 1024,
};

enum provided_kind {
    PROVIDED_ABSENT,
    PROVIDED_INTEGER,
    PROVIDED_FLOAT, /* its word is a double, whatever its size */
    PROVIDED_STRING,
    PROVIDED_TEXT, /* an array of characters, which may end early with a NUL */
    PROVIDED_ARRAY,
    PROVIDED_KINDS,
};

/* One field of one event. */
struct provided_place {
    uint8_t kind;        /* enum provided_kind */
    uint8_t size;        /* of the integer, or of each element */
    uint8_t length_size; /* of the count that is recorded before the elements; 0 if their number is fixed */
    bool is_signed;
    bool is_swapped; /* the elements are big-endian */
    uint16_t word;   /* among the values */
};

static inline bool provided_has_elements(struct provided_place place)
{
    return place.kind == PROVIDED_TEXT || place.kind == PROVIDED_ARRAY;
}

/* First come the fields that the script names, each at the place that the compiler gave its name. Those that
 * are recorded follow, in order. */
struct provided_facts {
    uint64_t rules;       /* what a `struct provided_rule` has left for this event */
    uint32_t least_bytes; /* that the recorded fields take, if all strings and sequences are empty */
    uint16_t named_count, recorded_count;
    struct provided_place places[];
};
