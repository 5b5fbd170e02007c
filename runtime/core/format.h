/* printf's conversions, shared by sprintf in handlers and by the controller's output.
 *
 * Each function appends to `out`, which has room for `limit` bytes. Its length goes on counting past that,
 * so that the caller can tell what was cut. Nothing here touches the region. */
#pragma once

#include "abi/common.h"
#include "abi/directive.h"

void format_text(struct string *out, uint64_t limit, const char *text);
/* A negative width aligns left, and a negative precision is none. */
void format_long(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                 int64_t value);
void format_string(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                   const struct string *value);
/* Writes a byte as a C string would spell it. */
void format_escaped(struct string *out, uint64_t limit, uint8_t byte);
void format_histogram(struct string *out, uint64_t limit, const struct buckets *buckets,
                      const int64_t *counts);

static inline void format_byte(struct string *out, uint64_t limit, char byte)
{
    if (out->length < limit)
        out->bytes[out->length] = byte;
    out->length++;
}

static inline void format_repeat(struct string *out, uint64_t limit, char byte, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        format_byte(out, limit, byte);
}

/* The number of digits of `value`, which is 1 for 0. */
static inline int64_t format_digit_count(uint64_t value, uint64_t base)
{
    int64_t count = 1;
    for (; value >= base; value /= base)
        count++;
    return count;
}
