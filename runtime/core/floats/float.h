/* Floats: IEEE 754's 64-bit numbers, kept as their bits. They are computed in integers, since neither BPF nor
 * the kernel may use the processor's own, and so that every machine gives the same result. */
#pragma once

#include "abi/common.h"

#define FLOAT_SIGN (UINT64_C(1) << 63)
#define FLOAT_INFINITY (UINT64_C(0x7ff) << 52)
#define FLOAT_QUIET (UINT64_C(1) << 51)
#define FLOAT_INVALID (FLOAT_SIGN | FLOAT_INFINITY | FLOAT_QUIET)

struct float_format {
    int64_t fraction_bits, exponent_bits;
};

#define DOUBLE_FORMAT ((struct float_format){52, 11})
#define SINGLE_FORMAT ((struct float_format){23, 8})

/* The size of a finite number, as significand * 2^exponent. */
struct float_parts {
    uint64_t significand;
    int64_t exponent;
};

static inline int64_t float_lowest_exponent(struct float_format format)
{
    return 2 - (INT64_C(1) << (format.exponent_bits - 1)) - format.fraction_bits;
}

/* An infinity is taken for the power of two after the largest number. */
static inline struct float_parts float_split(uint64_t bits, struct float_format format)
{
    uint64_t one = UINT64_C(1) << format.fraction_bits;
    int64_t field = (int64_t)(bits >> format.fraction_bits) & ((INT64_C(1) << format.exponent_bits) - 1);
    return (struct float_parts){(bits & (one - 1)) | (field ? one : 0),
                                float_lowest_exponent(format) + field - !!field};
}

static inline uint64_t float_size(uint64_t value)
{
    return value & ~FLOAT_SIGN;
}

static inline bool float_is_nan(uint64_t value)
{
    return float_size(value) > FLOAT_INFINITY;
}

/* A number that has the same order. Both zeros get the same. */
static inline int64_t float_rank(uint64_t value)
{
    return value & FLOAT_SIGN ? -(int64_t)float_size(value) : (int64_t)value;
}

/* ---- arithmetic.c ---- */

uint64_t float_add(uint64_t left, uint64_t right);
uint64_t float_subtract(uint64_t left, uint64_t right);
uint64_t float_multiply(uint64_t left, uint64_t right);
uint64_t float_divide(uint64_t left, uint64_t right);
/* As fmod(), or with `is_nearest` as remainder(). */
uint64_t float_remainder(uint64_t left, uint64_t right, uint64_t is_nearest);

enum {
    FLOAT_LESS = 1,
    FLOAT_EQUAL = 2,
    FLOAT_GREATER = 4,
    FLOAT_UNORDERED = 8,
};

uint64_t float_compare(uint64_t left, uint64_t right);

/* ---- decimal.c, which the controller shares. ---- */

enum {
    LONGEST_FLOAT = 32 /* as LETTER_FLOAT writes it */
};

/* As format_long(), for %e, %f, %g and LETTER_FLOAT. */
void format_float(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                  uint64_t value);
/* The fewest digits that give the same 32-bit number again. */
void format_single(struct string *out, uint64_t limit, uint64_t bits);
/* The nearest to a decimal number, "inf" or "nan". False if the text is anything else. */
bool float_parse(const char *text, uint64_t length, uint64_t *value);
