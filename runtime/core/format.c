#include "runtime/core/format.h"

/* A directive whose width has been made positive and reasonable. */
struct field {
    uint64_t style;
    int64_t width;
};

static inline struct field field_of(uint64_t style, int64_t width)
{
    if (width < 0)
        return (struct field){style | STYLE_LEFT, width < -MAX_FIELD_WIDTH ? MAX_FIELD_WIDTH : -width};
    return (struct field){style, width > MAX_FIELD_WIDTH ? MAX_FIELD_WIDTH : width};
}

static inline void pad_before(struct string *out, uint64_t limit, struct field field, int64_t used)
{
    if (!(field.style & STYLE_LEFT))
        format_repeat(out, limit, ' ', field.width - used);
}

static inline void pad_after(struct string *out, uint64_t limit, struct field field, int64_t used)
{
    if (field.style & STYLE_LEFT)
        format_repeat(out, limit, ' ', field.width - used);
}

void format_text(struct string *out, uint64_t limit, const char *text)
{
    for (; *text; text++)
        format_byte(out, limit, *text);
}

/* Writes from the last digit backwards, straight into place. */
static inline void put_digits(struct string *out, uint64_t limit, uint64_t value, uint64_t base,
                              int64_t count, char ten)
{
    out->length += (uint64_t)count;
    for (uint64_t place = out->length; count > 0; count--, value /= base) {
        uint64_t digit = value % base;
        if (--place < limit)
            out->bytes[place] = (char)(digit < 10 ? '0' + digit : (uint64_t)ten + digit - 10);
    }
}

static char escape_letter(uint8_t byte)
{
    if (byte >= '\a' && byte <= '\r')
        return "abtnvfr"[byte - '\a'];
    return (char)(byte == '\\' || byte == '"' ? byte : 0);
}

static int64_t escaped_length(uint8_t byte)
{
    if (escape_letter(byte))
        return 2;
    return byte >= ' ' && byte <= '~' ? 1 : 4;
}

void format_escaped(struct string *out, uint64_t limit, uint8_t byte)
{
    int64_t length = escaped_length(byte);
    format_byte(out, limit, (char)(length == 1 ? byte : '\\'));
    if (length == 2)
        format_byte(out, limit, escape_letter(byte));
    else if (length == 4)
        put_digits(out, limit, byte, 8, 3, 'a');
}

static void put_character(struct string *out, uint64_t limit, struct field field, uint8_t byte)
{
    bool escaped = field.style & STYLE_ALTERNATE && byte != '"';
    bool is_quote = escaped && byte == '\'';
    int64_t length = escaped ? escaped_length(byte) + is_quote : 1;
    pad_before(out, limit, field, length);
    if (is_quote)
        format_byte(out, limit, '\\');
    if (escaped)
        format_escaped(out, limit, byte);
    else
        format_byte(out, limit, (char)byte);
    pad_after(out, limit, field, length);
}

/* %b: the precision, or else the width, is the number of bytes. */
static void put_binary(struct string *out, uint64_t limit, struct field field, int64_t precision,
                       uint64_t value)
{
    int64_t size = precision >= 0 ? precision : field.width;
    if (size != 1 && size != 2 && size != 4)
        size = 8;
    if (!(field.style & STYLE_LEFT))
        format_repeat(out, limit, '\0', field.width - size);
    for (int64_t i = 0; i < size; i++)
        format_byte(out, limit, (char)(value >> i * 8));
    if (field.style & STYLE_LEFT)
        format_repeat(out, limit, '\0', field.width - size);
}

static char sign_of(uint64_t style, int64_t value)
{
    if (value < 0)
        return '-';
    if (style & STYLE_PLUS)
        return '+';
    return (char)(style & STYLE_SPACE ? ' ' : 0);
}

static inline __attribute__((always_inline)) void put_number(struct string *out, uint64_t limit,
                                                             struct field field, int64_t precision,
                                                             int64_t value, uint64_t base)
{
    char letter = (char)(field.style & STYLE_LETTER);
    char sign = (char)(letter == 'd' || letter == 'i' ? sign_of(field.style, value) : '\0');
    uint64_t magnitude = sign == '-' ? -(uint64_t)value : (uint64_t)value;
    bool marked = letter == 'p' || field.style & STYLE_ALTERNATE;
    int64_t lead = (sign != '\0') + (marked && base == 16 ? 2 : 0);

    int64_t digits = format_digit_count(magnitude, base) + (marked && base == 8 && magnitude);
    if (precision > digits)
        digits = precision > MAX_FIELD_WIDTH ? MAX_FIELD_WIDTH : precision;
    if (field.style & STYLE_ZERO && !(field.style & STYLE_LEFT) && field.width - lead > digits)
        digits = field.width - lead;

    pad_before(out, limit, field, lead + digits);
    if (sign)
        format_byte(out, limit, sign);
    if (marked && base == 16)
        format_text(out, limit, letter == 'X' ? "0X" : "0x");
    put_digits(out, limit, magnitude, base, digits, letter == 'X' ? 'A' : 'a');
    pad_after(out, limit, field, lead + digits);
}

void format_long(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                 int64_t value)
{
    struct field field = field_of(style, width);
    uint64_t letter = style & STYLE_LETTER;
    if (letter == 'c')
        put_character(out, limit, field, (uint8_t)value);
    else if (letter == 'b')
        put_binary(out, limit, field, precision, (uint64_t)value);
    else if (letter == 'd' || letter == 'i' || letter == 'u')
        put_number(out, limit, field, precision, value, 10); /* a constant base divides much faster */
    else
        put_number(out, limit, field, precision, value, letter == 'o' ? 8 : 16);
}

void format_string(struct string *out, uint64_t limit, uint64_t style, int64_t width, int64_t precision,
                   const struct string *value)
{
    struct field field = field_of(style, width);
    int64_t length =
        precision >= 0 && (uint64_t)precision < value->length ? precision : (int64_t)value->length;
    pad_before(out, limit, field, length);
    for (int64_t i = 0; i < length; i++)
        format_byte(out, limit, value->bytes[i]);
    pad_after(out, limit, field, length);
}
