/* Builtins on strings. */
#include "runtime/core/builtins.h"
#include "runtime/core/format.h"

HOT int64_t builtin_strlen(struct context *context, const struct string *string)
{
    (void)context;
    return (int64_t)string->length;
}

HOT int64_t builtin_stringat(struct context *context, const struct string *string, int64_t position)
{
    if ((uint64_t)position < string->length)
        return string->bytes[position];
    error_raise(context, FAILURE_ERROR, "Position out of bounds");
    return 0;
}

static int64_t find(const struct string *string, uint64_t from, const struct string *part)
{
    for (; from + part->length <= string->length; from++) {
        uint64_t same = 0;
        while (same < part->length && string->bytes[from + same] == part->bytes[same])
            same++;
        if (same == part->length)
            return (int64_t)from;
    }
    return -1;
}

int64_t builtin_strpos(struct context *context, const struct string *string, const struct string *part)
{
    (void)context;
    return find(string, 0, part);
}

static uint64_t digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return (uint64_t)(digit - '0');
    char lower = (char)(digit | ' ');
    return lower >= 'a' && lower <= 'z' ? (uint64_t)(lower - 'a' + 10) : UINT64_MAX;
}

int64_t builtin_strtol(struct context *context, const struct string *string, int64_t base)
{
    (void)context;
    bool negative = string->bytes[0] == '-';
    const char *digit = string->bytes + negative;
    if ((base == 0 || base == 16) && digit[0] == '0' && (digit[1] | ' ') == 'x') {
        base = 16;
        digit += 2;
    } else if (base == 0) {
        base = digit[0] == '0' ? 8 : 10;
    }
    uint64_t value = 0;
    for (; digit_value(*digit) < (uint64_t)base; digit++)
        value = value * (uint64_t)base + digit_value(*digit);
    return (int64_t)(negative ? -value : value);
}

void builtin_substr(struct context *context, struct string *result, const struct string *string,
                    int64_t start, int64_t length)
{
    (void)context;
    uint64_t from = smaller((uint64_t)start, string->length);
    string_set_bytes(result, string->bytes + from,
                     length < 0 ? 0 : smaller((uint64_t)length, string->length - from));
}

void builtin_str_replace(struct context *context, struct string *result, const struct string *string,
                         const struct string *old, const struct string *replacement)
{
    (void)context;
    uint64_t done = 0;
    result->length = 0;
    for (int64_t at; old->length && (at = find(string, done, old)) >= 0; done = (uint64_t)at + old->length) {
        string_append_bytes(result, string->bytes + done, (uint64_t)at - done);
        string_append(result, replacement);
    }
    string_append_bytes(result, string->bytes + done, string->length - done);
}

/* The code point of the UTF-8 sequence of two or more bytes at this place, or 0. */
static uint64_t code_point_at(const struct string *string, uint64_t place)
{
    uint8_t first = (uint8_t)string->bytes[place];
    if (first < 0xc2 || first > 0xf4)
        return 0;
    uint64_t count = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    uint64_t point = first & 0x7fU >> count;
    for (uint64_t i = 1; i < count; i++) {
        if (place + i >= string->length || (string->bytes[place + i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (string->bytes[place + i] & 0x3f);
    }
    bool is_shortest = count == 2 || point >= (count == 3 ? 0x800 : 0x10000);
    return is_shortest && point <= 0x10ffff && point >> 11 != 0xd800 >> 11 ? point : 0;
}

/* Returns the number of bytes that it stands for. */
static uint64_t escape_character(struct string *out, uint64_t room, const struct string *string,
                                 uint64_t place)
{
    uint64_t point = code_point_at(string, place);
    if (!point) {
        format_escaped(out, room, (uint8_t)string->bytes[place]);
        return 1;
    }
    bool is_wide = point > UINT16_MAX;
    format_text(out, room, is_wide ? "\\U" : "\\u");
    format_long(out, room, 'X', 0, is_wide ? 8 : 4, (int64_t)point);
    return is_wide ? 4 : point < 0x800 ? 2 : 3;
}

/* Spells the string as C would, in at most `limit` bytes if that is positive. A quoted string that had to be
 * cut ends in `"...`. */
void builtin_escape(struct context *context, struct string *result, const struct string *string,
                    int64_t limit, int64_t quoted)
{
    (void)context;
    uint64_t room =
        limit > 0 ? smaller((uint64_t)limit, core_settings.string_limit) : core_settings.string_limit;
    const char *ending = quoted ? "\"" : "";
    result->length = 0;
    format_text(result, room, ending);
    uint64_t safe_length = result->length;
    for (uint64_t i = 0; i < string->length;) {
        i += escape_character(result, room, string, i);
        if (result->length + (quoted ? 4 : 0) <= room)
            safe_length = result->length;
    }
    if (result->length + (quoted != 0) > room) {
        result->length = safe_length;
        ending = quoted ? "\"..." : "";
    }
    format_text(result, core_settings.string_limit, ending);
    string_finish(result);
}

static bool is_among(char byte, const struct string *bytes)
{
    for (uint64_t i = 0; i < bytes->length; i++)
        if (bytes->bytes[i] == byte)
            return true;
    return false;
}

/* `token_position` is where the next token starts, plus one, or 0 when there is no input. */
void builtin_tokenize(struct context *context, struct string *result, const struct string *input,
                      const struct string *delimiters)
{
    struct string *text = scratch_string(context, SCRATCH_TOKENS);
    struct hit *hit = hit_of(context);
    if (input->length || !hit->token_position) {
        string_copy(text, input);
        hit->token_position = 1;
    }
    uint64_t start = hit->token_position - 1;
    while (start < text->length && is_among(text->bytes[start], delimiters))
        start++;
    uint64_t end = start;
    while (end < text->length && !is_among(text->bytes[end], delimiters))
        end++;
    string_set_bytes(result, text->bytes + start, end - start);
    hit->token_position = smaller(end + 1, text->length) + 1;
}
