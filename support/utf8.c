#include "support/utf8.h"

#include <string.h>

size_t utf8_length(const uint8_t *text, size_t available)
{
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = *text < 0x80 ? 1 : (size_t)__builtin_clz((uint32_t)(uint8_t)~*text << 24 | 1);
    if (length == 1)
        return *text < 0x80;
    if (length > 4 || length > available)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    uint32_t code = utf8_code(text, length);
    return code >= SMALLEST[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

uint32_t utf8_code(const uint8_t *text, size_t length)
{
    uint32_t code = *text & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (text[i] & 0x3fU);
    return code;
}

static void add_utf8(struct buffer *text, uint32_t code)
{
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t *bytes = buffer_extend(text, 1 + more);
    for (size_t i = more; i > 0; i--, code >>= 6)
        bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
    bytes[0] = (uint8_t)(LEADS[more] | code);
}

/* PowerShell writes this when output is redirected. iconv() would need a module of glibc's, which a portable
 * tscript cannot load. The first two bytes tell the order. */
static bool convert_utf16(const char *bytes, size_t size, struct buffer *text)
{
    enum {
        SURROGATE_MASK = 0xfc00,
        FIRST_HALF = 0xd800,
        SECOND_HALF = 0xdc00
    };
    size_t high = bytes[0] == '\xff';
    uint32_t first = 0;
    for (size_t at = 2; at + 1 < size; at += 2) {
        uint32_t unit = (uint32_t)(uint8_t)bytes[at + high] << 8 | (uint8_t)bytes[at + !high];
        if ((first != 0) != ((unit & SURROGATE_MASK) == SECOND_HALF))
            return false;
        uint32_t code = first ? 0x10000 + ((first - FIRST_HALF) << 10) + (unit - SECOND_HALF) : unit;
        first = (unit & SURROGATE_MASK) == FIRST_HALF ? unit : 0;
        if (!first)
            add_utf8(text, code);
    }
    return !first && size % 2 == 0;
}

bool utf8_from_file(const char *bytes, size_t size, struct buffer *text)
{
    static const char MARK[] = "\xef\xbb\xbf";
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return convert_utf16(bytes, size, text);
    size_t skipped = size >= strlen(MARK) && memcmp(bytes, MARK, strlen(MARK)) == 0 ? strlen(MARK) : 0;
    buffer_append(text, bytes + skipped, size - skipped);
    return true;
}
