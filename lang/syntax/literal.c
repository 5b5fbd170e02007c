/* The values of number and string tokens, and the names of characters that are no token at all. */
#include "lang/syntax/token.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool token_number(const struct token *token, int64_t *value)
{
    char *end;
    errno = 0;
    *value = (int64_t)strtoull(token->text, &end, 0);
    return errno == 0 && *end == '\0';
}

static const char *read_digits(const char *text, const char *end, int base, size_t most, char *byte)
{
    char digits[4] = {0};
    size_t count = 0;
    while (count < most && text < end &&
           (base == 16 ? isxdigit((unsigned char)*text) : *text >= '0' && *text <= '7'))
        digits[count++] = *text++;
    *byte = (char)strtol(digits, NULL, base);
    return text;
}

const char *token_unquote(struct arena *arena, const char *text, size_t length)
{
    static const char LETTERS[] = "abfnrtve";
    static const char BYTES[] = "\a\b\f\n\r\t\v\033";
    char *value = arena_alloc(arena, length + 1);
    char *out = value;
    for (const char *end = text + length; text < end;) {
        if (*text != '\\') {
            *out++ = *text++;
            continue;
        }
        char letter = *++text;
        const char *known = letter ? strchr(LETTERS, letter) : NULL;
        if (letter >= '0' && letter <= '7') {
            text = read_digits(text, end, 8, 3, out++);
        } else if (letter == 'x' && isxdigit((unsigned char)text[1])) {
            text = read_digits(text + 1, end, 16, 2, out++);
        } else if (letter == '\r' || letter == '\n') {
            text += letter == '\r' && text[1] == '\n' ? 2 : 1;
        } else {
            *out++ = (char)(known ? BYTES[known - LETTERS] : letter);
            text++;
        }
    }
    return value;
}

const char *token_describe_stray(struct arena *arena, const char *text, size_t length)
{
    static const struct {
        const char *bytes, *name, *instead;
    } LOOKALIKES[] = {
        {"\u201c", "a curly quote (U+201C)", "a straight \""},
        {"\u201d", "a curly quote (U+201D)", "a straight \""},
        {"\u201e", "a curly quote (U+201E)", "a straight \""},
        {"\u2018", "a curly quote (U+2018)", "a straight \""},
        {"\u2019", "a curly quote (U+2019)", "a straight \""},
        {"'", "a single quote", "\" around a string"},
        {"\u00a0", "a non-breaking space (U+00A0)", "a plain space"},
        {"\u202f", "a narrow non-breaking space (U+202F)", "a plain space"},
        {"\u3000", "an ideographic space (U+3000)", "a plain space"},
        {"\u200b", "a zero-width space (U+200B)", "nothing"},
        {"\ufeff", "a byte-order mark (U+FEFF)", "nothing"},
        {"\u2013", "an en dash (U+2013)", "-"},
        {"\u2014", "an em dash (U+2014)", "-"},
        {"\u2212", "a minus sign (U+2212)", "-"},
    };
    for (size_t i = 0; i < COUNT_OF(LOOKALIKES); i++)
        if (strlen(LOOKALIKES[i].bytes) == length && memcmp(LOOKALIKES[i].bytes, text, length) == 0)
            return arena_printf(arena, "%s cannot stand here; type %s instead", LOOKALIKES[i].name,
                                LOOKALIKES[i].instead);
    if (length > 1 || isprint((unsigned char)*text))
        return arena_printf(arena, "the character '%.*s' cannot stand here", (int)length, text);
    return arena_printf(arena, "the byte 0x%02x cannot stand here; a script is UTF-8 text",
                        (unsigned char)*text);
}
