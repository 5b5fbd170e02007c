/* Reads the values of a record one by one. Past its end, they are zeros and empty strings. */
#pragma once

#include "abi/common.h"

struct values {
    const uint64_t *next, *end;
};

static inline const uint64_t *take_words(struct values *values, uint64_t count)
{
    if (count > (uint64_t)(values->end - values->next))
        return NULL;
    values->next += count;
    return values->next - count;
}

static inline int64_t take_long(struct values *values)
{
    const uint64_t *word = take_words(values, 1);
    return word ? (int64_t)*word : 0;
}

static inline const struct string *take_string(struct values *values)
{
    static const uint64_t EMPTY[2];
    const uint64_t *length = take_words(values, 1);
    return (const struct string *)(length && take_words(values, string_words(*length)) ? length : EMPTY);
}
