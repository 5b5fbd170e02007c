#include "tools/top/text.h"

#include <limits.h>
#include <string.h>
#include <wchar.h>

#include "support/buffer.h"

static const char DOTS[] = "..";

struct character {
    size_t bytes;
    int width; /* negative if it is not to be printed */
};

/* Unicode's marks for the direction of writing are among its punctuation, and have no width. */
static struct character read_character(const char *text)
{
    wchar_t wide;
    size_t bytes = mbrtowc(&wide, text, strnlen(text, MB_LEN_MAX), &(mbstate_t){0});
    if (!bytes || bytes > MB_LEN_MAX)
        return (struct character){1, -1};
    int width = wcwidth(wide);
    return (struct character){bytes, !width && wide >= 0x2000 && wide <= 0x206f ? -1 : width};
}

char *text_escape(struct arena *arena, const char *text)
{
    struct buffer safe = {0};
    buffer_add_text(&safe, "");
    while (*text) {
        struct character next = read_character(text);
        if (next.width >= 0)
            buffer_append(&safe, text, next.bytes);
        for (size_t i = 0; next.width < 0 && i < next.bytes; i++)
            buffer_printf(&safe, "\\x%02x", (unsigned char)text[i]);
        text += next.bytes;
    }
    return buffer_finish(&safe, arena);
}

/* Takes characters for as long as they fit, and lessens `room` by their width. */
static size_t take(const char *text, size_t *room)
{
    size_t bytes = 0;
    while (text[bytes]) {
        struct character next = read_character(text + bytes);
        if (next.width < 0 || (size_t)next.width > *room)
            break;
        *room -= (size_t)next.width;
        bytes += next.bytes;
    }
    return bytes;
}

size_t text_width(const char *text)
{
    size_t room = INT_MAX;
    take(text, &room);
    return INT_MAX - room;
}

size_t text_fitting(const char *text, size_t width)
{
    return take(text, &width);
}

const char *text_shorten(struct arena *arena, const char *text, size_t width, bool keeps_end)
{
    size_t whole = text_width(text);
    if (whole <= width || width <= strlen(DOTS))
        return text;
    size_t room = width - strlen(DOTS);
    if (!keeps_end)
        return arena_printf(arena, "%.*s%s", (int)text_fitting(text, room), text, DOTS);
    const char *end = text + text_fitting(text, whole - room);
    return arena_printf(arena, "%s%s", DOTS, text_width(end) > room ? end + read_character(end).bytes : end);
}
