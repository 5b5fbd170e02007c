/* One printf directive, as the compiler parses it and as handlers and the controller apply it. */
#pragma once

#include <stdbool.h>

#include "abi/aggregate.h"

/* A directive's `style` is its conversion letter, plus these. */
enum {
    STYLE_LETTER = 0xff,
    STYLE_LEFT = 1 << 8,
    STYLE_ZERO = 1 << 9,
    STYLE_PLUS = 1 << 10,
    STYLE_SPACE = 1 << 11,
    STYLE_ALTERNATE = 1 << 12,
    STYLE_WIDTH_ARGUMENT = 1 << 13,
    STYLE_PRECISION_ARGUMENT = 1 << 14,
    STYLE_BYTES = 1 << 15, /* the string may hold NULs */
};

enum {
    LETTER_NONE = 0,
    LETTER_HISTOGRAM = 'H',
    LETTER_FLOAT = 'R', /* with the fewest digits that give the same float again */
    NO_PRECISION = -1,
    MAX_FIELD_WIDTH = 8192,
};

struct directive {
    const char *prefix; /* literal text that comes first */
    uint64_t style;
    int64_t width, precision;
    struct buckets buckets;
};

static inline bool directive_takes_float(const struct directive *directive)
{
    uint64_t letter = directive->style & STYLE_LETTER;
    return (letter >= 'e' && letter <= 'g') || (letter >= 'E' && letter <= 'G') || letter == LETTER_FLOAT;
}
