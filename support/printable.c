#include "support/printable.h"

#include <string.h>

#include "support/utf8.h"

size_t printable_length(const char *text, size_t available)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (*bytes < 0x80)
        return *bytes >= ' ' && *bytes != 0x7f;
    size_t length = utf8_length(bytes, available);
    uint32_t code = length ? utf8_code(bytes, length) : 0;
    bool turns_direction = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0xa0 || turns_direction ? 0 : length;
}

static void add(struct buffer *out, const char *text, size_t length, bool keeps_lines)
{
    size_t done = 0;
    for (size_t at = 0; at < length;) {
        size_t size = printable_length(text + at, length - at);
        if (!size && !(keeps_lines && (text[at] == '\n' || text[at] == '\t'))) {
            buffer_append(out, text + done, at - done);
            buffer_printf(out, "\\x%02x", (uint8_t)text[at]);
            done = at + 1;
        }
        at += size ? size : 1;
    }
    buffer_append(out, text + done, length - done);
}

void printable_add(struct buffer *out, const char *text, size_t length)
{
    add(out, text, length, false);
}

void printable_add_lines(struct buffer *out, const char *text, size_t length)
{
    add(out, text, length, true);
}

char *printable_text(struct arena *arena, const char *text)
{
    struct buffer out = {0};
    printable_add(&out, text, strlen(text));
    return buffer_finish(&out, arena);
}

char *printable_lines(struct arena *arena, const char *text)
{
    struct buffer out = {0};
    printable_add_lines(&out, text, strlen(text));
    return buffer_finish(&out, arena);
}
