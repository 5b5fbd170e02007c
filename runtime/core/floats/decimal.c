/* Between floats and text. Every float is a whole number times a power of ten, with at most 768 digits. All
 * of those are worked out, so rounding is exact. */
#include "runtime/core/floats/float.h"
#include "runtime/core/format.h"

#define APART __attribute__((noinline))

enum {
    LIMB_DIGITS = 9,
    LIMB = 1000000000,
    MOST_LIMBS = 90,
    USUAL_PRECISION = 6,
    LOWEST_PLAIN = -4, /* the lowest power of ten that %g writes without an exponent */
    MOST_PLAIN_DIGITS = 16,
    FAR_POWER = 100000,
};

/* Its last digit counts 10^power. */
struct decimal {
    int64_t power;
    uint64_t count;
    uint32_t limbs[MOST_LIMBS]; /* the lowest first, and the last is not 0 */
};

static APART void multiply_and_add(struct decimal *number, uint64_t factor, uint64_t carry)
{
    for (uint64_t i = 0; (i < number->count || carry) && i < MOST_LIMBS; i++) {
        carry += i < number->count ? number->limbs[i] * factor : 0;
        number->limbs[i] = (uint32_t)(carry % LIMB);
        number->count += i == number->count;
        carry /= LIMB;
    }
}

static inline uint64_t power_of(uint64_t base, uint64_t exponent)
{
    uint64_t square = base * base;
    uint64_t fourth = square * square;
    return (exponent & 1 ? base : 1) * (exponent & 2 ? square : 1) * (exponent & 4 ? fourth : 1) *
           (exponent & 8 ? fourth * fourth : 1);
}

/* A half is five tenths. */
static APART void convert(struct decimal *into, uint64_t significand, int64_t exponent)
{
    enum {
        TWOS_AT_ONCE = 32,
        FIVES_AT_ONCE = 14
    };
    into->count = 0;
    into->power = exponent < 0 && significand ? exponent : 0;
    multiply_and_add(into, 1, significand);
    for (int64_t step; exponent > 0; exponent -= step) {
        step = exponent < TWOS_AT_ONCE ? exponent : TWOS_AT_ONCE;
        multiply_and_add(into, UINT64_C(1) << step, 0);
    }
    for (int64_t step; exponent < 0 && significand; exponent += step) {
        step = -exponent < FIVES_AT_ONCE ? -exponent : FIVES_AT_ONCE;
        multiply_and_add(into, power_of(5, (uint64_t)step), 0);
    }
}

/* The digit that counts 10^power. */
static inline uint64_t digit_at(const struct decimal *number, int64_t power)
{
    uint64_t place = (uint64_t)(power - number->power);
    return place < number->count * LIMB_DIGITS
               ? number->limbs[place / LIMB_DIGITS] / power_of(10, place % LIMB_DIGITS) % 10
               : 0;
}

/* The power of ten that the first digit counts. 0 for 0. */
static APART int64_t first_power(const struct decimal *number)
{
    return number->count ? number->power + (int64_t)(number->count - 1) * LIMB_DIGITS +
                               format_digit_count(number->limbs[number->count - 1], 10) - 1
                         : 0;
}

/* That of the last digit that is not 0. */
static APART int64_t last_power(const struct decimal *number)
{
    uint64_t limb = 0;
    while (limb < number->count && !number->limbs[limb])
        limb++;
    int64_t power = number->power + (int64_t)limb * LIMB_DIGITS;
    while (limb < number->count && !digit_at(number, power))
        power++;
    return power;
}

/* To a multiple of 10^power, and of two such to the even one. */
static APART void round_at(struct decimal *number, int64_t power)
{
    if (power <= number->power || !number->count)
        return;
    bool tips = last_power(number) < power - 1 || digit_at(number, power) & 1;
    uint64_t carry = digit_at(number, power - 1) + tips > 5;
    uint64_t dropped = (uint64_t)(power - number->power);
    uint64_t divisor = power_of(10, dropped % LIMB_DIGITS);
    uint64_t count = 0;
    for (uint64_t from = dropped / LIMB_DIGITS, to = 0; from < number->count; from++, to++) {
        uint64_t above = from + 1 < number->count ? number->limbs[from + 1] : 0;
        number->limbs[to] = (uint32_t)((above * LIMB + number->limbs[from]) / divisor % LIMB);
        count = number->limbs[to] ? to + 1 : count;
    }
    number->count = count;
    number->power = power;
    multiply_and_add(number, 1, carry);
}

static APART int64_t compare(const struct decimal *left, const struct decimal *right)
{
    if (!left->count || !right->count)
        return (int64_t)left->count - (int64_t)right->count;
    int64_t difference = first_power(left) - first_power(right);
    int64_t last = left->power < right->power ? left->power : right->power;
    for (int64_t power = first_power(left); !difference && power >= last; power--)
        difference = (int64_t)digit_at(left, power) - (int64_t)digit_at(right, power);
    return difference;
}

/* Whether the decimal is nearer to the float of these bits, or to a smaller one, than to the next. */
static APART bool rounds_to_at_most(const struct decimal *number, uint64_t bits, uint64_t is_single)
{
    struct float_parts parts = float_split(bits, is_single ? SINGLE_FORMAT : DOUBLE_FORMAT);
    struct decimal middle;
    convert(&middle, 2 * parts.significand + 1, parts.exponent - 1);
    int64_t order = compare(number, &middle);
    return order < 0 || (!order && !(bits & 1));
}

static APART void find_shortest(struct decimal *number, uint64_t bits, uint64_t is_single)
{
    struct float_parts parts = float_split(bits, is_single ? SINGLE_FORMAT : DOUBLE_FORMAT);
    /* A shorter form of a normal number is its form of this many digits, without the zeros at the end. */
    int64_t digits = parts.significand == bits ? 1 : is_single ? 6 : 15;
    for (;; digits++) {
        convert(number, parts.significand, parts.exponent);
        round_at(number, first_power(number) + 1 - digits);
        if (!bits || digits > MOST_PLAIN_DIGITS ||
            (rounds_to_at_most(number, bits, is_single) && !rounds_to_at_most(number, bits - 1, is_single)))
            return;
    }
}

/* ---- Writing ---- */

/* How a rounded number is written. */
struct spelling {
    int64_t unit; /* the power of ten before the point */
    int64_t decimals;
    bool has_point, has_exponent;
};

static APART void choose_spelling(struct decimal *number, uint64_t style, int64_t precision,
                                  struct spelling *into)
{
    uint64_t letter = (style & STYLE_LETTER) | ('a' - 'A');
    bool is_shortest = (style & STYLE_LETTER) == LETTER_FLOAT;
    bool is_general = letter == 'g' || is_shortest;
    int64_t digits = is_shortest                   ? MOST_PLAIN_DIGITS
                     : letter == 'e' || !precision ? precision + 1
                                                   : precision;
    if (!is_shortest)
        round_at(number, letter == 'f' ? -precision : first_power(number) + 1 - digits);
    int64_t first = first_power(number);
    into->has_exponent = letter == 'e' || (is_general && (first < LOWEST_PLAIN || first >= digits));
    into->unit = into->has_exponent ? first : 0;
    into->decimals = letter == 'f' ? precision : digits - 1 - first + into->unit;
    if (is_shortest || (is_general && !(style & STYLE_ALTERNATE))) {
        int64_t needed = number->count ? into->unit - last_power(number) : 0;
        into->decimals = needed > 0 ? needed : is_shortest && !into->has_exponent;
    }
    into->has_point = into->decimals || style & STYLE_ALTERNATE;
}

static APART void put_finite(struct string *out, uint64_t limit, const struct decimal *number,
                             const struct spelling *spelling, uint64_t is_upper)
{
    int64_t first = first_power(number);
    for (int64_t power = first > spelling->unit ? first : spelling->unit;
         power >= spelling->unit - spelling->decimals; power--) {
        format_byte(out, limit, (char)('0' + digit_at(number, power)));
        if (power == spelling->unit && spelling->has_point)
            format_byte(out, limit, '.');
    }
    if (spelling->has_exponent) {
        format_byte(out, limit, is_upper ? 'E' : 'e');
        format_long(out, limit, STYLE_PLUS | 'd', 0, 2, spelling->unit);
    }
}

static APART int64_t length_of(const struct decimal *number, const struct spelling *spelling)
{
    int64_t first = first_power(number);
    int64_t exponent =
        spelling->unit <= -100 || spelling->unit >= 100 ? sizeof "e+100" - 1 : sizeof "e+00" - 1;
    return (first > spelling->unit ? first - spelling->unit : 0) + 1 + spelling->has_point +
           spelling->decimals + (spelling->has_exponent ? exponent : 0);
}

/* `shown` is what the sign, and an infinity or a NaN, are taken from. */
struct request {
    uint64_t style;
    int64_t width, precision;
    uint64_t shown;
};

static APART void put_field(struct string *out, uint64_t limit, struct decimal *number,
                            const struct request *request)
{
    uint64_t style = request->style | (request->width < 0 ? STYLE_LEFT : 0);
    uint64_t width = request->width < 0 ? -(uint64_t)request->width : (uint64_t)request->width;
    bool is_finite = float_size(request->shown) < FLOAT_INFINITY;
    bool is_upper = (style & STYLE_LETTER) >= 'E' && (style & STYLE_LETTER) <= 'G';
    char sign = (char)(request->shown & FLOAT_SIGN ? '-'
                       : style & STYLE_PLUS        ? '+'
                       : style & STYLE_SPACE       ? ' '
                                                   : 0);
    struct spelling spelling;
    choose_spelling(number, style, request->precision, &spelling);
    int64_t spare = (width < MAX_FIELD_WIDTH ? (int64_t)width : MAX_FIELD_WIDTH) - !!sign -
                    (is_finite ? length_of(number, &spelling) : (int64_t)sizeof "inf" - 1);
    bool has_zeros = is_finite && (style & (STYLE_ZERO | STYLE_LEFT)) == STYLE_ZERO;
    format_repeat(out, limit, ' ', has_zeros || style & STYLE_LEFT ? 0 : spare);
    if (sign)
        format_byte(out, limit, sign);
    format_repeat(out, limit, '0', has_zeros ? spare : 0);
    if (is_finite)
        put_finite(out, limit, number, &spelling, is_upper);
    else if (float_is_nan(request->shown))
        format_text(out, limit, is_upper ? "NAN" : "nan");
    else
        format_text(out, limit, is_upper ? "INF" : "inf");
    format_repeat(out, limit, ' ', style & STYLE_LEFT ? spare : 0);
}

APART void format_float(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                        uint64_t value)
{
    struct decimal number;
    uint64_t size = float_size(value) < FLOAT_INFINITY ? float_size(value) : 0;
    struct float_parts parts = float_split(size, DOUBLE_FORMAT);
    if ((style & STYLE_LETTER) == LETTER_FLOAT)
        find_shortest(&number, size, false);
    else
        convert(&number, parts.significand, parts.exponent);
    precision = precision < 0 ? USUAL_PRECISION : precision < MAX_FIELD_WIDTH ? precision : MAX_FIELD_WIDTH;
    struct request request = {style, width, precision, value};
    put_field(out, limit, &number, &request);
}

APART void format_single(struct string *out, uint64_t limit, uint64_t bits)
{
    const uint64_t infinity = (uint64_t)UINT8_MAX << SINGLE_FORMAT.fraction_bits;
    uint64_t size = bits & INT32_MAX;
    struct decimal number;
    find_shortest(&number, size < infinity ? size : 0, true);
    struct request request = {LETTER_FLOAT, 0, 0,
                              (bits << 32 & FLOAT_SIGN) |
                                  (size < infinity ? 0 : FLOAT_INFINITY + size - infinity)};
    put_field(out, limit, &number, &request);
}

/* ---- Reading ---- */

static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static APART bool is_word(const char *text, uint64_t length, const char *word)
{
    uint64_t same = 0;
    while (same < length && (text[same] | ('a' - 'A')) == word[same])
        same++;
    return same == length && !word[same];
}

/* Digits that there is no room for can only break a tie, so one stands for them all. Returns how many bytes
 * it took. */
static APART uint64_t read_digits(const char *text, uint64_t length, struct decimal *into)
{
    uint64_t next = 0;
    uint64_t points = 0;
    bool has_more = false;
    into->count = 0;
    into->power = 0;
    for (; next < length && (is_digit(text[next]) || (text[next] == '.' && !points)); next++) {
        bool has_room = into->count < MOST_LIMBS - 1;
        if (text[next] == '.')
            points++;
        else if (has_room)
            multiply_and_add(into, 10, (uint64_t)(text[next] - '0'));
        has_more |= !has_room && text[next] > '0';
        into->power += text[next] == '.' ? 0 : !has_room - (int64_t)points;
    }
    multiply_and_add(into, 10, has_more);
    into->power--;
    return next > points ? next : 0;
}

static APART bool read_exponent(const char *text, uint64_t length, struct decimal *into)
{
    uint64_t next = length > 1 && (text[1] == '-' || text[1] == '+') ? 2 : 1;
    int64_t exponent = 0;
    if (next >= length || (*text | ('a' - 'A')) != 'e')
        return !length;
    for (; next < length && is_digit(text[next]); next++)
        exponent = exponent < FAR_POWER ? exponent * 10 + text[next] - '0' : exponent;
    into->power += text[1] == '-' ? -exponent : exponent;
    return next == length;
}

/* Floats have the order of their bits, so this is a binary search. */
APART bool float_parse(const char *text, uint64_t length, uint64_t *value)
{
    uint64_t sign = length && *text == '-' ? FLOAT_SIGN : 0;
    uint64_t start = length && (*text == '-' || *text == '+');
    struct decimal number;
    uint64_t end = start + read_digits(text + start, length - start, &number);
    if (end == start) {
        bool is_nan = is_word(text + start, length - start, "nan");
        *value = sign | FLOAT_INFINITY | (is_nan ? FLOAT_QUIET : 0);
        return is_nan || is_word(text + start, length - start, "inf") ||
               is_word(text + start, length - start, "infinity");
    }
    if (!read_exponent(text + end, length - end, &number))
        return false;
    uint64_t low = 0;
    for (uint64_t high = FLOAT_INFINITY; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (rounds_to_at_most(&number, middle, false))
            high = middle;
        else
            low = middle + 1;
    }
    *value = sign | low;
    return true;
}
