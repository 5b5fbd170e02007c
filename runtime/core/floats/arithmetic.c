#include "abi/builtin_numbers.h"
#include "runtime/core/builtins.h"
#include "runtime/core/floats/float.h"

enum {
    FRACTION_BITS = 52,
    SPARE_BITS = 10, /* below a significand, while it is worked on */
    EXTENDED_BIAS = 16383 + 63,
    EXTENDED_EXPONENT = 0x7fff,
};

/* The lowest bit is left set if any that are shifted out are. */
static inline HOT uint64_t shift_out(uint64_t value, int64_t count)
{
    if (count <= 0 || count >= 64)
        return count <= 0 ? value : value != 0;
    return value >> count | (value << (64 - count) != 0);
}

/* The nearest number, or of two the even one. The significand's lowest bit may stand for more below it. */
static COLD uint64_t pack(uint64_t is_single, uint64_t significand, int64_t exponent)
{
    struct float_format format = is_single ? SINGLE_FORMAT : DOUBLE_FORMAT;
    int64_t largest = (INT64_C(1) << format.exponent_bits) - 1;
    if (!significand)
        return 0;
    int64_t unit = exponent + 63 - __builtin_clzll(significand) - format.fraction_bits;
    unit = unit > float_lowest_exponent(format) ? unit : float_lowest_exponent(format);
    int64_t field = unit - float_lowest_exponent(format);
    if (field >= largest - 1)
        return (uint64_t)largest << format.fraction_bits;
    int64_t excess = unit - exponent - 2;
    /* -excess is at most 54, which the analyser cannot tell. */
    uint64_t quarters = excess < 0 ? significand << (-excess & 63) : shift_out(significand, excess);
    /* A leading one, or a carry, adds itself to the exponent. */
    return ((uint64_t)field << format.fraction_bits) + ((quarters + 1 + (quarters >> 2 & 1)) >> 2);
}

/* With a significand of 53 bits. Not for 0. */
static inline HOT struct float_parts normalised(uint64_t value)
{
    struct float_parts parts = float_split(value, DOUBLE_FORMAT);
    int64_t shift = __builtin_clzll(parts.significand) - (63 - FRACTION_BITS);
    return (struct float_parts){parts.significand << shift, parts.exponent - shift};
}

static inline HOT uint64_t first_nan(uint64_t left, uint64_t right)
{
    return float_is_nan(left) ? left | FLOAT_QUIET : float_is_nan(right) ? right | FLOAT_QUIET : 0;
}

COLD uint64_t float_add(uint64_t left, uint64_t right)
{
    if (first_nan(left, right))
        return first_nan(left, right);
    uint64_t large = float_size(left) >= float_size(right) ? left : right;
    uint64_t small = left ^ right ^ large;
    if ((left ^ right) == FLOAT_SIGN)
        return float_size(large) == FLOAT_INFINITY ? FLOAT_INVALID : 0;
    if (float_size(large) == FLOAT_INFINITY)
        return large;
    struct float_parts first = float_split(large, DOUBLE_FORMAT);
    struct float_parts second = float_split(small, DOUBLE_FORMAT);
    uint64_t change = shift_out(second.significand << SPARE_BITS, first.exponent - second.exponent);
    uint64_t sum = (first.significand << SPARE_BITS) + ((left ^ right) & FLOAT_SIGN ? -change : change);
    return (large & FLOAT_SIGN) | pack(false, sum, first.exponent - SPARE_BITS);
}

COLD uint64_t float_subtract(uint64_t left, uint64_t right)
{
    return float_add(left, float_is_nan(right) ? right : right ^ FLOAT_SIGN);
}

COLD uint64_t float_multiply(uint64_t left, uint64_t right)
{
    uint64_t sign = (left ^ right) & FLOAT_SIGN;
    bool has_zero = !float_size(left) || !float_size(right);
    if (first_nan(left, right))
        return first_nan(left, right);
    if (float_size(left) == FLOAT_INFINITY || float_size(right) == FLOAT_INFINITY)
        return has_zero ? FLOAT_INVALID : sign | FLOAT_INFINITY;
    if (has_zero)
        return sign;
    struct float_parts first = normalised(left);
    struct float_parts second = normalised(right);
    uint64_t a = first.significand << SPARE_BITS;
    uint64_t b = second.significand << SPARE_BITS;
    uint64_t middle =
        (a >> 32) * (uint32_t)b + (b >> 32) * (uint32_t)a + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
    uint64_t high = (a >> 32) * (b >> 32) + (middle >> 32);
    return sign |
           pack(false, high | (a * b != 0), first.exponent + second.exponent + 64 - 2 * (int64_t)SPARE_BITS);
}

COLD uint64_t float_divide(uint64_t left, uint64_t right)
{
    enum {
        ROUNDS = 6
    };
    uint64_t sign = (left ^ right) & FLOAT_SIGN;
    if (first_nan(left, right))
        return first_nan(left, right);
    if (float_size(left) == FLOAT_INFINITY || !float_size(right))
        return float_size(left) == float_size(right) ? FLOAT_INVALID : sign | FLOAT_INFINITY;
    if (float_size(right) == FLOAT_INFINITY || !float_size(left))
        return sign;
    struct float_parts first = normalised(left);
    struct float_parts second = normalised(right);
    uint64_t quotient = 0;
    uint64_t rest = first.significand;
#pragma clang loop unroll(full)
    for (int i = 0; i < ROUNDS; i++) {
        quotient = (quotient << SPARE_BITS) + (rest << SPARE_BITS) / second.significand;
        rest = (rest << SPARE_BITS) % second.significand;
    }
    return sign | pack(false, quotient | (rest != 0),
                       first.exponent - second.exponent - (int64_t)ROUNDS * SPARE_BITS);
}

COLD uint64_t float_remainder(uint64_t left, uint64_t right, uint64_t is_nearest)
{
    if (first_nan(left, right))
        return first_nan(left, right);
    if (float_size(left) == FLOAT_INFINITY || !float_size(right))
        return FLOAT_INVALID;
    if (float_size(right) == FLOAT_INFINITY || !float_size(left))
        return left;
    struct float_parts first = normalised(left);
    struct float_parts second = normalised(right);
    /* In units of half the divisor's last place, and by twice the divisor, which shows whether the quotient
     * is odd. */
    int64_t distance = first.exponent - second.exponent + 1;
    if (distance < 0)
        return left;
    uint64_t divisor = second.significand * 2;
    uint64_t rest = first.significand;
    for (int64_t step; distance > 0; distance -= step) {
        step = distance < SPARE_BITS - 1 ? distance : SPARE_BITS - 1;
        rest = (rest << step) % (2 * divisor);
    }
    bool is_odd = rest >= divisor;
    rest -= is_odd ? divisor : 0;
    bool goes_up = is_nearest && 2 * rest + is_odd > divisor;
    return ((left & FLOAT_SIGN) ^ (goes_up ? FLOAT_SIGN : 0)) |
           pack(false, goes_up ? divisor - rest : rest, second.exponent - 1);
}

HOT uint64_t float_compare(uint64_t left, uint64_t right)
{
    if (float_is_nan(left) || float_is_nan(right))
        return FLOAT_UNORDERED;
    return float_rank(left) < float_rank(right)   ? FLOAT_LESS
           : float_rank(left) > float_rank(right) ? FLOAT_GREATER
                                                  : FLOAT_EQUAL;
}

/* ---- Builtins ---- */

int64_t builtin_float_remainder(struct context *context, int64_t left, int64_t right)
{
    (void)context;
    return (int64_t)float_remainder((uint64_t)left, (uint64_t)right, true);
}

/* A bit at a time, from two of the number's. */
COLD int64_t builtin_float_root(struct context *context, int64_t number)
{
    enum {
        ROOT_BITS = 56
    };
    (void)context;
    uint64_t value = (uint64_t)number;
    if (float_is_nan(value) || !float_size(value) || value == FLOAT_INFINITY)
        return (int64_t)(float_is_nan(value) ? value | FLOAT_QUIET : value);
    if (value & FLOAT_SIGN)
        return (int64_t)FLOAT_INVALID;
    struct float_parts parts = normalised(value);
    int64_t shift = SPARE_BITS + (parts.exponent & 1);
    uint64_t digits = parts.significand << shift;
    uint64_t root = 0;
    uint64_t rest = 0;
    for (int i = 0; i < ROOT_BITS; i++, digits <<= 2) {
        rest = rest << 2 | digits >> 62;
        bool fits = rest > 4 * root;
        rest -= fits ? 4 * root + 1 : 0;
        root = 2 * root + fits;
    }
    return (int64_t)pack(false, root | (rest != 0), ((parts.exponent - shift) >> 1) + 32 - ROOT_BITS);
}

HOT int64_t builtin_float_of_long(struct context *context, int64_t value)
{
    (void)context;
    return (int64_t)(value < 0 ? FLOAT_SIGN | pack(false, -(uint64_t)value, 0)
                               : pack(false, (uint64_t)value, 0));
}

/* `rounding` is an enum rounding. What does not fit gives the smallest long. */
COLD int64_t builtin_long_of_float(struct context *context, int64_t number, int64_t rounding)
{
    (void)context;
    bool is_negative = number < 0;
    struct float_parts parts = float_split((uint64_t)number, DOUBLE_FORMAT);
    if (parts.exponent > SPARE_BITS)
        return INT64_MIN;
    uint64_t quarters = shift_out(parts.significand << 2, -parts.exponent);
    uint64_t whole = parts.exponent > 0 ? parts.significand << parts.exponent : quarters >> 2;
    uint64_t rest = quarters & 3;
    if (rounding == ROUND_TO_EVEN || rounding == ROUND_TO_NEAREST)
        whole += rest + (rounding == ROUND_TO_NEAREST || whole & 1) > 2;
    else if (rounding == (is_negative ? ROUND_DOWNWARD : ROUND_UPWARD))
        whole += rest != 0;
    else if (rounding == ROUND_TO_ODD)
        whole |= rest != 0;
    return (int64_t)(is_negative ? -whole : whole);
}

COLD int64_t builtin_float_of_single(struct context *context, int64_t bits)
{
    (void)context;
    uint64_t sign = (uint64_t)bits << 32 & FLOAT_SIGN;
    uint64_t fraction = (uint64_t)bits << 41 >> 12;
    struct float_parts parts = float_split((uint64_t)bits, SINGLE_FORMAT);
    if ((uint8_t)(bits >> SINGLE_FORMAT.fraction_bits) == UINT8_MAX)
        return (int64_t)(sign | FLOAT_INFINITY | fraction | (fraction ? FLOAT_QUIET : 0));
    return (int64_t)(sign | pack(false, parts.significand, parts.exponent));
}

COLD int64_t builtin_single_of_float(struct context *context, int64_t number)
{
    (void)context;
    uint64_t value = (uint64_t)number;
    struct float_parts parts = float_split(value, DOUBLE_FORMAT);
    uint64_t payload = float_is_nan(value) ? (value | FLOAT_QUIET) << 12 >> 41 : 0;
    return (int64_t)((value & FLOAT_SIGN) >> 32 | pack(true, parts.significand, parts.exponent) | payload);
}

/* From the 80 bits of x87: a significand, and a word with the sign and the exponent. */
COLD int64_t builtin_float_of_extended(struct context *context, int64_t significand, int64_t top)
{
    (void)context;
    uint64_t sign = (uint64_t)top << 48 & FLOAT_SIGN;
    if ((top & EXTENDED_EXPONENT) == EXTENDED_EXPONENT)
        return (int64_t)(sign | FLOAT_INFINITY | ((uint64_t)significand << 1 != 0 ? FLOAT_QUIET : 0));
    return (int64_t)(sign | pack(false, (uint64_t)significand, (top & EXTENDED_EXPONENT) - EXTENDED_BIAS));
}

/* It has the same sign and exponent. Of the bits that do not fit, rounding needs to know only whether any is
 * set. */
COLD int64_t builtin_float_of_quadruple(struct context *context, int64_t low, int64_t high)
{
    uint64_t significand =
        FLOAT_SIGN | (uint64_t)high << 15 | (uint64_t)low >> 49 | ((uint64_t)low << 15 != 0);
    return builtin_float_of_extended(context, (int64_t)significand, (int64_t)((uint64_t)high >> 48));
}

/* These two change only the type. */
HOT int64_t builtin_float_of_bits(struct context *context, int64_t bits)
{
    (void)context;
    return bits;
}

HOT int64_t builtin_bits_of_float(struct context *context, int64_t number)
{
    (void)context;
    return number;
}

COLD int64_t builtin_float_of_string(struct context *context, const struct string *text)
{
    uint64_t value = 0;
    if (!float_parse(text->bytes, text->length, &value))
        error_raise(context, FAILURE_ERROR, "invalid format");
    return (int64_t)value;
}

COLD void builtin_single_text(struct context *context, struct string *result, int64_t number)
{
    result->length = 0;
    format_single(result, core_settings.string_limit, (uint64_t)builtin_single_of_float(context, number));
    string_finish(result);
}
